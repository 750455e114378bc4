"""The base of the models whose reports are forecasts, which are weighted by their merit."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from trueward.models.crowd.arrays import Floats, Indices
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.reputation import Z_95, Reputations

PRIOR_FORECASTS = 20.0  # Of no merit, which every worker starts with.
WEIGHT_PER_MERIT = 30.0


class Forecasting(Consensus):
    """A forecast's *merit* is how far its Brier score beats the mean of its task's.

    Once a task has its outcome, that score is the mean over the time that the task was open. It is
    the last forecast's less the report's `lag`, which whoever keeps the earlier forecasts sets.
    """

    closes_at_outcome = True

    @abstractmethod
    def outcome_scores(self, rule: Any, tasks: Indices, answers: Sequence[Any]) -> Floats:
        """What each answer earns by its task's outcome."""

    @abstractmethod
    def silent_scores(self, rule: Any, tasks: Indices) -> Floats:
        """What the time before a first forecast earns on each task: as much as even chances."""

    def credit_for(self, reports: Indices) -> tuple[Floats, Floats]:
        chosen = self.arrays.reports[reports]
        return 0.5 + chosen["merit"] / 2, chosen["row"] * 1.0

    def worker_credit(self) -> tuple[Floats, Floats]:
        workers = self.view.workers
        return (workers["count"] + workers["credit"]) / 2, workers["count"]

    def _by_merit(self, sides: Reputations) -> Reputations:
        """These accuracies and flags, with the mean merit as the reputation."""
        view = self.view
        merits, count = view.reports["merit"].astype(float), view.workers["count"]
        squares = np.bincount(view.reports["worker"], merits**2, len(view.workers))
        usual_square = (squares.sum() + 0.01) / (count.sum() + 1)
        weight = count + PRIOR_FORECASTS
        merit = view.workers["credit"] / weight
        margin = Z_95 * np.sqrt(squares + PRIOR_FORECASTS * usual_square) / weight
        return sides._replace(reputation=merit, low=merit - margin, high=merit + margin)
