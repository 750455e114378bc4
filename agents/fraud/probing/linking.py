"""Links attempts to a recent stopped one that shares an entity, and says what came of each stop.

All of this is in one worker's memory. A restart, or another worker's share of the payments, only
makes the retries that it sees a sample.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.probing.attempts import Attempt, changed_fields, credit
from trueward.agents.fraud.probing.sources import Source, Sources
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.records import APPROVE, DECISIONS, Records
from trueward.models.features.rows import number_key, starts_of
from trueward.models.retries import HORIZONS, Change, Observation

MOST_CHAINS, MOST_ATTEMPTS = 4096, 64
MOST_COMPARED = 4
"""One person may have several purchases under way. A retry is of the stop that is most like it."""
SHARED_COUNT, SHARED_RATIO = 20, 10
"""An entity links nothing if it has more payments in a month than this, and this many times more
than is usual in the least busy entity field."""

# Looking at an attempt takes some tens of microseconds, so in a flood only some stops are followed.
_LOOKS_PER_PAYMENT, _LOOKS_PER_SECOND, _MOST_LOOKS = 1 / 1000, 600, 1000
_STOPS_AT_ONCE, _OTHERS_AT_ONCE = 48, 192
_LOOKS_PER_COMPARISON = 2
_FILTER_SIZE = 2**19
_USUAL_MEMORY = 500


class Batch(NamedTuple):
    records: Records
    effects: NDArray[np.float32]
    names: set[str]


@dataclass(eq=False, slots=True)
class _Chain:
    """One person's attempts, from a stop. It counts once, however many they are."""

    stopped_at: float
    latest_time: float
    noted_at: float
    passed: Attempt | None = None
    is_counted: bool = False
    ids: list[bytes] = field(default_factory=list)
    entities: set[int] = field(default_factory=set)
    stops: deque[Attempt] = field(default_factory=lambda: deque(maxlen=MOST_COMPARED))


