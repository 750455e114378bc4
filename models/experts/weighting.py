"""Weights from regrets, for losses from 0 to 1.

An expert's regret is our loss less theirs, summed over the rounds in which they were awake.
Their clock counts those rounds, the coming one included.
"""

import math
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.expert_algorithms import Algorithm
from trueward.models.experts.pairs import anytime_share, cover_share
from trueward.models.experts.potential import NO_WEIGHT, log_heat_weight

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]
ALGORITHMS: tuple[Algorithm, ...] = get_args(Algorithm)
HEAT, INDEPENDENT, MULTIPLICATIVE, MULTIPLICATIVE_FIXED, PAIR, PAIR_FIXED = range(6)


@helper
def log_weight(
    algorithm: int, regret: float, clock: float, lead: float, now: float, experts: int, horizon: int
) -> float:
    """One expert's weight in round `now`, up to a factor that all share.

    `lead` is their regret less the other's, and matters only to a pair. With any other number of
    experts the algorithms for a pair give way to the backward-heat potential.
    """
    if algorithm == MULTIPLICATIVE:
        return regret * 2 * math.sqrt(math.log(experts) / now)
    if algorithm == MULTIPLICATIVE_FIXED:
        return regret * math.sqrt(8 * math.log(experts) / horizon)
    if algorithm < PAIR or experts != 2:
        return log_heat_weight(2 * regret if algorithm == INDEPENDENT else regret, clock)
    if algorithm == PAIR:
        share = anytime_share(abs(lead), now)
    else:
        share = cover_share(abs(lead), max(0, horizon - int(now)))
    share = 1 - share if lead > 0 else share
    return math.log(share) if share > 0 else NO_WEIGHT


@kernel
def _fill(
    algorithm: int, regrets: Floats, clocks: Floats, now: float, horizon: int, out: Floats
) -> None:
    experts, largest = len(regrets), -math.inf
    for i in range(experts):
        lead = regrets[i] - regrets[experts - 1 - i]
        out[i] = log_weight(algorithm, regrets[i], clocks[i], lead, now, experts, horizon)
        largest = max(largest, out[i])
    total = 0.0
    for i in range(experts):
        out[i] = math.exp(out[i] - largest)
        total += out[i]
    for i in range(experts):
        out[i] /= total


def weights(
    regrets: ArrayLike,
    clocks: ArrayLike,
    algorithm: Algorithm = "backward-heat",
    horizon: int | None = None,
) -> Floats:
    """The weights of the experts who are awake, which add up to 1. Leave the sleepers out.

    In round t, with n experts, the weight of one whose regret is R is proportional to:

        backward-heat [1]      phi(t, R - 1) - phi(t, R + 1),
                               where phi(t, x) = sqrt(t) 1F1(-1/2; 1/2; max(x, 0)^2 / 2t)
        independent [1]        the same, with 2 R for R
        multiplicative         exp(2 R sqrt(ln n / t))
        multiplicative-fixed   exp(R sqrt(8 ln n / horizon))

    `pair` [2] and `pair-fixed` [3] are optimal for two experts, and follow the gap between their
    regrets. `regret_bound` says what each guarantees.

    Args:
        regrets: For each expert, our total loss less theirs, for losses from 0 to 1.
        clocks: The rounds in which each has been awake, this one included; or one number for all.
        algorithm: One of `ALGORITHMS`.
        horizon: The total number of rounds, which the fixed algorithms need.

    Examples:
        >>> weights([1, 0, -0.5, -1.5], 5).round(5).tolist()
        [0.77184, 0.18299, 0.04517, 0.0]
        >>> weights([1, 0], 2, "pair").round(3).tolist()
        [0.735, 0.265]

    References:
        [1] Harvey, Liaw and Portella, "Continuous Prediction with Experts' Advice", 2024.
        [2] Harvey, Liaw, Perkins and Randhawa, "Optimal Anytime Regret with Two Experts", 2023.
        [3] Cover, "Behavior of Sequential Predictors of Binary Sequences", 1967.
    """
    regrets = np.ascontiguousarray(regrets, np.float64)
    clocks = np.full(len(regrets), clocks, np.float64)
    if not (len(regrets) and np.isfinite(regrets).all() and clocks.min() >= 1):
        raise ValueError("weights need an expert, finite regrets, and clocks that start at 1")
    if algorithm.startswith("pair") and len(regrets) != 2:
        raise ValueError(f"{algorithm} is for exactly two experts")
    now = clocks.max()
    if algorithm.endswith("fixed") and now > (horizon or 0):
        raise ValueError(f"{algorithm} needs a horizon of at least {now:.0f} rounds")
    out = np.empty(len(regrets))
    _fill(ALGORITHMS.index(algorithm), regrets, clocks, now, horizon or 0, out)
    return out
