"""The fraud pipeline and its policies, as defences that the payments world is played against."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec

from trueward.agents.fraud.admin.changes import Change, SetPolicy
from trueward.agents.fraud.processor import LABELS, TRANSACTIONS, FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features.rows import Rows
from trueward.simulation.payments.customers import Payment
from trueward.simulation.payments.scenario import CHARGEBACK_FEE, DECLINE_COST, DECLINE_SHARE
from trueward.simulation.payments.world import START
from trueward.streams.columnar import encode_each
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.state import MemoryStore, State, Table

BY_COST = {
    "by": "cost",
    "missed_fraud": CHARGEBACK_FEE,
    "missed_fraud_share": 1,
    "false_decline": DECLINE_COST,
    "false_decline_share": DECLINE_SHARE,
}
NEVER = {"by": "score", "review_above": 1, "decline_above": 1}


def rule(name: str, then: str, *conditions: tuple[str, str, object]) -> dict[str, Any]:
    when = [{"field": field, "op": op, "value": value} for field, op, value in conditions]
    return {"name": name, "when": when, "then": then}


class _PagedStore(MemoryStore):
    """A store that scans a page at a time, as Redis does, so that no timer reads every entity."""

    def scan(self, table: Table, cursor: int, count: int) -> tuple[int, dict[bytes, bytes]]:
        page = dict(islice(self.get_all(table).items(), cursor, cursor + count))
        return cursor + count if len(page) == count else 0, page


class Pipeline:
    """The service's processor in memory, on a clock that its caller moves."""

    def __init__(self, settings: FraudSettings, policy: dict[str, Any]) -> None:
        self._store = store = _PagedStore()
        self.processor = FraudProcessor(settings, b"sim", store, store.shards, refit_inline=True)
        self.change(SetPolicy.read({"parts": policy}), START)

    def change(self, request: Change[Any], now: float) -> None:
        self._process([request.event(now)], now)

    def decide(self, payments: list[Payment], now: float) -> list[str]:
        answers = self._send(TRANSACTIONS, payments, now)
        return [msgspec.json.decode(answer)["decision"] for answer in answers]

    def label(self, labels: list[Payment], now: float) -> None:
        self._send(LABELS, labels, now)

    def catch_up(self, now: float) -> None:
        """Learn from the payments that have matured."""
        is_busy = True
        while is_busy:
            is_busy = self.processor.on_timer(state := self._state(now))
            self._store.commit(state.writes)

    def rows_of(self, payments: list[Payment], now: float) -> Rows:
        """The features that the model was given, history and all."""
        ids = [payment["id"].encode() for payment in payments]
        return self.processor.labelling.transaction_store.find(ids, self._state(now)).rows

    def _send(self, kind: str, bodies: Sequence[Payment], now: float) -> list[Any]:
        return self._process([Event(kind, body, now) for body in encode_each(bodies)], now)

    def _process(self, events: list[Event], now: float) -> list[Any]:
        answers = self.processor.process(events, state := self._state(now)) if events else []
        for answer in answers:
            if isinstance(answer, Refusal):
                raise answer
        if events:
            self._store.commit(state.writes)
        return answers

    def _state(self, now: float) -> State:
        return State(self._store, self._store.shards, now)
