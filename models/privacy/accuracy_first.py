"""The most private model that is accurate enough (Ligett, Neel, Roth, Waggoner and Wu, 2017)."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.privacy.costs import Cost, Floats, Infeasible
from trueward.models.privacy.noise import Noise, Perturbation, Sensitivity
from trueward.models.privacy.regression import Problem
from trueward.models.privacy.search import least

LEVELS = 50
LOWEST_LEVEL = 1e-4
THRESHOLD_NOISE, QUERY_NOISE = 2, 4
"""Scales of the test's Laplace noise, in sensitivities over its epsilon."""


class Found(NamedTuple):
    """The result of a search, and what it turned out to cost."""

    weights: Floats | None
    """None if no model passed the test."""
    model_epsilon: float
    test_epsilon: float

    @property
    def ex_post_epsilon(self) -> float:
        return self.model_epsilon + self.test_epsilon


class NoiseReduction:
    """Accuracy-first regression: the noisiest model whose excess loss meets a target.

    A statistic v of sensitivity D gets Laplace noise at rising levels e_1 < ... < e_T. Each copy is
    made from the next, coordinate by coordinate, so that copies 1 to t together cost only e_t:

        v_T = v + Laplace(D / e_T)
        v_t = v_(t+1) with chance (e_t / e_(t+1))^2, or else v_(t+1) + Laplace(D / e_t)

    One AboveThreshold test picks the first copy whose model is good enough. The ex-post epsilon is
    that copy's level plus the test's.

    Parameters
    ----------
    problem
        The regression: `Logistic` or `Ridge`.
    target
        The most by which the model's training loss may exceed the least possible.
    risk
        The chance that a model passes the test although it misses the target.
    epsilon
        The most that the search may cost, which is what a budget is charged.

    Examples
    --------
    >>> from trueward.models.privacy.regression import Ridge
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> x = np.random.default_rng(1).uniform(-0.5, 0.5, (100_000, 2))
    >>> search = NoiseReduction(Ridge(100_000, 2, penalty=0.01), target=0.05, risk=0.1, epsilon=5)
    >>> found = search.release(x, x[:, 0], noise)
    >>> round(found.model_epsilon, 4), round(found.test_epsilon, 2)
    (0.0009, 1.1)

    References
    ----------
    Ligett, Neel, Roth, Waggoner and Wu (2017). Accuracy first: selecting a differential privacy
    level for accuracy constrained ERM. NeurIPS.
    """

    def __init__(self, problem: Problem, target: float, risk: float, epsilon: float) -> None:
        self.cost, self._problem, self._target = Cost(epsilon), problem, target
        self._test_epsilon = threshold_factor(LEVELS, risk) * problem.excess_sensitivity / target
        _require(self._test_epsilon + LOWEST_LEVEL, epsilon)
        self._levels = np.geomspace(LOWEST_LEVEL, epsilon - self._test_epsilon, LEVELS)

    def release(self, x: Floats, y: Floats, noise: Noise) -> Found:
        problem = self._problem
        statistic, excess = _fitted(problem, x, y)
        test = _of_excess(problem, self._test_epsilon)
        steps = noise.laplace(THRESHOLD_NOISE * test.scale, 1)
        threshold = test.shifted(np.array([self._target / 2]), steps)
        for level, copy in zip(self._levels, self.copies(statistic, noise), strict=True):
            weights = problem.weights(copy)
            steps = noise.laplace(QUERY_NOISE * test.scale, 1)
            if test.shifted(excess(weights), steps) <= threshold:
                return Found(weights, float(level), self._test_epsilon)
        return Found(None, float(self._levels[-1]), self._test_epsilon)

    def copies(self, statistic: Floats, noise: Noise) -> list[Floats]:
        added = Perturbation.calibrated(self._problem.sensitivity, Cost(LOWEST_LEVEL))
        scales = added.scale * LOWEST_LEVEL / self._levels
        return [added.shifted(statistic, s) for s in reducing(scales, len(statistic), noise)]


