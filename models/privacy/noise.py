"""The Laplace and Gaussian mechanisms, on a grid so that floating point leaks nothing."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from trueward.models.privacy.costs import Cost, Floats

MAX_ROWS = 20_000_000
SLACK = 1.0001
"""On every sensitivity. It covers the rounding errors in summing up to `MAX_ROWS` rows."""

_STEPS_PER_SENSITIVITY = 2**24
_MOST_STEPS_OF_NOISE = 2**44  # So that every draw is exact as a float.
_SMOOTHING_STEPS = 4  # With these, a discrete Gaussian is a randomly rounded continuous one.
_BLOCK_ROWS = 4096


class Noise(Protocol):
    """A source of random draws."""

    def laplace(self, scale: float, size: int) -> NDArray[np.int64]:
        """Integers with chances in proportion to exp(-|z| / scale)."""

    def gaussian(self, scale: float, size: int) -> NDArray[np.int64]:
        """Integers with chances in proportion to exp(-z^2 / 2 scale^2)."""

    def uniform(self, size: int) -> Floats:
        """From 0 to 1."""


class Sensitivity(NamedTuple):
    """How far one person can move a statistic of so many numbers."""

    size: int
    l1: float
    l2: float = math.inf


@dataclass(frozen=True)
class Perturbation:
    """Noise for a statistic: Gaussian if the cost has that shape, and otherwise Laplace.

        release = step (round(value / step) + Z)

    The step is a public power of two, and Z is an integer from an exact sampler. So the release is
    a function of one exact sum of integers, and its last digits tell nothing more. The scale is
    l1 / epsilon for Laplace noise and l2 / mu for Gaussian, with a little added for the rounding.

    Parameters
    ----------
    step
        The grid's step.
    scale
        The noise's scale, in steps.
    is_gaussian
        Which of the two it is. `calibrated` works out all three.

    Examples
    --------
    >>> added = Perturbation.calibrated(Sensitivity(size=1, l1=1, l2=1), Cost.of_noise(1.0, 1e-5))
    >>> round(added.deviation, 2)
    3.73

    References
    ----------
    Mironov (2012). On significance of the least significant bits for differential privacy. CCS.

    Canonne, Kamath and Steinke (2020). The discrete Gaussian for differential privacy. NeurIPS.
    """

    step: float
    scale: float
    is_gaussian: bool

    @classmethod
    def calibrated(cls, sensitivity: Sensitivity, cost: Cost) -> "Perturbation":
        size, l1, l2 = sensitivity
        is_gaussian = cost.shape == "gaussian"
        norm, rounding = (min(l1, l2), math.sqrt(size)) if is_gaussian else (l1, size)
        rate = cost.mu if is_gaussian else cost.epsilon
        finest = max(norm / rounding / _STEPS_PER_SENSITIVITY, norm / rate / _MOST_STEPS_OF_NOISE)
        step = 2.0 ** math.ceil(math.log2(finest))
        scale = (SLACK * norm / step + rounding) / rate
        return cls(step, math.hypot(scale, _SMOOTHING_STEPS * is_gaussian), is_gaussian)

    @property
    def deviation(self) -> float:
        return self.step * self.scale * (1 if self.is_gaussian else math.sqrt(2))

    @property
    def error(self) -> float:
        """The size that 95% of draws stay within."""
        return self.step * self.scale * (1.96 if self.is_gaussian else math.log(20))

    def draw(self, size: int, noise: Noise) -> NDArray[np.int64]:
        return (noise.gaussian if self.is_gaussian else noise.laplace)(self.scale, size)

    def shifted(self, values: Floats, steps: NDArray[np.int64]) -> Floats:
        return np.asarray((np.rint(values / self.step) + steps) * self.step)

    def add(self, values: Floats, noise: Noise) -> Floats:
        return self.shifted(values, self.draw(len(values), noise))


def products(left: Floats, right: Floats) -> Floats:
    """`left.T @ right`, in blocks, which keeps its worst rounding error within `SLACK`."""
    blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(left) or 1, _BLOCK_ROWS))
    return np.asarray(sum(left[block].T @ right[block] for block in blocks))
