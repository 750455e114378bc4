"""How many rows a release needs, from public numbers alone."""

import math

from trueward.models.privacy.costs import Cost
from trueward.models.privacy.means import Mean
from trueward.models.privacy.search import least


def rows_for_mean(error_share: float, cost: Cost) -> int:
    """The rows that keep 95% of a mean's noise within this share of the bounds' width."""
    at_a_bound = math.sqrt(2) * Mean(cost.epsilon, cost.delta).perturbation.error
    return math.ceil(at_a_bound / error_share)


def covariance_squared_error(rows: float, dimensions: int, norm: float, mu: float) -> float:
    """The squared Frobenius error from sampling and noise, for standard normal rows."""
    return dimensions * (dimensions + 1) * (1 / rows + (norm**2 / (rows * mu)) ** 2)


def rows_for_covariance(error: float, dimensions: int, norm: float, cost: Cost) -> int:
    def is_enough(rows: float) -> bool:
        return covariance_squared_error(rows, dimensions, norm, cost.mu) <= error**2

    return math.ceil(least(is_enough))


def covariance_orders(error: float, dimensions: int, cost: Cost) -> dict[str, float]:
    """The rows that any method needs, up to unknown factors (Portella and Harvey, 2024)."""
    return {
        "sampling": (dimensions / error) ** 2,
        "privacy": dimensions**2 / (error * cost.epsilon),
        "delta": -math.log(cost.delta) / cost.epsilon,
    }
