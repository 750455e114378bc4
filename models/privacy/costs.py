"""What one release costs, and the trade-off function that stands for it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trueward.models.privacy.search import least

Floats = NDArray[Any]


class Infeasible(ValueError):
    """A release cannot be made, for a reason that follows from public numbers alone."""


@dataclass(frozen=True)
class Cost:
    """An (epsilon, delta) guarantee. Laplace and Gaussian noise each promise more than that."""

    epsilon: float
    delta: float = 0.0
    shape: Literal["any", "laplace", "gaussian"] = "any"

    @classmethod
    def of_noise(cls, epsilon: float, delta: float) -> "Cost":
        return cls(epsilon, delta, "gaussian" if delta else "laplace")

    @property
    def mu(self) -> float:
        """The sensitivity over the deviation of the least Gaussian noise with this guarantee."""
        return _gaussian_mu(self.epsilon, self.delta)


def gaussian_delta(epsilon: Floats | float, mu: float) -> Floats:
    """The Gaussian mechanism's delta at an epsilon, where mu is sensitivity over deviation.

        delta = Phi(-epsilon / mu + mu / 2) - exp(epsilon) Phi(-epsilon / mu - mu / 2)

    >>> round(float(gaussian_delta(1.0, mu=1.0)), 4)
    0.1269
    """
    from scipy.special import log_ndtr, ndtr  # Slow to load, and most releases do without.

    shift = -np.divide(epsilon, mu)
    return np.asarray(ndtr(shift + mu / 2) - np.exp(epsilon + log_ndtr(shift - mu / 2)))


@lru_cache(maxsize=4096)
def _gaussian_mu(epsilon: float, delta: float) -> float:
    return 1 / least(lambda deviation: bool(gaussian_delta(epsilon, 1 / deviation) <= delta))
