"""Compiles the pipeline's kernels, so that no customer waits for the compiler."""

import numpy as np

from trueward.agents.alarms import monitor
from trueward.agents.fraud.features import json_columns
from trueward.agents.fraud.processor import LABELS, TRANSACTIONS, FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features import cells
from trueward.streams.events import Event
from trueward.streams.runtime.state import MemoryStore, State


def warm_up() -> None:
    store = MemoryStore()
    settings = FraudSettings(
        entities=("card", "shop"),
        coordinates=("a,b", "c,d"),
        features=("card.linked_fraud_shop_1d", "card.count_1d[declined]"),
    )
    processor = FraudProcessor(settings, b"", store, store.shards)
    events = [
        Event(TRANSACTIONS, b'{"id": 1, "card": "a", "amount": 1.5, "country": "NZ"}', 0.0),
        Event(TRANSACTIONS, b'{"id": 2, "card": "a", "amount": 2.5, "country": "NZ"}', 0.0),
        Event(LABELS, b'{"id": 1, "label": 0}', 0.0),
        Event(LABELS, b'{"id": 2, "label": 1}', 0.0),
    ]
    processor.process(events, State(store, store.shards, 0.0))
    json_columns.read_columns([event.body for event in events])
    cells.as_written(np.zeros(1))
    processor.learner.live.model.start_refit()  # Imports LightGBM.
    processor.learner.live.model.linear.check()
    monitor.warm_up()
