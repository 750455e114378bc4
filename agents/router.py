"""Routes events to the pipelines of one group, which share an engine and so a commit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, Protocol

from trueward.agents.groups import group_of
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime import metrics
from trueward.streams.runtime.state import Answer, Elsewhere, Processor, State, Subscription

KINDS = ("transactions", "labels", "reports", "outcomes", "tasks")
"""The kinds of event that users send. The rest pass between processes."""

_NOBODY = -1
_EVENTS = metrics.series(metrics.EVENTS, KINDS)


class Pipeline(Processor, Protocol):
    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of event that it takes."""


class Subscriber(Protocol):
    def subscriptions(self) -> Iterable[Subscription[Any]]:
        """The domain events that it wants from other pipelines. It is asked before each batch."""


class Router:
    """A processor that hands each event to the pipeline that takes its kind, and each domain event
    (see `domain_events`) to those of the `subscribers` that want it."""

    def __init__(self, *pipelines: Pipeline, subscribers: Sequence[Subscriber] = ()) -> None:
        self._pipelines, self._subscribers = pipelines, subscribers
        self._takers = {kind: n for n, pipeline in enumerate(pipelines) for kind in pipeline.kinds}
        self._groups = set(map(group_of, self._takers))

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        self._subscribe(state)
        runs = _runs(events)
        answers = in_groups(events, self._taker, partial(self._hand_over, state), runs)
        if not state.shards.owns_all:
            kept = [e for e, a in zip(events, answers, strict=True) if type(a) is not Elsewhere]
            runs = _runs(kept)
        for kind, run in runs:
            if kind in _EVENTS and kind in self._takers:
                state.count(_EVENTS[kind], len(run))
        return answers

    def on_timer(self, state: State) -> bool:
        self._subscribe(state)
        return sum(pipeline.on_timer(state) for pipeline in self._pipelines) > 0

    def _subscribe(self, state: State) -> None:
        state.subscriptions = [s for each in self._subscribers for s in each.subscriptions()]

    def _taker(self, kind: str) -> int:
        return self._takers.get(kind, _NOBODY)

    def _hand_over(self, state: State, events: Sequence[Event]) -> list[Answer]:
        if (taker := self._taker(events[0].kind)) != _NOBODY:
            return self._pipelines[taker].process(events, state)
        # A message of format 1 is read by both groups, and may hold events for the other.
        return [
            state.refuse_unreadable(event, Refusal(None, f"{event.kind!r} is not a kind of event"))
            if group_of(event.kind) in self._groups
            else b""
            for event in events
        ]


def in_groups(
    events: Sequence[Event],
    group_of_kind: Callable[[str], int],
    process: Callable[[Sequence[Event]], list[Answer]],
    runs: Sequence[tuple[str, range]] = (),
) -> list[Answer]:
    """Process events a group at a time, the lowest first, and answer in the order they came."""
    groups = defaultdict(list)
    for kind, run in runs or _runs(events):
        groups[group_of_kind(kind)].append(run)
    if len(groups) == 1:
        return process(events)
    answers: list[Answer] = [b""] * len(events)
    for _, group in sorted(groups.items()):
        theirs = iter(process(list(chain(*(events[run.start : run.stop] for run in group)))))
        for run in group:
            answers[run.start : run.stop] = islice(theirs, len(run))
    return answers


def _runs(events: Sequence[Event]) -> list[tuple[str, range]]:
    """Each run of neighbouring events of one kind. A batch mostly has few."""
    end = 0
    runs = groupby([event.kind for event in events])
    return [(kind, range(end, end := end + len(list(run)))) for kind, run in runs]
