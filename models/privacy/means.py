"""Private means of shares, which run from 0 to 1."""

import math
from typing import NamedTuple

import numpy as np

from trueward.models.privacy.costs import Cost, Floats, Infeasible
from trueward.models.privacy.noise import Noise, Perturbation, Sensitivity


class Estimate(NamedTuple):
    value: float
    error: float
    """The true mean is within this, at least 95% of the time."""
    deviation: float
    present: float


def _centred_sum_and_half_count(shares: Floats) -> Floats:
    """The statistic that gets the noise.

    A value that changes moves the sum by 1 at most. One that comes or goes moves it by a half,
    which leaves the other half for the count. So a noisy count costs nothing more.
    """
    present = shares[~np.isnan(shares)]
    return np.array([(present - 0.5).sum(), len(present) / 2])


def _ratio(total: float, count: float, error: float, deviation: float) -> Estimate:
    """The mean, from a noisy centred sum and a noisy count."""
    offset = min(max(total / count, -0.5), 0.5)
    spread = math.hypot(1, 2 * offset) / count
    return Estimate(0.5 + offset, min(error * spread, 1), deviation * spread, count)


class Mean:
    """The mean of the values that are present, as a noisy sum over a noisy count.

        mean = 1/2 + (sum (x - 1/2) + Z_1) / (count + 2 Z_2)

    The pair has sensitivity 1, so each Z is Laplace(1 / epsilon), or Gaussian if there is a delta.

    Parameters
    ----------
    epsilon, delta
        The guarantee.

    Examples
    --------
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> estimate = Mean(epsilon=1.0).release(np.full(1000, 0.3), noise)
    >>> round(estimate.value, 2), round(estimate.error, 3)
    (0.3, 0.003)

    References
    ----------
    Dwork, McSherry, Nissim and Smith (2006). Calibrating noise to sensitivity in private data
    analysis. TCC.
    """

    def __init__(self, epsilon: float, delta: float = 0.0) -> None:
        self.cost = Cost.of_noise(epsilon, delta)
        self.perturbation = Perturbation.calibrated(Sensitivity(2, 1, 1), self.cost)

    def release(self, shares: Floats, noise: Noise, public_rows: int | None = None) -> Estimate:
        added = self.perturbation
        total, half = added.add(_centred_sum_and_half_count(shares), noise).tolist()
        count = max(min(2 * half, public_rows or math.inf), 1)
        return _ratio(total, count, added.error, added.deviation)


def noise_limit(epsilon: float, delta: float) -> float:
    """Where Laplace noise may be cut off, for a sensitivity of 1 (Geng and others, 2020)."""
    return float(np.logaddexp(0, epsilon + math.log(-math.expm1(-epsilon) / (2 * delta)))) / epsilon


class BoundedMean:
    """A mean with truncated Laplace noise, which needs no clipping and so has no bias.

    For a sensitivity of 1, the noise has density in proportion to exp(-epsilon |z|) on [-A, A]:

        A = ln(1 + (exp(epsilon) - 1) / (2 delta)) / epsilon

    It is unbiased if no value is missing. The sum and the count are cut off separately. The chance
    to pass a limit is convex in the shift, so a shift that is split between the two stays within
    delta.

    Parameters
    ----------
    rows
        The public number of rows. Too few for the margin raise `Infeasible`.
    margin
        How far below the lower bound the release may fall, as a share of the bounds' width.
    epsilon, delta
        The guarantee. Delta must be above zero.

    Examples
    --------
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> mean = BoundedMean(rows=1000, margin=0.1, epsilon=1.0, delta=1e-6)
    >>> round(mean.release(np.full(1000, 0.3), noise).value, 2)
    0.3

    References
    ----------
    Geng, Ding, Guo and Kumar (2020). Tight analysis of privacy and utility tradeoff in approximate
    differential privacy. AISTATS.
    """

    def __init__(self, rows: int, margin: float, epsilon: float, delta: float) -> None:
        self.cost, self._rows = Cost(epsilon, delta), rows
        self._added = added = Perturbation.calibrated(Sensitivity(2, 1), Cost(epsilon))
        self.limit_steps = math.ceil(noise_limit(epsilon, delta) * epsilon * added.scale) + 1
        needed = math.ceil((self.limit_steps + 1) * added.step / margin)
        if rows < needed:
            raise Infeasible(
                f"the noise could make this mean negative; it needs {needed:,} rows, a larger "
                "epsilon or delta, or a higher lower bound"
            )

    def release(self, shares: Floats, noise: Noise) -> Estimate:
        added, rows = self._added, self._rows
        while abs(steps := added.draw(2, noise)).max() > self.limit_steps:
            pass
        total, half = added.shifted(_centred_sum_and_half_count(shares), steps).tolist()
        cut, unit = self.limit_steps / added.scale, added.step * added.scale
        deviation = unit * math.sqrt(2 - (cut**2 + 2 * cut) * math.exp(-cut) / -math.expm1(-cut))
        error = unit * -math.log1p(0.95 * math.expm1(-cut))
        if 2 * half < rows - 2 * (self.limit_steps + 1) * added.step:  # More than noise can do.
            return _ratio(total, max(2 * half, 1), error, deviation)
        counted = _ratio(total, min(max(2 * half, 1), rows), error, deviation)
        value = 0.5 + total / rows
        pull = abs(min(max(value, 0), 1) - counted.value)
        return Estimate(value, counted.error + pull, deviation / rows, rows)
