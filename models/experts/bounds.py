"""Regret bounds, for losses from 0 to 1."""

import math

from trueward.models.expert_algorithms import Algorithm
from trueward.models.experts.pairs import GAMMA
from trueward.models.experts.potential import lambda_of


def regret_bound(
    algorithm: Algorithm, rounds: int, experts: int, horizon: int | None = None, rank: int = 1
) -> float | None:
    """The most regret to the `rank`-th best expert, on any sequence. None if no bound is known.

    For n experts who are always awake, t rounds one after another, and a horizon of T:

        backward-heat          lambda(n / rank - 1) sqrt(t)
        multiplicative         sqrt(t ln n)
        multiplicative-fixed   sqrt(T ln n / 2)
        pair                   lambda(0) sqrt(t) / 2
        pair-fixed             E|sum of T fair steps of 1 or -1| / 2, about sqrt(T / 2 pi)

    See `lambda_of` for lambda, and `weights` for the algorithms and their papers.

    Examples:
        >>> round(regret_bound("backward-heat", rounds=100, experts=10), 1)
        27.2
        >>> round(regret_bound("backward-heat", rounds=100, experts=10, rank=5), 1)
        17.2
    """
    if algorithm == "backward-heat":
        return lambda_of(experts / rank - 1) * math.sqrt(rounds)
    if algorithm == "multiplicative":
        return math.sqrt(rounds * math.log(experts))
    if algorithm == "pair" and experts == 2:
        return GAMMA / 2 * math.sqrt(rounds)
    if horizon is None or rounds > horizon:
        return None
    if algorithm == "multiplicative-fixed":
        return math.sqrt(horizon * math.log(experts) / 2)
    if algorithm == "pair-fixed" and experts == 2:
        # Half the mean distance that a fair walk covers by the horizon.
        half = (horizon + 1) // 2
        ways = math.lgamma(2 * half + 1) - 2 * math.lgamma(half + 1)
        return half * math.exp(ways - half * math.log(4))
    return None


def sleeping_bound(rounds: float, sum_of_roots: float) -> float:
    """The backward-heat potential's most regret to an expert over the rounds they were awake.

    It is sqrt(t_i) lambda(sum_j sqrt(t_j) / sqrt(t_i) - 1), if expert i was awake for t_i rounds.

    Args:
        rounds: t_i. Where outcomes are delayed it is the expert's clock, which may be ahead.
        sum_of_roots: The sum of sqrt(t_j) over all experts, those who have left included.

    Examples:
        If ten experts never sleep, it is `regret_bound`:

        >>> round(sleeping_bound(100, sum_of_roots=10 * 100**0.5), 1)
        27.2
    """
    root = math.sqrt(rounds)
    return root * lambda_of(max(0.0, sum_of_roots / root - 1)) if rounds else 0.0


def expected_leader(streams: int) -> float:
    """How far, in units of sqrt(t), the furthest of some fair walks can be on average.

    For n martingales S_i with steps from -1 to 1, and any stopping time t,
    E[max_i |S_i(t)|] <= lambda(n - 1) E[sqrt(t)]. It is no alarm level: every fair walk passes it
    sooner or later.

    Examples:
        >>> round(expected_leader(100), 3)
        3.713

    References:
        Harvey, Liaw and Portella, "On the Expected Infinity-Norm of High-Dimensional Martingales".
    """
    return lambda_of(max(0.0, streams - 1.0))
