"""The privacy pipeline's processor: it runs continual releases of what other pipelines do."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import msgspec

from trueward.agents.admin import answer_request
from trueward.agents.domain_events import (
    LabelledAsFraud,
    ReportsAccepted,
    ReportsCredited,
    TransactionsScored,
)
from trueward.agents.groups import FRAUD, kind_in
from trueward.agents.privacy.admin import REQUEST, AnyStep
from trueward.agents.privacy.aggregator import SeriesAggregator
from trueward.agents.privacy.samplers import SecureNoise
from trueward.agents.privacy.series import OF_TRANSACTIONS, Series
from trueward.models.privacy.noise import Noise
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, State, Store, Subscription

PEOPLE = "privacy-people"
KEPT_SECONDS = 120 * DAY

_COUNTING_SHARD = 0
_PEOPLE_PER_MESSAGE = 4096

log = logging.getLogger(__name__)


class PrivacyProcessor:
    """Runs the series that count what its groups of pipelines do."""

    def __init__(self, store: Store, shards: Shards, groups: Sequence[str]) -> None:
        self._has_fraud = FRAUD in groups
        self.kinds = (*(kind_in(group, REQUEST) for group in groups), *[PEOPLE] * self._has_fraud)
        self._all = {
            r.series.name: r
            for s in sorted(shards.owned)
            for r in SeriesAggregator.all_in(store, s)
            if r.series.group in groups
        }
        self._of_transactions: list[Series] = []
        """Series that another process counts for, and that this one must send people to."""

    def subscriptions(self) -> Iterator[Subscription[Any]]:
        """The events that running series count. With none running, other pipelines emit nothing."""
        for series in self._of_transactions + _unfinished(self._all.values()):
            if series.of == "transactions":
                yield Subscription(TransactionsScored, partial(self._count_entities, series))
            elif series.of == "frauds":
                yield Subscription(LabelledAsFraud, partial(self._count_entities, series))
            elif series.workers:
                yield Subscription(ReportsCredited, self._all[series.name].score, series.project)
            else:
                count = self._all[series.name].count_reports
                yield Subscription(ReportsAccepted, count, series.project)

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        return [self._answer(event, state) for event in events]

    def on_timer(self, state: State) -> bool:
        if self._has_fraud and _COUNTING_SHARD not in state.shards.owned:
            found = _unfinished(SeriesAggregator.all_in(state.store, _COUNTING_SHARD))
            self._of_transactions = [series for series in found if series.of in OF_TRANSACTIONS]
        busy = False
        for name, each in list(self._all.items()):
            if not each.is_over:
                if each.due <= state.now and self._noise:
                    each.step(state, self._noise)
                    busy = True
            elif each.progress.sweep_cursor is not None:
                each.sweep(state)
                busy = True
            elif each.due + KEPT_SECONDS <= state.now:
                self._all.pop(name).delete(state)
        return busy

    def _count_entities(
        self, series: Series, event: TransactionsScored | LabelledAsFraud, state: State
    ) -> None:
        people = event.entities.get(series.person, ())
        if people and _COUNTING_SHARD in state.shards.owned:
            self._all[series.name].count(people, state)
            return
        for first in range(0, len(people), _PEOPLE_PER_MESSAGE):
            part = series.name, people[first : first + _PEOPLE_PER_MESSAGE]
            state.send(_COUNTING_SHARD, Event(PEOPLE, msgspec.msgpack.encode(part), state.now))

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
        return answer_request(event, state, AnyStep, lambda step: step.answer(self._all, state))


def _unfinished(started: Iterable[SeriesAggregator]) -> list[Series]:
    return [each.series for each in started if not each.is_over]
