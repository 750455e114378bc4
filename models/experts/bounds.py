"""What each algorithm promises, for losses from 0 to 1 whose outcomes come in time."""

import math

from trueward.models.expert_algorithms import Algorithm
from trueward.models.experts.pairs import GAMMA
from trueward.models.experts.potential import lambda_of


def regret_bound(
    algorithm: Algorithm, rounds: int, experts: int, horizon: int | None = None, rank: int = 1
) -> float | None:
    """The most regret to the expert of this rank, if all are always awake. None if unknown."""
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

    `sum_of_roots` adds up the square root of every expert's rounds, departed experts included.
    """
    root = math.sqrt(rounds)
    return root * lambda_of(max(0.0, sum_of_roots / root - 1)) if rounds else 0.0


def expected_leader(streams: int) -> float:
    """How far, in units of sqrt(t), the furthest of some fair walks can be on average.

    It holds whenever the observer chooses to stop. It is a yardstick and no alarm level: every
    fair walk passes it sooner or later.
    """
    return lambda_of(max(0.0, streams - 1.0))
