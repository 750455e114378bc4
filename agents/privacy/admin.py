"""The privacy pipeline's admin interface: the budget, continual releases and the log of choices."""

import secrets
import time
from typing import Any, Literal, TypedDict, TypeVar, cast

from msgspec.structs import replace

from trueward.agents.admin import Admin, OwnerRequest, Request
from trueward.agents.audit.calls import record_change
from trueward.agents.groups import kind_in
from trueward.agents.privacy import choices
from trueward.agents.privacy.aggregator import SeriesAggregator
from trueward.agents.privacy.budget import Statement, describe_budget
from trueward.agents.privacy.ledger import Entry, Ledger, OverBudget, key_beside
from trueward.agents.privacy.samplers import SecureNoise
from trueward.agents.privacy.series import OF_TRANSACTIONS, Series
from trueward.agents.privacy.terms import Terms
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Table

REQUEST = "series-request"
MOST_RUNNING = 32

_LOCK_SECONDS = 120

A = TypeVar("A")


class GetBudget(Request[Statement], kw_only=True):
    """The privacy budget, what was spent from it, and what that lets an attacker learn."""

    def run(self, admin: Admin) -> Statement:
        return describe_budget(admin.store)


class SetBudget(Request[Statement], kw_only=True):
    """Set the budget's `epsilon` and `delta`. What was spent stays spent."""

    writes = True
    subject = "terms.epsilon", "terms.delta"
    terms: Terms

    def run(self, admin: Admin) -> Statement:
        ledger = Ledger(admin.store)
        before, after = ledger.budget(), ledger.set(self.terms.epsilon, self.terms.delta)
        record_change({"budget": before}, {"budget": after})
        return describe_budget(admin.store)


class ListChoices(Request[list[choices.Choice]], kw_only=True):
    """The latest strategy-proof decisions, with their draws, the newest first."""

    def run(self, admin: Admin) -> list[choices.Choice]:
        return choices.recorded(admin.store)


class SeriesState(TypedDict):
    """It also has the options that the series was started with."""

    name: str
    unit: str
    status: Literal["running", "finished", "stopped"]
    started: float
    latest: dict[str, Any] | None


class ListSeries(Request[list[SeriesState]], kw_only=True):
    """The continual releases, each with its latest value."""

    def run(self, admin: Admin) -> list[SeriesState]:
        return [cast(SeriesState, found.describe()) for _, found in sorted(_all(admin).items())]


class StartSeries(Request[SeriesState], kw_only=True):
    """Pay for and start a series. A repeat is free."""

    writes = True
    subject = "series.name", "series.of", "series.epsilon"
    series: Series

    def run(self, admin: Admin) -> SeriesState:
        series, store, entities = self.series, admin.store, admin.settings.fraud.entities
        SecureNoise()
        if series.of in OF_TRANSACTIONS and series.person not in entities:
            raise Refusal("person", f"must be one of the service's entities, {list(entities)}")
        with store.client.lock(key_beside(store, "starting"), timeout=_LOCK_SECONDS):
            others = _all(admin)
            if known := _same(series, others):
                return cast(SeriesState, known.describe())
            if sum(not other.is_over for other in others.values()) >= MOST_RUNNING:
                raise Refusal(None, f"at most {MOST_RUNNING} series run at once; stop one first")
            # Every attempt pays under one token, until the commit that starts it uses that up.
            if token := admin.call(Reserve(series=series)):
                self._pay(admin, token)
            return cast(SeriesState, admin.call(Begin(series=series)))

    def _pay(self, admin: Admin, token: str) -> None:
        series, ledger = self.series, Ledger(admin.store)
        of = f"{series.of}, as {series.name}"
        try:
            ledger.spend(Entry(time.time(), "series", of, series.unit, series.cost, token))
        except OverBudget:
            admin.call(Cancel(series=series))
            raise
        ledger.await_replica(token)


class StopSeries(Request[SeriesState | None], kw_only=True):
    """Stop a continual release. Nothing is refunded."""

    writes = True
    name: str

    def run(self, admin: Admin) -> SeriesState | None:
        known = _all(admin).get(self.name)
        return cast(SeriesState | None, known and admin.call(End(series=known.series)))


def stop_every_series(state: State, group: str) -> None:
    """Stop a group's series, since after lost writes they would repeat steps with unpaid noise."""
    for shard in state.shards.owned:
        for started in SeriesAggregator.all_in(state.store, shard):
            if started.series.group == group:
                started.stop(state)


def _all(admin: Admin) -> dict[str, SeriesAggregator]:
    shards = range(admin.store.shard_count)
    return {
        r.series.name: r for shard in shards for r in SeriesAggregator.all_in(admin.store, shard)
    }


def _same(series: Series, started: dict[str, SeriesAggregator]) -> SeriesAggregator | None:
    """The started series of this name, if any. Raises a `Refusal` if its options differ."""
    known = started.get(series.name)
    if known and known.series.model_dump() != series.model_dump():
        raise Refusal("name", "is taken by another series", conflict=True)
    return known


class Step(OwnerRequest[A], kw_only=True):
    """A step in a series' life. It is reserved, and then begun once paid for, or else cancelled."""

    kind = REQUEST
    writes = True
    series: Series

    def event(self, now: float) -> Event:
        return replace(super().event(now), kind=kind_in(self.series.group, REQUEST))

    def shard(self, shards: Shards) -> int:
        return shards.of(self.series.home)

    def answer(self, started: dict[str, SeriesAggregator], state: State) -> A:
        raise NotImplementedError

    def reservation(self, state: State) -> tuple[Table, list[bytes]]:
        # A restore leaves this table out, or one payment could start a series twice.
        table = Table("series-reserved", self.shard(state.shards))
        return table, [self.series.model_dump_json().encode()]


class Reserve(Step[str | None], kw_only=True):
    """Reserve a series' name. It answers with the token to pay under, or None if it has begun."""

    def answer(self, started: dict[str, SeriesAggregator], state: State) -> str | None:
        table, keys = self.reservation(state)
        if _same(self.series, started):
            state.delete(table, keys)
            return None
        token = state.get(table, keys)[0] or secrets.token_hex(8).encode()
        state.put(table, [(keys[0], token)])
        return token.decode()


class Cancel(Step[None], kw_only=True):
    def answer(self, started: dict[str, SeriesAggregator], state: State) -> None:
        state.delete(*self.reservation(state))


class Begin(Step[dict[str, Any]], kw_only=True):
    def answer(self, started: dict[str, SeriesAggregator], state: State) -> dict[str, Any]:
        if not _same(series := self.series, started):
            started[series.name] = SeriesAggregator.start(series, self.shard(state.shards), state)
            record_change({"status": None}, {"status": "running"})
        state.delete(*self.reservation(state))
        return started[series.name].describe()


class End(Step[dict[str, Any] | None], kw_only=True):
    def answer(self, started: dict[str, SeriesAggregator], state: State) -> dict[str, Any] | None:
        if known := started.get(self.series.name):
            before = known.describe()["status"]
            known.stop(state)
            record_change({"status": before}, {"status": known.describe()["status"]})
        return known.describe() if known else None


AnyStep = Reserve | Cancel | Begin | End
