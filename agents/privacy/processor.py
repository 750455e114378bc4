"""Continual releases. They watch the other pipelines' batches, and only while one is running."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import msgspec

from trueward.agents.crowd.project_store import ProjectStore
from trueward.agents.fraud.store import packing, records, transaction_store
from trueward.agents.privacy import stored_reports
from trueward.agents.privacy.entity_order import hash_in, note_order, places_of
from trueward.agents.privacy.running import Running
from trueward.agents.privacy.samplers import SecureNoise
from trueward.agents.privacy.series import OF_TRANSACTIONS, Series
from trueward.agents.reports.batches import read_events
from trueward.agents.reports.events import OUTCOMES, REPORTS
from trueward.agents.router import Pipeline
from trueward.models.privacy.noise import Noise
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, Elsewhere, State, Store, Table

REQUEST, PEOPLE = "privacy-request", "privacy-people"
KEPT_SECONDS = 120 * DAY

_COUNTING_SHARD = 0
_PEOPLE_PER_MESSAGE = 4096

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Watched:
    """A pipeline, with a look at each batch after it."""

    pipeline: Pipeline
    look: Callable[[Sequence[Event], list[Answer], State], None]

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.pipeline.kinds

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        answers = self.pipeline.process(events, state)
        self.look(events, answers, state)
        return answers

    def on_timer(self, state: State) -> bool:
        return self.pipeline.on_timer(state)


class PrivacyProcessor:
    kinds = (REQUEST, PEOPLE)

    def __init__(
        self, entities: tuple[str, ...], project_store: ProjectStore, store: Store, shards: Shards
    ) -> None:
        self._entities, self._project_store, self._is_noted = entities, project_store, False
        self._all = {
            r.series.name: r for s in sorted(shards.owned) for r in Running.all_in(store, s)
        }
        self._of_transactions: list[Series] = []
        self._stored_places = cache(
            partial(places_of, store=store, shards=range(shards.count), current=entities)
        )

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        return [self._answer(event, state) for event in events]

    def on_timer(self, state: State) -> bool:
        if _COUNTING_SHARD not in state.shards.owned:
            found = Running.all_in(state.store, _COUNTING_SHARD)
            self._of_transactions = [running.series for running in found if not running.is_over]
        busy = False
        for name, running in list(self._all.items()):
            if not running.is_over:
                if running.due <= state.now and self._noise:
                    running.step(state, self._noise)
                    busy = True
            elif running.progress.sweep_cursor is not None:
                running.sweep(state)
                busy = True
            elif running.due + KEPT_SECONDS <= state.now:
                self._all.pop(name).delete(state)
        return busy

    def see_fraud(self, _: Sequence[Event], __: list[Answer], state: State) -> None:
        if not self._is_noted and state.writes.get(transaction_store.RECORDS):
            note_order(self._entities, state)
            self._is_noted = True
        watching = [*self._of_transactions, *(running.series for running in self._running())]
        watching = [s for s in watching if s.of in OF_TRANSACTIONS and s.person in self._entities]
        if not watching:
            return
        for series in watching if (changed := _changed_records(state)) else ():
            if series.of == "frauds":  # A label may be for a record of an earlier run.
                places = self._stored_places(series.person)
            else:
                places = {len(self._entities): self._entities.index(series.person)}
            people = [found for r in changed[series.of] if (found := hash_in(r, places))]
            if people and _COUNTING_SHARD in state.shards.owned:
                self._all[series.name].count(people, state)
                continue
            for first in range(0, len(people), _PEOPLE_PER_MESSAGE):
                body = msgspec.msgpack.encode(
                    (series.name, people[first : first + _PEOPLE_PER_MESSAGE])
                )
                state.send(_COUNTING_SHARD, Event(PEOPLE, body, state.now))

    def see_crowd(self, events: Sequence[Event], answers: list[Answer], state: State) -> None:
        watching = [r for r in self._running() if r.series.of not in OF_TRANSACTIONS]
        for kind in (REPORTS, OUTCOMES) if watching else ():
            both = zip(events, answers, strict=True)
            batch = read_events(kind, [e for e, a in both if e.kind == kind and type(a) is bytes])
            by_project = defaultdict(list)
            for project, event in zip(batch.projects, batch.events, strict=True):
                by_project[project].append(event)
            for running in watching:
                own = by_project[running.series.project]
                if not running.series.workers:
                    if own and kind == REPORTS:
                        running.count_reports([(e.task, e.worker) for e in own], state)
                elif own and (entry := self._project_store.find(state, running.series.project)):
                    # A label may answer a gold task, but a forecast must precede its outcome.
                    is_late = kind == REPORTS and entry.project.kind == "forecasts"
                    running.score(entry.project, {e.task for e in own if not is_late}, state)

    def _running(self) -> list[Running]:
        return [running for running in self._all.values() if not running.is_over]

    @cached_property
    def _noise(self) -> Noise | None:
        try:
            return SecureNoise()
        except Refusal as refusal:
            log.warning("Continual releases are held back: %s", refusal)
            return None

    def _answer(self, event: Event, state: State) -> Answer:
        if event.kind == PEOPLE:
            name, people = msgspec.msgpack.decode(event.body)
            if name in self._all and not self._all[name].is_over:
                self._all[name].count(people, state)
            return b"{}"
        action, home, argument = msgspec.json.decode(event.body, type=tuple[str, str, Any])
        if (shard := state.shards.of(home.encode())) not in state.shards.owned:
            return Elsewhere(shard)
        if action == "reports":
            entry = self._project_store.find(state, home)
            return msgspec.json.encode(stored_reports.export(entry.project if entry else None))
        if action != "stop":
            return self._begin(action, Series.model_validate(argument), shard, state)
        if argument not in self._all:
            return b"null"
        self._all[argument].stop(state)
        return msgspec.json.encode(self._all[argument].describe())

    def _begin(self, action: str, series: Series, shard: int, state: State) -> Answer:
        """A series is reserved, and then started once it is paid for, or else cancelled."""
        # A restore leaves this table out, or one payment could start a series twice.
        reserved, terms = Table("series-reserved", shard), series.model_dump_json().encode()
        known = self._all.get(series.name)
        if known and known.series.model_dump() != series.model_dump():
            return Refusal("name", "is taken by another series", conflict=True)
        if action == "reserve" and not known:
            token = state.get(reserved, [terms])[0] or secrets.token_hex(8).encode()
            state.put(reserved, [(terms, token)])
            return msgspec.json.encode(token.decode())
        state.delete(reserved, [terms])
        if action != "start":
            return b"null"
        running = self._all[series.name] = known or Running.start(series, shard, state)
        return msgspec.json.encode(running.describe())


def _changed_records(state: State) -> dict[str, list[bytes]]:
    """The batch's new transactions, and those that it has labelled as fraud."""
    written = state.writes.get(transaction_store.RECORDS, {})
    scored = {
        id_: record for id_, record in written.items() if record and record[0] == records.SCORED
    }
    if not scored:
        return {}
    before = dict(
        zip(*transaction_store.stored_as(records.SCORED, list(scored), state.store), strict=True)
    )
    was, now = (
        {
            i
            for i, label in zip(t, packing.headers_of(list(t.values()))["label"], strict=True)
            if label == 1
        }
        for t in (before, scored)
    )
    return {
        "transactions": [record for id_, record in scored.items() if id_ not in before],
        "frauds": [scored[id_] for id_ in now - was],
    }
