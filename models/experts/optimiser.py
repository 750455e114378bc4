"""Online convex optimisation with no learning rate: a learned length times a learned direction.

Kernels call `length` and `descend` on arrays of their own. Python uses `Optimiser`.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from trueward.models.compiled import helper, kernel
from trueward.models.experts.weighting import Floats

STATE_SIZE = 4
"""The state is this many numbers, all 0 at the start, beside a direction that also starts at 0."""

_VARIANCE, _REWARD, _LARGEST, _SQUARES = range(STATE_SIZE)
_LARGEST_EXPONENT = 50.0  # A loss with no minimum would otherwise overflow the length.


@helper
def _signed_length(state: Floats) -> float:
    largest = state[_LARGEST]
    if largest == 0:
        return 0.0
    spread = math.sqrt(state[_VARIANCE] + 2 * largest * state[_REWARD] + 16 * largest**2)
    a = min(state[_REWARD] / (2 * spread), math.sqrt(_LARGEST_EXPONENT))
    term = integral = a  # Of exp(x^2), from 0 to a.
    for k in range(1, 200):
        term *= a * a / k
        integral += term / (2 * k + 1)
        if abs(term) <= 1e-17 * abs(integral):
            break
    return float(integral - math.exp(a * a) * largest / spread)


@helper
def length(state: Floats) -> float:
    """The point to play is this times the direction, times a scale of the caller's choice."""
    return max(0.0, _signed_length(state))


@helper
def descend(state: Floats, direction: Floats, gradient: Floats) -> None:
    """Learn from the finite gradient at the point last played."""
    squared, along = 0.0, 0.0
    for i in range(len(direction)):
        squared += gradient[i] ** 2
        along += gradient[i] * direction[i]
    norm = math.sqrt(squared)
    clip = state[_LARGEST] / norm if norm > state[_LARGEST] else 1.0
    if along > 0 and _signed_length(state) < 0:
        along = 0.0
    state[_LARGEST] = max(state[_LARGEST], norm)
    state[_VARIANCE] += (clip * along) ** 2
    state[_REWARD] -= clip * along
    state[_SQUARES] += clip * clip * squared
    if state[_SQUARES] > 0:
        step, squared = clip * math.sqrt(2 / state[_SQUARES]), 0.0
        for i in range(len(direction)):
            direction[i] -= step * gradient[i]
            squared += direction[i] ** 2
        shrink = 1 / max(1.0, math.sqrt(squared))
        for i in range(len(direction)):
            direction[i] *= shrink


@kernel
def _step(state: Floats, direction: Floats, gradient: Floats) -> float:
    descend(state, direction, gradient)
    return length(state)


class Optimiser:
    """A parameter-free minimiser of a sum of convex losses, which has no learning rate.

    Use `point`, then pass the loss's gradient there to `step`. The point is a length m times a
    direction z, which follows projected gradient descent in the unit ball. Let l be a gradient's
    component along z, s the sum of -l, v the sum of l^2, and h the largest gradient's norm:

        Q = v + 2 h s + 16 h^2,   a = s / (2 sqrt(Q))
        m = scale max(0, erfi(a) - exp(a^2) h / sqrt(Q))

    Here erfi(a) is the integral of exp(x^2) from 0 to a. One length serves all dimensions, so
    standardise features first.

    Args:
        dimensions: How many numbers a point has.
        scale: A guess at the size of the answer. A poor guess costs little.
        largest_gradient: A bound on the gradient's norm, if one is known.

    Attributes:
        point: The point to use next. It starts at 0.

    Examples:
        Minimise the distance to 3, from its slope alone:

        >>> optimiser, points = Optimiser(1), []
        >>> for _ in range(2000):
        ...     optimiser.step(np.sign(optimiser.point - 3))
        ...     points.append(optimiser.point[0])
        >>> round(float(np.mean(points[1000:])))
        3

    References:
        Zhang, Yang, Cutkosky and Paschalidis, "Improving Adaptive Online Learning Using Refined
        Discretization", 2024.
    """

    def __init__(self, dimensions: int, scale: float = 1.0, largest_gradient: float = 0.0) -> None:
        self.point = np.zeros(dimensions)
        self._scale = scale
        self._direction = np.zeros(dimensions)
        self._state = np.zeros(STATE_SIZE)
        self._state[_LARGEST] = largest_gradient

    def step(self, gradient: ArrayLike) -> None:
        """Learn from the gradient at `point`, and move it."""
        gradient = np.ascontiguousarray(gradient, np.float64)
        if gradient.shape != self.point.shape or not np.abs(gradient).max() < 1e150:
            raise ValueError(f"the gradient must be {len(self.point)} finite numbers")
        self.point = self._scale * _step(self._state, self._direction, gradient) * self._direction

    def regret_bound(self, distance: float) -> float:
        """The most regret to any point this far from 0, if `largest_gradient` was respected."""
        largest, squares = self._state[_LARGEST], self._state[_SQUARES]
        c = 1 + math.sqrt(math.log1p(2 * distance / self._scale))
        per_unit = 8 * largest * c**2 + 2 * c * math.sqrt(squares + 16 * largest**2)
        at_zero = self._scale * math.sqrt(squares + 16 * largest**2 + 2 * largest * per_unit)
        return float(at_zero + distance * (per_unit + 2 * math.sqrt(2 * squares)))
