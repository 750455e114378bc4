"""For simulations only. Nothing here is safe for a real release, and no release uses it."""

import math

import numpy as np
from numpy.typing import NDArray

from trueward.models.privacy.costs import Floats


class SimulatedNoise:
    """Seeded noise from NumPy. It is quick and repeatable, and so of no use for privacy."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def laplace(self, scale: float, size: int) -> NDArray[np.int64]:
        up, down = self._random.exponential(scale, (2, size)).astype(np.int64)
        return np.asarray(up - down)

    def gaussian(self, scale: float, size: int) -> NDArray[np.int64]:
        return np.rint(self._random.normal(0, scale, size)).astype(np.int64)

    def uniform(self, size: int) -> Floats:
        return self._random.random(size)


class Factorisation:
    """Running sums by the square-root factorisation, which has less noise than a tree.

        release_t = sum_t + sum over j <= t of f_(t-j) Z_j,   f_0 = 1,   f_k = f_(k-1) (2k - 1) / 2k

    The Z are Gaussian. It mixes them in floating point, whose last digits can give the data away.

    Parameters
    ----------
    horizon
        The number of steps.
    sensitivity
        The L2 sensitivity of one step.
    mu
        The guarantee, as Gaussian differential privacy.

    Examples
    --------
    >>> Factorisation(horizon=4, sensitivity=1, mu=1).coefficients.tolist()
    [1.0, 0.5, 0.375, 0.3125]

    References
    ----------
    Fichtenberger, Henzinger and Upadhyay (2023). Constant matters: fine-grained error bound on
    differentially private continual observation. ICML.
    """

    def __init__(self, horizon: int, sensitivity: float, mu: float) -> None:
        k = np.arange(1, horizon)
        self.coefficients = np.cumprod(np.append(1.0, (2 * k - 1) / (2 * k)))
        squares = np.cumsum(self.coefficients**2)
        self._scale = sensitivity * math.sqrt(squares[-1]) / mu
        self.deviations = self._scale * np.sqrt(squares)

    def running_sums(self, values: Floats, random: np.random.Generator) -> Floats:
        """`values` has a row for each step up to the horizon."""
        size, draws = 2 * len(values), random.normal(0, self._scale, values.shape)
        mixed = np.fft.rfft(draws, size, 0) * np.fft.rfft(self.coefficients, size)[:, None]
        return np.asarray(values.cumsum(0) + np.fft.irfft(mixed, size, 0)[: len(values)])
