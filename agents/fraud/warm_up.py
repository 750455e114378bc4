"""Compiles the pipeline's kernels, so that no customer waits for the compiler."""

import numpy as np

from trueward.agents.alarms import monitor
from trueward.agents.fraud.features import json_columns
from trueward.agents.fraud.learning.warm_up import warm_up_refits
from trueward.agents.fraud.processor import LABELS, TRANSACTIONS, FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.records import HEADER, Records
from trueward.agents.fraud.store.transaction_store import PackedStore
from trueward.models.features import cells
from trueward.models.features.rows import Rows
from trueward.streams.events import Event
from trueward.streams.runtime.state import MemoryStore, State

_WITH_ALL = FraudSettings(
    entities=("card", "shop"),
    coordinates=("a,b", "c,d"),
    features=("card.linked_fraud_shop_1d", "card.count_1d[declined]"),
)
_PAYMENTS = [
    Event(TRANSACTIONS, b'{"id": 1, "card": "a", "amount": 1.5, "country": "NZ"}', 0.0),
    Event(TRANSACTIONS, b'{"id": 2, "card": "a", "amount": 2.5, "country": "NZ"}', 0.0),
]
_LABELS = [
    Event(LABELS, b'{"id": 1, "label": 0}', 0.0),
    Event(LABELS, b'{"id": 2, "label": 1}', 0.0),
]


def warm_up() -> None:
    """Compile every kernel. Those of scoring come first, in the reverse of a payment's order."""
    _store()
    _process(FraudSettings(), _PAYMENTS)
    model = _process(_WITH_ALL, _PAYMENTS + _LABELS).learner.live.model
    json_columns.read_columns([event.body for event in _PAYMENTS])
    cells.as_written(np.zeros(1))
    warm_up_refits()
    model.linear.check()
    monitor.warm_up()


def warm_up_scoring(settings: FraudSettings) -> None:
    """Compile only the kernels that a single payment needs under these settings."""
    if settings.coordinates or settings.features:
        _process(_WITH_ALL, _PAYMENTS)
    else:
        _process(FraudSettings(entities=("card",) if settings.entities else ()), _PAYMENTS)


def _process(settings: FraudSettings, events: list[Event]) -> FraudProcessor:
    store = MemoryStore()
    processor = FraudProcessor(settings, b"", store, store.shards)
    processor.process(events, State(store, store.shards, 0.0))
    return processor


def _store() -> None:
    store, rows = MemoryStore(), Rows.of_numbers(["x"], np.zeros((1, 1)))
    made = Records([b"1"], np.zeros(1, HEADER), np.zeros((1, 0), np.uint64), rows, rows.values, [])
    PackedStore(store, store.shards).add(made, rows.values, State(store, store.shards, 0.0))
