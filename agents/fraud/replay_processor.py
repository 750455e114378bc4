"""The fraud processor as a replay drives it: with parsed batches, and its records in memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.transactions import Transactions
from trueward.agents.fraud.learning.warm_up import expect_learning
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.in_memory import InMemoryStore, Numbers
from trueward.agents.fraud.store.records import DECISIONS, NO_LABEL
from trueward.streams.runtime.state import MemoryStore, State

__all__ = ["DECISIONS", "NO_LABEL", "Decided", "Numbers", "ReplayProcessor"]


class Decided(NamedTuple):
    scores: NDArray[np.float64]
    decisions: NDArray[np.uint8]
    """Positions in `DECISIONS`."""
    numbers: Numbers
    """What `label` knows each transaction by."""
    overrides: NDArray[np.uint32]
    """The number of the rule that decided each, or 0."""


class ReplayProcessor(FraudProcessor):
    def __init__(self, settings: FraudSettings, entity_key: bytes, store: MemoryStore) -> None:
        expect_learning()
        # A file's reader gives these two their plain names.
        settings = settings.model_copy(update={"id": "id", "time": "time"})
        self._records = InMemoryStore(len(settings.entities))
        place = store, store.shards
        super().__init__(
            settings, entity_key, *place, refit_inline=True, transaction_store=self._records
        )
        self.learner.is_replay = True
        self.entities.keep_in_memory()

    def decide(self, batch: Transactions, state: State) -> tuple[Decided, list[int]]:
        """Also gives the positions of transactions whose id was already used with another body."""
        headers, conflicts = self.scoring.decide(batch, state)
        numbers = self._records.numbers_of(batch.ids)
        scores, decisions = headers["score"].copy(), headers["decision"]
        return Decided(scores, decisions, numbers, headers["override"]), conflicts

    def label(self, numbers: Numbers, labels: NDArray[np.int8], state: State) -> None:
        """Of two labels for one transaction, the later counts. `NO_LABEL` is passed over."""
        # Only the repeat of a long-forgotten transaction can have lost its record.
        usable = (labels != NO_LABEL) & self._records.holds(numbers)
        numbers, labels = numbers[usable], labels[usable]
        if not (np.diff(numbers) > 0).all():
            latest = dict(zip(numbers.tolist(), labels.tolist(), strict=True))
            numbers, labels = np.array(list(latest)), np.array(list(latest.values()), np.int8)
        self.labelling.join(found := self._records.take(numbers), labels, state.now, state)
        self._records.put(numbers, found.headers)

    def forget(self, state: State, scored_by: float) -> None:
        self._records.forget(state, scored_by)
