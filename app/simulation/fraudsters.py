"""What fraudsters believe the model to be, and traffic from those who see only scores."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

from trueward.simulation.scenario import Behaviour, Scenario
from trueward.simulation.world import FIELDS, Floats, World

LAG_TRANSACTIONS = 200
COPY_MEMORY = 100
"""How many of their own scores fraudsters fit their copy to, roughly."""
COPY_RIDGE = 0.1


class LaggedSlopes:
    """A moving average of the deployed slopes."""

    def __init__(self) -> None:
        self.slopes = np.zeros(len(FIELDS))

    def update(self, slopes: Floats) -> None:
        learned = 1 - np.exp(-len(slopes) / LAG_TRANSACTIONS)
        self.slopes += learned * (slopes.mean(axis=0) - self.slopes)


class LinearCopy:
    """A ridge regression of recent log-odds on the features that earned them."""

    def __init__(self) -> None:
        self.slopes: Floats = np.zeros(len(FIELDS))
        self._moments = np.zeros((len(FIELDS) + 1, len(FIELDS) + 2))

    def update(self, features: Floats, scores: Floats) -> None:
        inputs = np.column_stack([np.ones(len(scores)), features])
        log_odds = logit(scores.clip(1e-12, 1 - 1e-12))
        self._moments *= np.exp(-len(scores) / COPY_MEMORY)
        self._moments += inputs.T @ np.column_stack([inputs, log_odds])
        gram = self._moments[:, :-1] + COPY_RIDGE * np.eye(len(self._moments))
        self.slopes[:] = np.linalg.solve(gram, self._moments[:, -1])[1:]


class Traffic:
    """Transactions for any scorer, from fraudsters who learn it from its scores.

    >>> traffic = Traffic()
    >>> features, is_fraud = traffic.draw(100)  # A column for each of traffic.fields.
    >>> traffic.show([0.1] * 100)  # The scores that came back, in the same order.
    """

    fields = FIELDS

    def __init__(self, scenario: Scenario | None = None) -> None:
        self._world = World(scenario or Scenario(behaviour=Behaviour.COPY))
        self._copy = LinearCopy()
        self._sent = np.zeros((0, len(FIELDS)))
        self._is_fraud = np.zeros(0, np.bool_)

    def draw(self, count: int) -> tuple[Floats, NDArray[np.bool_]]:
        arrivals = self._world.arrivals(count)
        self._sent = self._world.sent(arrivals, self._copy.slopes)
        self._is_fraud = arrivals.is_fraud
        return self._world.in_units(self._sent), self._is_fraud

    def show(self, scores: ArrayLike) -> None:
        """Let the fraudsters of the latest batch see their probabilities of fraud."""
        fraud = self._is_fraud
        self._copy.update(self._sent[fraud], np.asarray(scores, np.float64)[fraud])
