"""What is known of one entity: its totals, its history features, and the entities linked to it."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TypedDict

import numpy as np

from trueward.agents.admin import Admin, Request
from trueward.agents.fraud.admin import inspection
from trueward.agents.fraud.admin.erasure import Entity, hashes_of
from trueward.agents.fraud.features import names
from trueward.agents.fraud.features.names import DECLINED, FRAUD, Definition
from trueward.agents.fraud.features.plan import Events, Plan
from trueward.agents.fraud.features.transactions import CLOCK_SKEW_SECONDS
from trueward.agents.fraud.features.values import MASK_PREFIX
from trueward.agents.fraud.features.windows import WindowTable
from trueward.agents.fraud.policy import policy_store
from trueward.agents.fraud.search import searching
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.agents.fraud.store.records import Records
from trueward.models.features.aggregates import Floats
from trueward.models.features.arena import NO_FRAUDS
from trueward.models.features.rows import Rows
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State

LINKED_AMONG, MOST_LINKED = 500, 100
"""How many of an entity's latest transactions are searched for links, and links shown."""

_NEED_NO_TRANSACTION = {"count", "sum", "mean", "max", "distinct", "previous"}
_NEED_NO_TRANSACTION |= {"time_since_first", "time_since_last"}


class Linked(TypedDict):
    field: str
    handle: str
    shared: int
    """How many transactions have both entities."""
    transactions: int
    frauds: int
    list: str | None


class EntityFeature(TypedDict):
    name: str
    now: float | None
    at_latest: float | None


class EntitySummary(TypedDict):
    field: str
    handle: str
    transactions: int
    frauds: int
    declined: int
    amount: float | None
    first_time: float | None
    latest_time: float | None
    list: str | None
    list_expires: float | None
    features: list[EntityFeature]
    linked: list[Linked]
    linked_total: int
    linked_among: int
    has_more: bool
    """Whether it may have older transactions, among which no links were looked for."""


class ListEntityFields(Request[dict[str, list[str]]], kw_only=True):
    """The fields that are entities."""

    def run(self, admin: Admin) -> dict[str, list[str]]:
        return {"entities": list(admin.settings.fraud.entities)}


class Handle(TypedDict):
    field: str
    handle: str


class _Histories:
    """Entities' series as they are stored, for one request."""

    def __init__(self, admin: Admin) -> None:
        self.settings, self.store = admin.settings.fraud, admin.store
        self._shards = Shards(self.store.shard_count, frozenset())

    @cached_property
    def _windows(self) -> WindowTable:
        return WindowTable(self.settings.retention, self.store, self._shards)

    def totals(self, field: str, hashes: Sequence[int]) -> Floats:
        """A row for each entity: its transactions, frauds, declines and amount."""
        filters = "", FRAUD, DECLINED
        asked = [Definition("", "count", field, "", math.inf, only) for only in filters]
        asked.append(Definition("", "sum", field, "", math.inf))
        return self.read(field, hashes, asked, time.time() + CLOCK_SKEW_SECONDS)

    def read(
        self, field: str, hashes: Sequence[int], asked: list[Definition], now: float
    ) -> Floats:
        """Features as a transaction made now would find them, if it did not count itself."""
        settings, size, plan = self.settings, len(hashes), Plan(asked, self.settings)
        entities = np.zeros((size, len(settings.entities)), np.uint64)
        entities[:, settings.entities.index(field)] = hashes
        no_cells = Rows.of_numbers([], np.zeros((size, 0)))
        fields = plan.read(Events([b""] * size, np.full(size, now), no_cells, entities))
        _, slots, owners = self._windows.load(entities, State(self.store, self._shards, now))
        owners = owners.take(plan.columns["entity"], axis=1)
        changes = plan.changes(fields, 0, 0, 0)
        reading = plan.columns, plan.queries, NO_FRAUDS, settings.retention
        return plan.features(fields, self._windows.arena.observe(slots, owners, changes, *reading))


class GetHandle(Request[Handle], kw_only=True):
    """The handle of the entity with a `field` and `value`. No address need hold the value."""

    entity: Entity

    def run(self, admin: Admin) -> Handle:
        field, hashes = hashes_of(admin, self.entity.field, self.entity.value)
        return {"field": field, "handle": _handle(_Histories(admin), field, hashes)}


