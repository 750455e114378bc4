"""The privacy accountant: what several releases cost together.

No library serves. OpenDP 0.16 composes only by sums and concentrated privacy, which charge 12% more
for 100 Laplace releases at 0.1. Google's dp-accounting 0.7 cannot be installed beside Pydantic, and
0.6 holds attrs at a version of 2023; it is the benchmark's cross-check instead.
"""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trueward.models.privacy.costs import Cost, Floats, gaussian_delta
from trueward.models.privacy.search import least

_POINTS_PER_RELEASE = 128
_FEWEST_POINTS, _MOST_POINTS = 2**14, 2**21
_NEGLIGIBLE_MASS = 1e-19
_FFT_ERROR = 1e-12
_CURVE_EPSILONS = 150
_LARGEST_USEFUL_EPSILON = 30.0


class _Losses(NamedTuple):
    first: int
    masses: Floats


def exact_sum(numbers: Sequence[float]) -> Fraction:
    """The sum of the decimals that were typed, so that ten releases at 0.1 fit a budget of 1."""
    return sum((Fraction(repr(x)) * times for x, times in Counter(numbers).items()), Fraction())


class Composition:
    """The joint guarantee of several releases, from their privacy loss distributions.

    A release's privacy loss L is the log-likelihood ratio of its output on two neighbouring data
    sets. Losses add, so their distributions convolve, and

        delta(epsilon) = E max(0, 1 - exp(epsilon - L))

    Gaussian releases compose exactly, as mu = sqrt(sum mu_i^2). The others are convolved on a grid,
    where a loss between two points is split between them in a way that can only overstate it.

    Parameters
    ----------
    costs
        The cost of each release.

    Examples
    --------
    A hundred releases at 0.1 cost much less than their sum, once a small delta is allowed.

    >>> spent = Composition([Cost(0.1, shape="laplace")] * 100)
    >>> spent.epsilon(delta=0), round(spent.epsilon(delta=1e-5), 2)
    (10.0, 4.22)

    References
    ----------
    Dong, Roth and Su (2022). Gaussian differential privacy. Journal of the Royal Statistical
    Society B, 84(1).

    Doroshenko, Ghazi, Kamath, Kumar and Manurangsi (2022). Connect the dots: tighter discrete
    approximations of privacy loss distributions. PETS.
    """

    def __init__(self, costs: Sequence[Cost]) -> None:
        self._costs = costs
        self._others = [cost for cost in costs if cost.shape != "gaussian"]
        self._mu = math.hypot(*(cost.mu for cost in costs if cost.shape == "gaussian"))
        self._failure = -math.expm1(sum(math.log1p(-cost.delta) for cost in self._others))
        self._failure += _FFT_ERROR * (len(self._others) > 1)

    def epsilon(self, delta: float) -> float:
        """The least epsilon that is guaranteed at this delta. It may be infinite."""
        added = math.inf
        if exact_sum([cost.delta for cost in self._costs]) <= exact_sum([delta]):
            added = float(exact_sum([cost.epsilon for cost in self._costs]))
        if delta <= self._failure or not added:
            return added
        return min(added, least(lambda epsilon: self.delta(epsilon) <= delta))

    def delta(self, epsilon: float) -> float:
        """The least delta that is guaranteed at this epsilon."""
        losses, masses = self._distribution
        if self._mu:
            deltas = gaussian_delta(epsilon - losses, self._mu)
        else:
            deltas = -np.expm1(np.minimum(epsilon - losses, 0))
        return self._failure + (1 - self._failure) * float(masses @ deltas)

    def miss_rates(self, false_alarm_rates: Floats) -> Floats:
        """The trade-off function: how often any test for one person must miss, at least."""
        top = self._distribution[0][-1] + self._mu * (self._mu / 2 + 5)
        epsilons = np.linspace(0, min(top, _LARGEST_USEFUL_EPSILON), _CURVE_EPSILONS)
        rest = 1 - np.array([self.delta(epsilon) for epsilon in epsilons])
        odds, rates = np.exp(epsilons), false_alarm_rates[:, None]
        return np.asarray(np.maximum(rest - odds * rates, (rest - rates) / odds).max(1).clip(0))

    def central_limit_epsilon(self, delta: float) -> float:
        """Epsilon as if every release were Gaussian. It is an estimate, never a guarantee."""
        mu = math.hypot(self._mu, *(cost.epsilon for cost in self._others))
        return mu and least(lambda epsilon: bool(gaussian_delta(epsilon, mu) <= delta))

    @cached_property
    def _distribution(self) -> tuple[Floats, Floats]:
        if not self._others:
            return np.zeros(1), np.ones(1)
        points = min(max(_POINTS_PER_RELEASE * len(self._others), _FEWEST_POINTS), _MOST_POINTS)
        step = 2 * sum(cost.epsilon for cost in self._others) / points
        parts = [_repeated(_on_grid(c, step), times) for c, times in Counter(self._others).items()]
        while len(parts) > 1:  # In pairs, so that few convolutions are long.
            odd = parts[len(parts) // 2 * 2 :]
            parts = [*map(_convolved, parts[::2], parts[1::2]), *odd]
        [(first, masses)] = parts
        kept = np.flatnonzero(masses > _NEGLIGIBLE_MASS)
        return (first + kept) * step, masses[kept]


def _on_grid(cost: Cost, step: float) -> _Losses:
    epsilon, reach = cost.epsilon, math.ceil(cost.epsilon / step) + 1
    losses, odds = np.array([-epsilon, epsilon]), math.exp(-epsilon)
    masses = np.array([odds, 1.0]) / (2 if cost.shape == "laplace" else 1 + odds)
    if cost.shape == "laplace":  # Between its ends, a cell acts as a mass at its middle.
        edges = (np.arange(-reach, reach + 1) * step).clip(-epsilon, epsilon)
        losses = np.append(losses, (edges[1:] + edges[:-1]) / 2)
        masses = np.append(masses, np.diff(np.exp((edges - epsilon) / 2)) / 2)
    below = np.floor(losses / step)
    above = masses * (np.expm1(below * step - losses) / math.expm1(-step)).clip(0, 1)
    places, size = below.astype(int) + reach, 2 * reach + 1
    split = np.bincount(places, masses - above, size) + np.bincount(places + 1, above, size)
    return _Losses(-reach, split)


def _repeated(losses: _Losses, times: int) -> _Losses:
    if times == 1:
        return losses
    half = _repeated(losses, times // 2)
    doubled = _convolved(half, half)
    return _convolved(doubled, losses) if times % 2 else doubled


def _convolved(a: _Losses, b: _Losses) -> _Losses:
    size = len(a.masses) + len(b.masses) - 1
    padded = 1 << size.bit_length()
    product = np.fft.rfft(a.masses, padded) * np.fft.rfft(b.masses, padded)
    return _Losses(a.first + b.first, np.fft.irfft(product, padded)[:size].clip(0))
