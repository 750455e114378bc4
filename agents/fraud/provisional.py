"""Decisions from memory alone, for when none can be stored."""

from collections.abc import Sequence

from trueward.agents.fraud.scoring import Scoring, set_times
from trueward.agents.fraud.store.records import decisions_of
from trueward.streams.columnar import encode_each
from trueward.streams.events import Event
from trueward.streams.runtime.state import Answer, State

PROVISIONAL = "provisional"


def decide(events: Sequence[Event], scoring: Scoring, state: State) -> list[Answer]:
    """Decide events in order, changing nothing but `state`, which is thrown away."""
    batch, refusals = scoring.reader.read(events)
    set_times(batch, events, state.now)
    # A payment whose commit is in doubt is in memory's history already, and must not count twice.
    latest = scoring.latest_decisions()
    answers: dict[int, Answer] = {
        i: latest[id_] for i, id_ in enumerate(batch.ids) if id_ in latest
    }
    answers |= refusals
    if sound := [i for i in range(len(events)) if i not in answers]:
        firsts = {batch.ids[i]: i for i in reversed(sound)}
        fresh = batch.take(sorted(firsts.values()))
        headers = scoring.decide_from_memory(fresh, state)
        decisions = dict(zip(fresh.ids, encode_each(decisions_of(fresh.ids, headers)), strict=True))
        answers |= {i: decisions[batch.ids[i]] for i in sound}
    return [answers[i] for i in range(len(events))]
