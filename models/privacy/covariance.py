"""Private covariance matrices that are positive semidefinite, of rows with norm 1 at most.

A row with a missing cell is left out. Leaving one out moves the sums less than changing one can,
and the slack pays for a noisy count of the rest.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trueward.models.privacy.costs import Cost, Floats
from trueward.models.privacy.noise import Noise, Perturbation, Sensitivity, products

# Beside the second moment, half the sum raises the squared sensitivity from 2 to 2.53.
_WEIGHT_OF_SUM = 0.5
_SIGNIFICANT_DEVIATIONS = 7


class Estimate(NamedTuple):
    value: Floats
    deviation: float
    """The standard deviation of the noise on the diagonal."""
    doubt: Floats
    """How far each cell may be off because the number of complete rows is not known exactly."""
    present: float
    """The share of rows, or of pairs, that is taken to be complete."""


def _estimate(
    matrix: Callable[[float], Floats], noise: float, rows: int, count: float, count_noise: float
) -> Estimate:
    """Divides by all `rows`, which adds no noise, unless the noisy `count` shows some missing."""
    count = min(max(count, 1), rows)
    used = count if count < rows - _SIGNIFICANT_DEVIATIONS * count_noise else rows
    value = matrix(used)
    doubt = (matrix(max(count - count_noise, 1)) - value).clip(-1, 1)
    return Estimate(value, noise / used, doubt, used / rows)


def _complete(rows: Floats) -> Floats:
    return np.asarray(rows[~np.isnan(rows).any(axis=1)])


def without_negative_eigenvalues(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    root = vectors * np.sqrt(values.clip(0))
    return np.asarray(root @ root.T)


class ClippedCovariance:
    """A covariance with symmetric noise, whose negative eigenvalues are then set to zero.

    It releases the projection of X'X / n + W onto the positive semidefinite matrices, less the
    noisy mean's square unless `centred`. X'X has Frobenius sensitivity sqrt(2). Projecting never
    raises the error, but biases small eigenvalues upwards.

    Parameters
    ----------
    rows, dimensions
        The public shape of the data.
    cost
        The guarantee, whose shape chooses Gaussian or Laplace noise.
    centred
        Whether the rows' mean is known to be zero.

    Examples
    --------
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> rows = np.random.default_rng(1).uniform(-0.6, 0.6, (50_000, 2))  # Variance 0.12.
    >>> mechanism = ClippedCovariance(50_000, 2, Cost.of_noise(1.0, 1e-6), centred=True)
    >>> mechanism.release(rows, noise).value.diagonal().round(2).tolist()
    [0.12, 0.12]

    References
    ----------
    Dwork, Talwar, Thakurta and Zhang (2014). Analyze Gauss: optimal bounds for privacy-preserving
    principal component analysis. STOC.
    """

    def __init__(self, rows: int, dimensions: int, cost: Cost, *, centred: bool) -> None:
        self.cost, self._rows, self._centred = cost, rows, centred
        self._cells = dimensions * (dimensions + 1) // 2
        weight = 0 if centred else _WEIGHT_OF_SUM
        size, l2 = self._cells + dimensions, math.sqrt(2 + 2 * weight**2 + weight**4 / 2)
        l1, left_out = math.sqrt(size) * l2, math.hypot(1, weight)
        self._weight_of_count = (
            math.sqrt(l2**2 - left_out**2)
            if cost.shape == "gaussian"
            else l1 - math.sqrt(size) * left_out
        )
        self._added = Perturbation.calibrated(Sensitivity(size + 1, l1, l2), cost)
        self.deviation = self._added.deviation / rows

    def sums(self, rows: Floats) -> Floats:
        """The statistic that gets the noise: a count, the second moment, and the sum."""
        rows = _complete(rows)
        parts = [np.array([self._weight_of_count * len(rows)]), _flattened(products(rows, rows))]
        if not self._centred:
            parts.append(_WEIGHT_OF_SUM * products(rows, np.ones(len(rows))))
        return np.concatenate(parts)

    def release(self, rows: Floats, noise: Noise) -> Estimate:
        noisy = self._added.add(self.sums(rows), noise)
        [count], squares, total = np.split(noisy, [1, 1 + self._cells])

        def matrix(size: float) -> Floats:
            mean = total / size / _WEIGHT_OF_SUM
            correction = 0 if self._centred else np.outer(mean, mean)
            return without_negative_eigenvalues(_unflattened(squares) / size - correction)

        deviation, weight = self._added.deviation, self._weight_of_count
        return _estimate(matrix, deviation, self._rows, count / weight, deviation / weight)


class UnbiasedCovariance:
    """A covariance with Gaussian noise of bounded spectral norm, which keeps it unbiased.

    It releases X'X / n + W, where W of deviation sigma is drawn again until its norm is within

        radius = sigma (sqrt(2 d) + sqrt(2 ln(2 / beta))),   beta = delta / (2 exp(epsilon))

    So the release is positive semidefinite if the true least eigenvalue is `radius` or more. Rows
    that are not `centred` are paired at random, since their differences have a known mean.

    Parameters
    ----------
    rows, dimensions
        The public shape of the data.
    cost
        The guarantee. Its delta must be above zero.
    centred
        Whether the rows' mean is known to be zero.

    Examples
    --------
    >>> from trueward.models.privacy.simulation import SimulatedNoise
    >>> noise = SimulatedNoise(np.random.default_rng(0))
    >>> rows = np.random.default_rng(1).uniform(-0.6, 0.6, (50_000, 2))  # Variance 0.12.
    >>> mechanism = UnbiasedCovariance(50_000, 2, Cost.of_noise(1.0, 1e-6), centred=True)
    >>> mechanism.release(rows, noise).value.diagonal().round(2).tolist()
    [0.12, 0.12]

    References
    ----------
    The idea is Portella's (2023, unpublished). The constants are derived for Trueward.
    """

    def __init__(self, rows: int, dimensions: int, cost: Cost, *, centred: bool) -> None:
        self.cost, self._centred = Cost(cost.epsilon, cost.delta), centred
        self._terms, self._factor = (rows, 1) if centred else (rows // 2, 2)
        log_redraw = math.log(cost.delta / 2) - cost.epsilon
        inner = Cost(cost.epsilon, cost.delta * (0.5 - math.exp(log_redraw)), "gaussian")
        self._cells = dimensions * (dimensions + 1) // 2
        sensitivity = Sensitivity(self._cells + 1, math.inf, math.sqrt(2))
        self._added = Perturbation.calibrated(sensitivity, inner)
        self._deviations = math.sqrt(2 * dimensions) + math.sqrt(2 * (math.log(2) - log_redraw))
        self.deviation = self._added.deviation * self._factor / self._terms
        self.radius = self._deviations * self.deviation

    def release(self, rows: Floats, noise: Noise) -> Estimate:
        if not self._centred:
            pairs = np.argsort(noise.uniform(len(rows)))[: len(rows) // 2 * 2]
            rows = (rows[pairs[::2]] - rows[pairs[1::2]]) / 2
        added, rows = self._added, _complete(rows)
        while True:
            steps = added.draw(self._cells, noise)
            if np.linalg.norm(_unflattened(steps), 2) <= self._deviations * added.scale:
                break
        squares = self._factor * _unflattened(
            added.shifted(_flattened(products(rows, rows)), steps)
        )
        [count] = added.add(np.array([len(rows)]), noise)
        deviation = self._factor * added.deviation
        return _estimate(
            lambda size: squares / size, deviation, self._terms, count, added.deviation
        )


def _flattened(matrix: Floats) -> Floats:
    """The upper triangle, as a vector that is as long as the matrix's Frobenius norm."""
    i, j = np.triu_indices(len(matrix))
    return np.asarray(matrix[i, j] * np.where(i == j, 1, math.sqrt(2)))


def _unflattened(values: Floats) -> Floats:
    dimensions = math.isqrt(2 * len(values))
    i, j = np.triu_indices(dimensions)
    matrix = np.empty((dimensions, dimensions))
    matrix[i, j] = matrix[j, i] = values / np.where(i == j, 1, math.sqrt(2))
    return matrix