class GetEntity(Request[EntitySummary | None], kw_only=True):
    """An entity's totals, history features, list and links, by its `value` or its handle."""

    field: str
    value: str

    def run(self, admin: Admin) -> EntitySummary | None:
        settings, store, now = admin.settings.fraud, admin.store, time.time()
        field, hashes = hashes_of(admin, self.field, self.value)
        query = searching.Query(entities=hashes)
        found = searching.search(settings, store, store.shard_count, query, None, LINKED_AMONG)
        all_totals = (histories := _Histories(admin)).totals(field, hashes)
        fullest = int(all_totals[:, 0].argmax())
        count, frauds, declined, amount = all_totals[fullest].tolist()
        listed = policy_store.entries_of(store, field, hashes, now)
        entry = next(filter(None, listed), None)
        if not (count or found.records.ids or entry):
            return None
        features = _features(histories, field, hashes[fullest], found.records, now)
        links, times = _links(admin, field, found.records), found.records.headers["time"].tolist()
        age = next((f["now"] for f in features if f["name"] == f"{field}.time_since_first"), None)
        return {
            "field": field,
            "handle": _handle(histories, field, hashes),
            "transactions": max(int(count), len(times)),
            "frauds": int(frauds),
            "declined": int(declined),
            "amount": _or_none(amount),
            "first_time": min(times, default=None) if age is None else round(now - age, 3),
            "latest_time": max(times, default=None),
            "list": entry.list if entry else None,
            "list_expires": entry.expires if entry and entry.expires < math.inf else None,
            "features": features,
            "linked": _linked(histories, links.most_common(MOST_LINKED), now),
            "linked_total": len(links),
            "linked_among": len(times),
            "has_more": found.next is not None or found.is_indexing,
        }


def _handle(histories: _Histories, field: str, hashes: Sequence[int]) -> str:
    """An entity's handle. It includes the hash that format 1 used, if there is history under it."""
    counts = histories.totals(field, hashes[1:])[:, 0] if hashes[1:] else ()
    former = [each for each, count in zip(hashes[1:], counts, strict=True) if count]
    return MASK_PREFIX + "/".join(h.to_bytes(8, "little").hex() for h in [hashes[0], *former[:1]])


def _features(
    histories: _Histories, field: str, hashed: int, latest: Records, now: float
) -> list[EntityFeature]:
    settings, store = histories.settings, histories.store
    rules = policy_store.read_in_force(store).policy.rules
    of_rules = (names.find(name, settings) for rule in rules for name in rule.fields)
    every = (*names.model_features(settings), *filter(None, of_rules))
    own = {each.name: each for each in every if each.entity == field}
    asked = [each for each in own.values() if each.aggregate in _NEED_NO_TRANSACTION]
    values = histories.read(field, [hashed], asked, now)[0].tolist()
    current = {each.name: _or_none(value) for each, value in zip(asked, values, strict=True)}
    explained = inspection.explain_all(settings, store, store.shard_count, list(latest.ids[:1]))
    then = next((each["history"] for each in explained.values()), {})
    return [
        {"name": name, "now": current.get(name), "at_latest": then.get(name)}
        for name in sorted(own, key=lambda name: name not in current)
        if name in current or name in then
    ]


def _links(admin: Admin, field: str, found: Records) -> Counter[tuple[str, int]]:
    fields, store = admin.settings.fraud.entities, admin.store
    order = EntityOrder(fields, store, Shards(store.shard_count, frozenset()))
    columns = zip(fields, order.aligned(found).T.tolist(), strict=True)
    return Counter((f, each) for f, column in columns if f != field for each in column if each)


def _linked(
    histories: _Histories, links: list[tuple[tuple[str, int], int]], now: float
) -> list[Linked]:
    """The entities linked to one, with their totals. Those with known fraud come first."""
    linked: list[Linked] = []
    for field in dict.fromkeys(field for (field, _), _ in links):
        shared = {hashed: count for (f, hashed), count in links if f == field}
        totals = histories.totals(field, list(shared)).tolist()
        listed = policy_store.entries_of(histories.store, field, list(shared), now)
        linked += [
            {
                "field": field,
                "handle": _handle(histories, field, [hashed]),
                "shared": shared[hashed],
                "transactions": int(count),
                "frauds": int(frauds),
                "list": entry.list if entry else None,
            }
            for hashed, (count, frauds, _, _), entry in zip(shared, totals, listed, strict=True)
        ]
    return sorted(linked, key=lambda each: (-each["frauds"], -each["shared"]))


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(f"{value:.12g}")