class Linker:
    """Follows the stops in one worker's payments.

    Args:
        share: This worker's share of all payments, which is the chance that it sees a given retry.
        rule_sources: What the rule or list with a number looks at.
    """

    def __init__(
        self, settings: FraudSettings, share: float, rule_sources: Callable[[int], list[Source]]
    ) -> None:
        self._settings, self._share, self._rule_sources = settings, share, rule_sources
        self.sources = Sources(settings)
        self._chains: OrderedDict[_Chain, None] = OrderedDict()
        self._by_entity: dict[int, _Chain] = {}
        # A counting filter of those entities, so that most payments never become Python objects.
        self._filter = np.zeros(_FILTER_SIZE, np.uint8)
        self._count_keys = [number_key(f"{entity}.count_30d") for entity in settings.entities]
        self._usual_counts, self._stops = np.zeros(len(settings.entities)), 0
        self._looks, self._looked_at = float(_MOST_LOOKS), 0.0

    def follow(self, batches: Sequence[Batch], now: float) -> Iterator[Observation]:
        entities = np.concatenate([batch.records.entities for batch in batches])
        decisions = np.concatenate([batch.records.headers["decision"] for batch in batches])
        seconds = max(now - self._looked_at, 0)
        earned = len(entities) * _LOOKS_PER_PAYMENT + seconds * _LOOKS_PER_SECOND
        self._looks, self._looked_at = min(self._looks + earned, _MOST_LOOKS), now
        stops = np.flatnonzero(decisions != DECISIONS.index(APPROVE))
        stops = _thinned(stops, int(min(max(self._looks, 0), _STOPS_AT_ONCE)))
        if not len(stops) and not self._chains:
            return
        self.sources.note(set().union(*(batch.names for batch in batches)))
        starts = starts_of([len(batch.records.ids) for batch in batches])
        heads = dict(_attempts(batches, starts, stops))
        new = [e % _FILTER_SIZE for head in heads.values() for e in self._own_entities(head)]
        self._filter[new] += 1
        found = self._filter[(entities & np.uint64(_FILTER_SIZE - 1)).view(np.int64)]
        self._filter[new] -= 1
        rows = np.unique(np.flatnonzero(found) // entities.shape[1])
        others = _thinned(np.setdiff1d(rows, stops, assume_unique=True), _OTHERS_AT_ONCE)
        attempts = heads | dict(_attempts(batches, starts, others))
        self._looks -= len(attempts)
        for row in sorted(attempts, key=lambda row: (attempts[row].time, row)):
            yield from self._take(attempts[row], now, may_start=row in heads)
        while len(self._chains) > MOST_CHAINS:
            self._end(next(iter(self._chains)))

    def expire(self, now: float) -> None:
        expired = now - min(HORIZONS[-1], self._settings.retention)
        while self._chains and (oldest := next(iter(self._chains))).noted_at < expired:
            self._end(oldest)

    def erase(self, ids: Collection[bytes]) -> None:
        for chain in [c for c in self._chains if any(map(ids.__contains__, c.ids))]:
            self._end(chain)

    def _take(self, attempt: Attempt, now: float, may_start: bool) -> Iterator[Observation]:
        linked = filter(None, map(self._by_entity.get, attempt.entities))
        chain = max(linked, key=lambda chain: chain.latest_time, default=None)
        if chain and abs(attempt.time - chain.latest_time) > HORIZONS[-1]:
            self._end(chain)
            chain = None
        if chain is None and may_start and self._own_entities(attempt):
            self._chains[chain := _Chain(attempt.time, attempt.time, now)] = None
            self._stops += 1
            step = self._counts(attempt) - self._usual_counts
            self._usual_counts += step / min(self._stops, _USUAL_MEMORY)
            yield Observation(attempt.time, stops=self._share)
        elif chain is None or attempt.time < chain.stopped_at:
            return
        elif not chain.is_counted:
            yield from self._compare(chain, attempt)
        if len(chain.ids) >= MOST_ATTEMPTS or (chain.is_counted and not attempt.is_stopped):
            self._end(chain)
            return
        chain.latest_time = attempt.time
        chain.ids.append(attempt.id)
        if attempt.is_stopped:
            chain.stops.append(attempt)
        for entity in self._own_entities(attempt):
            self._filter[entity % _FILTER_SIZE] += entity not in self._by_entity
            self._by_entity[entity] = chain
            chain.entities.add(entity)

    def _compare(self, chain: _Chain, attempt: Attempt) -> Iterator[Observation]:
        seen = Observation(chain.stopped_at, lag=abs(attempt.time - chain.latest_time))
        if len(chain.ids) == 1:
            yield seen._replace(retried=1)
        if chain.passed:
            chain.is_counted = True
            changed = self._changed(chain.passed, attempt)
            again = Change(changed_again=1 / self._share)
            yield seen._replace(changes=dict.fromkeys(sorted(changed), again))
        elif not attempt.is_stopped:
            chain.passed = attempt
            each = [(stop, self._changed(stop, attempt)) for stop in reversed(chain.stops)]
            stop, changed = min(each, key=lambda pair: len(pair[1]))
            rule = self._rule_sources(stop.override) if stop.override else []
            changes = credit(stop, attempt, changed, rule, self.sources)
            lag = min(abs(attempt.time - stop.time), HORIZONS[-1])
            yield seen._replace(passed=1, lag=lag, changes=changes)

    def _changed(self, before: Attempt, after: Attempt) -> set[str]:
        self._looks -= _LOOKS_PER_COMPARISON
        return changed_fields(before, after, self.sources, self._settings)

    def _counts(self, attempt: Attempt) -> NDArray[np.float64]:
        """For each of an attempt's entities, the logarithm of its payments in about a month."""
        counts: NDArray[np.float64] = (
            np.equal.outer(self._count_keys, attempt.keys) @ attempt.values
        )
        return counts

    def _own_entities(self, attempt: Attempt) -> list[int]:
        """Those of an attempt's entities that few people share."""
        usual = self._usual_counts
        limit = max(np.log1p(SHARED_COUNT), usual.min() + np.log(SHARED_RATIO))
        is_own = (np.maximum(self._counts(attempt), usual) <= limit).tolist()
        return [e for e, own in zip(attempt.entities, is_own, strict=True) if e and own]

    def _end(self, chain: _Chain) -> None:
        del self._chains[chain]
        for entity in chain.entities:
            if self._by_entity.get(entity) is chain:
                del self._by_entity[entity]
                self._filter[entity % _FILTER_SIZE] -= 1


def _thinned(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]


def _attempts(
    batches: Sequence[Batch], starts: NDArray[np.int64], rows: NDArray[np.intp]
) -> Iterator[tuple[int, Attempt]]:
    """Some rows as attempts.

    One that was let through is left out, as neither stopped nor passed.
    """
    for row, place in zip(rows.tolist(), starts.searchsorted(rows, "right") - 1, strict=True):
        (records, effects, _), i = batches[place], row - starts[place]
        header, cells = records.headers[i], slice(*records.rows.starts[i : i + 2])
        if not header["let_through"]:
            decided = header["decision"] != DECISIONS.index(APPROVE), int(header["override"])
            own = (array[cells].copy() for array in (*records.rows[1:], effects))
            time, entities = float(header["time"]), records.entities[i].tolist()
            yield row, Attempt(records.ids[i], time, *decided, entities, *own)
