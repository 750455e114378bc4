"""Customers, fraudsters, and what it costs a fraudster to look like a customer.

Features are in standard deviations until `World.in_units` rescales them. Slopes are log-odds of
fraud for each standard deviation, so fraudsters move against them.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trueward.simulation.scenario import Behaviour, Scenario

Floats = NDArray[np.float64]

FIELDS = [f"{kind}_{number}" for kind in ("cheap", "costly") for number in range(1, 6)]
CLASS_GAP = np.repeat([1.2, 0.5], 5)
RESPONSE = np.repeat([2.0, 0.02], 5)
"""The diagonal of the response matrix. The features that tell most are cheap to fake."""
SKILL_SIGMA = 0.5
COST_CORRELATION = 0.6
DRIFT_PERIODS = (30_000, 150_000)
PASSING_LOG_ODDS = -1.0
PRIZE = 1.0
"""The most that a fraudster will pay to get under the threshold."""


class Arrivals(NamedTuple):
    """People's true features and classes, before any fraudster has moved. A row is a person."""

    features: Floats
    is_fraud: NDArray[np.bool_]
    skill: Floats
    """The square root of what multiplies each person's response, for each way of moving."""

    def select(self, rows: slice | NDArray[np.bool_]) -> Self:
        return type(self)(self.features[rows], self.is_fraud[rows], self.skill[rows])


class World:
    """Draws the people of a scenario, and works out how its fraudsters respond to a model."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._random = random = np.random.default_rng(scenario.seed)
        self._arrived = 0
        size = len(FIELDS)

        # All of these are drawn whether used or not, so that options do not change who arrives.
        units, origins = 10 ** random.uniform(-6, 9, size), random.uniform(-100, 100, size)
        sides = random.choice([-1.0, 1.0], size)
        self._drift_periods = random.uniform(*DRIFT_PERIODS, size)
        self._drift_phases = random.random(size)

        self.units = units if scenario.arbitrary_units else np.ones(size)
        self._origins = origins if scenario.arbitrary_units else np.zeros(size)
        shared = COST_CORRELATION if scenario.correlated_costs else 0.0
        correlation = (1 - shared) * np.eye(size) + shared * np.outer(sides, sides)
        self._levers = np.sqrt(RESPONSE)[:, None] * np.linalg.cholesky(correlation)

    def arrivals(self, count: int) -> Arrivals:
        """The next people to arrive."""
        times = np.arange(self._arrived, self._arrived + count)[:, None]
        self._arrived += count
        swing = np.sin(2 * np.pi * (times / self._drift_periods + self._drift_phases))
        is_fraud = self._random.random(count) < self.scenario.fraud_share
        features = self._random.normal(size=swing.shape)
        features += is_fraud[:, None] * (CLASS_GAP + self.scenario.drift * swing)
        skill = self._random.lognormal(-(SKILL_SIGMA**2) / 2, SKILL_SIGMA, swing.shape)
        return Arrivals(features, is_fraud, np.sqrt(skill))

    def in_units(self, features: Floats) -> Floats:
        return (features + self._origins) * self.units

    def sent(self, arrivals: Arrivals, slopes: Floats, log_odds: Floats | None = None) -> Floats:
        """The features that people send when fraudsters believe in these slopes.

        `slopes` is one row for everyone or a row for each. `log_odds` is what each person would
        score without moving; fraudsters who know it go no further than the threshold.
        """
        features, fraud = arrivals.features.copy(), arrivals.is_fraud
        if self.scenario.behaviour is Behaviour.STILL:
            return features
        p, r, skill = self.scenario.p, self.scenario.r, arrivals.skill[fraud]
        q = math.inf if p == 1 else 1 / (1 - 1 / p)

        # With inv(A) = levers * skill, an effort of `e` in the p-norm lowers the log-odds by at
        # most `e * leverage`, the dual norm, and Hölder's equality gives the heading that does.
        pulls = np.broadcast_to(slopes, features.shape)[fraud] @ self._levers * skill
        leverage = np.maximum(np.linalg.norm(pulls, ord=q, axis=1, keepdims=True), 1e-12)
        heading = np.sign(pulls) * (np.abs(pulls) / leverage) ** (q - 1)
        if log_odds is None:
            effort = leverage ** (1 / (r - 1))
        else:
            effort = np.maximum(log_odds[fraud, None] - PASSING_LOG_ODDS, 0) / leverage
            effort[effort > (r * PRIZE) ** (1 / r)] = 0
        features[fraud] -= (effort * heading * skill) @ self._levers.T
        return features
