"""The function M0, the backward-heat potential built on it, and the constant lambda.

From Harvey, Liaw and Portella, "Continuous Prediction with Experts' Advice" (2024).
"""

import math

import numpy as np

from trueward.models.compiled import helper, kernel

NO_WEIGHT = -1000.0
"""Stands for the logarithm of 0. It is finite, so experts who all have no weight share equally."""

_SERIES_BELOW = 40.0
_RATIOS = np.array([(2 * k - 1) / ((k + 1) * (2 * k + 1)) for k in range(1, 200)])


@helper
def one_minus_m0(x: float, shift: float) -> float:
    """(1 - M0(x)) exp(-shift), where M0(x) = 1F1(-1/2; 1/2; x). No terms cancel in this form."""
    if x < _SERIES_BELOW:
        term = total = x
        for k in range(len(_RATIOS)):
            term *= x * _RATIOS[k]
            total += term
            if term <= 1e-17 * total:
                break
        return total * math.exp(-shift) if shift else total
    term, total = 1.0, 0.0
    for k in range(1, 36):
        term *= (2 * k - 1) / (2 * x)
        total += term
    return math.exp(x - shift) * total + math.exp(-shift)


@helper
def log_heat_weight(regret: float, clock: float) -> float:
    """The logarithm of phi(t, x - 1) - phi(t, x + 1), for phi = sqrt(t) M0(max(x, 0)^2 / 2t)."""
    if regret <= -1:
        return NO_WEIGHT
    above, below = (regret + 1) ** 2 / (2 * clock), max(regret - 1, 0.0) ** 2 / (2 * clock)
    shift = above if above >= _SERIES_BELOW else 0.0
    weight = math.sqrt(clock) * (one_minus_m0(above, shift) - one_minus_m0(below, shift))
    return math.log(weight) + shift if weight > 0 else NO_WEIGHT


@kernel
def potential(clock: float, regret: float) -> float:
    """phi(t, x), which rises with the clock and falls with the regret."""
    if clock <= 0:
        return 0.0
    return math.sqrt(clock) * (1 - one_minus_m0(max(regret, 0.0) ** 2 / (2 * clock), 0.0))


@kernel
def ticks_needed(rounds: float, regret: float, floor: float) -> float:
    """The whole ticks that a clock needs beyond `rounds`, for the potential to reach a floor."""
    half_square = max(regret, 0.0) ** 2 / 2
    ticks = max(0.0, np.ceil(half_square / _SERIES_BELOW - rounds))
    short = floor - potential(rounds + ticks, regret)
    while short > 1e-9 * (1 + abs(floor)):  # Newton's method, from below.
        clock = max(rounds + ticks, 1.0)
        ticks += np.ceil(short * 2 * math.sqrt(clock) * math.exp(-half_square / clock))
        short = floor - potential(rounds + ticks, regret)
    return float(ticks)


@kernel
def m0(x: float) -> float:
    return 1 - one_minus_m0(x, 0.0)


@kernel
def lambda_of(a: float) -> float:
    """The positive root L of M0(L^2 / 2) = -a, which is about sqrt(2 ln a) for large a.

    M0(x) is the confluent hypergeometric function 1F1(-1/2; 1/2; x), and `a` is 0 or more.

    Examples:
        >>> round(lambda_of(0.0), 4), round(lambda_of(999.0), 4)
        (1.3069, 4.3964)
    """
    low, high = 1.0, 30.0
    for _ in range(56):
        middle = (low + high) / 2
        if one_minus_m0(middle * middle / 2, 0.0) < 1 + a:
            low = middle
        else:
            high = middle
    return high
