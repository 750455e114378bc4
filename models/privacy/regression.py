"""Penalised regressions, each as a statistic to add noise to and a way from that to weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from trueward.models.privacy.costs import Floats
from trueward.models.privacy.covariance import without_negative_eigenvalues
from trueward.models.privacy.noise import Sensitivity, products

_MOST_NEWTON_STEPS = 1000


class Fit(NamedTuple):
    statistic: Floats
    loss: Callable[[Floats], float]


class Problem(Protocol):
    """A regression that can be fitted from a noisy statistic."""

    @property
    def sensitivity(self) -> Sensitivity:
        """The sensitivity of the statistic."""

    @property
    def excess_sensitivity(self) -> float:
        """The sensitivity of any weights' loss less the least loss."""

    def fit(self, x: Floats, y: Floats) -> Fit: ...

    def weights(self, statistic: Floats) -> Floats: ...


@dataclass(frozen=True)
class _Shape:
    rows: int
    dimensions: int
    penalty: float


class Logistic(_Shape):
    """Logistic regression, whose statistic is the minimiser itself (output perturbation).

    The loss is mean ln(1 + exp(-y w'x)) + penalty w'w / 2. Rows have L2 norm 1 at most. Labels are
    1 or -1, or 0 to leave a row out.
    """

    @property
    def radius(self) -> float:
        return math.sqrt(2 * math.log(2) / self.penalty)

    @property
    def tolerance(self) -> float:
        """The most that the summed gradient can be at a solution, rounding errors included."""
        return 1e-7 + 1e-11 * self.rows

    @property
    def sensitivity(self) -> Sensitivity:
        l2 = 2 * (1 + self.tolerance) / (self.rows * self.penalty)
        return Sensitivity(self.dimensions, math.sqrt(self.dimensions) * l2)

    @property
    def excess_sensitivity(self) -> float:
        return 2 * self.radius / self.rows

    def fit(self, x: Floats, y: Floats) -> Fit:
        def loss(w: Floats) -> float:
            return float(np.logaddexp(0, -y * (x @ w)).mean() + self.penalty / 2 * w @ w)

        return Fit(self.solve(x, y, np.zeros(self.dimensions)), loss)

    def weights(self, statistic: Floats) -> Floats:
        return _within(statistic, self.radius)

    def solve(self, x: Floats, y: Floats, tilt: Floats) -> Floats:
        """Newton's method on the summed loss plus `tilt @ w`, damped by the gradient's norm."""
        ridge = self.rows * self.penalty

        def slope(w: Floats) -> tuple[Floats, Floats]:
            misses = (1 - np.tanh(y * (x @ w) / 2)) / 2
            return ridge * w + tilt - products(x, y * misses), y * y * misses * (1 - misses)

        w, near = np.zeros(self.dimensions), self.tolerance / 2 + 1e-13 * np.linalg.norm(tilt)
        gradient, curvature = slope(w)
        for _ in range(_MOST_NEWTON_STEPS):
            if (size := np.linalg.norm(gradient)) <= near:
                return w
            step = np.linalg.solve((x.T * curvature) @ x + ridge * np.eye(len(w)), gradient)
            while np.linalg.norm((found := slope(w - step))[0]) > size:
                step /= 2
            w, (gradient, curvature) = w - step, found
        raise ArithmeticError("a strongly convex loss was not minimised")


class Ridge(_Shape):
    """Ridge regression, whose statistic is X'X and X'y (covariance perturbation).

    The loss is mean (y - w'x)^2 / 2 + penalty w'w / 2. Rows have L1 norm 1 at most, and labels are
    from -1 to 1.
    """

    @property
    def radius(self) -> float:
        return 1 / math.sqrt(self.penalty)

    @property
    def sensitivity(self) -> Sensitivity:
        return Sensitivity(self.dimensions * (self.dimensions + 1), 4)

    @property
    def excess_sensitivity(self) -> float:
        return (self.radius + 1) ** 2 / self.rows

    def fit(self, x: Floats, y: Floats) -> Fit:
        square, cross = products(x, x), products(x, y)

        def loss(w: Floats) -> float:
            """The loss, less a constant."""
            return float((w @ square / 2 - cross) @ w / self.rows + self.penalty / 2 * w @ w)

        return Fit(np.append(square, cross), loss)

    def weights(self, statistic: Floats) -> Floats:
        table = statistic.reshape(-1, self.dimensions) / self.rows
        square = without_negative_eigenvalues(table[:-1]) + self.penalty * np.eye(self.dimensions)
        return _within(np.linalg.solve(square, table[-1]), self.radius)


def _within(weights: Floats, radius: float) -> Floats:
    return weights / max(float(np.linalg.norm(weights)) / radius, 1)