class Doubling:
    """The baseline for `NoiseReduction`: fresh noise at twice the epsilon, until a model passes.

    Every model and test is paid for, so stopping at round t costs e_1 (2^t - 1) + t e_test.

    Parameters
    ----------
    problem
        The regression: `Logistic` or `Ridge`.
    target
        The most by which the model's training loss may exceed the least possible.
    risk
        The chance that a model passes the test although it misses the target.
    epsilon
        The most that the search may cost, which is what a budget is charged.

    Examples
    --------
    >>> from trueward.models.privacy.regression import Ridge
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> x = np.random.default_rng(1).uniform(-0.5, 0.5, (100_000, 2))
    >>> search = Doubling(Ridge(100_000, 2, penalty=0.01), target=0.05, risk=0.1, epsilon=5)
    >>> round(search.release(x, x[:, 0], noise).ex_post_epsilon, 2)
    1.2

    References
    ----------
    Ligett, Neel, Roth, Waggoner and Wu (2017). Accuracy first: selecting a differential privacy
    level for accuracy constrained ERM. NeurIPS.
    """

    def __init__(self, problem: Problem, target: float, risk: float, epsilon: float) -> None:
        self._problem, self._target = problem, target

        def each_test(rounds: int) -> float:
            return problem.excess_sensitivity * 2 * math.log(rounds / risk) / target

        def total(rounds: int) -> float:
            return float(LOWEST_LEVEL * (2**rounds - 1) + rounds * each_test(rounds))

        _require(total(1), epsilon)
        self._rounds = max(rounds for rounds in range(1, 40) if total(rounds) <= epsilon)
        self._each_test, self.cost = each_test(self._rounds), Cost(total(self._rounds))

    def release(self, x: Floats, y: Floats, noise: Noise) -> Found:
        problem = self._problem
        statistic, excess = _fitted(problem, x, y)
        test = _of_excess(problem, self._each_test)
        for done in range(1, self._rounds + 1):
            level = Cost(LOWEST_LEVEL * 2 ** (done - 1))
            added = Perturbation.calibrated(problem.sensitivity, level)
            weights = problem.weights(added.add(statistic, noise))
            found = Found(weights, LOWEST_LEVEL * (2**done - 1), done * self._each_test)
            if test.add(excess(weights), noise) <= self._target / 2:
                return found
        return found._replace(weights=None)


def keep_chance(scale: float, finer_scale: float) -> float:
    """The chance that a coordinate keeps its finer noise, for Laplace noise on the integers."""
    return (math.sinh(0.5 / scale) / math.sinh(0.5 / finer_scale)) ** 2


def reducing(scales: Floats, size: int, noise: Noise) -> list[NDArray[np.int64]]:
    """Laplace noise at each of some falling scales, where each draw is a blurring of the next."""
    draws = [noise.laplace(scales[-1], size)]
    for scale, finer in zip(scales[-2::-1], scales[:0:-1], strict=True):
        # One coin for all coordinates would give the finer draw away.
        blurred = noise.uniform(size) >= keep_chance(scale, finer)
        draws.append(draws[-1] + blurred * noise.laplace(scale, size))
    return draws[::-1]


@lru_cache(maxsize=16)
def threshold_factor(queries: int, risk: float) -> float:
    """The test's epsilon, in sensitivities over the target.

    It is twice what the largest query's noise, less the threshold's, exceeds with chance `risk`.
    """
    offsets = np.linspace(-80, 80, 8001)
    chances = np.exp(-abs(offsets) / THRESHOLD_NOISE)
    chances /= chances.sum()

    def is_rare(margin: float) -> bool:
        tail = np.exp(-abs(margin + offsets) / QUERY_NOISE) / 2
        return bool(1 - chances @ np.where(margin + offsets < 0, tail, 1 - tail) ** queries <= risk)

    return 2 * least(is_rare)


def _fitted(problem: Problem, x: Floats, y: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    statistic, loss = problem.fit(x, y)
    best = loss(problem.weights(statistic))
    return statistic, lambda weights: np.array([loss(weights) - best])


def _of_excess(problem: Problem, epsilon: float) -> Perturbation:
    return Perturbation.calibrated(Sensitivity(1, problem.excess_sensitivity), Cost(epsilon))


def _require(needed: float, epsilon: float) -> None:
    if needed >= epsilon:
        raise Infeasible(
            f"too few rows for this target: testing it takes an epsilon above {needed:.3g}. That "
            "falls in proportion to the rows and the target, and with a higher penalty"
        )
