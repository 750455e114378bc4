"""The two optimal algorithms for two experts. Each gives the weight of the one who trails."""

import math

from trueward.models.compiled import helper
from trueward.models.experts.potential import one_minus_m0

GAMMA = 1.3069297277192
"""lambda(0). No algorithm keeps regret under a smaller multiple of sqrt(t) / 2 at all times."""

_KAPPA = 0.2781765847


@helper
def _anytime_potential(clock: float, gap: float) -> float:
    root = math.sqrt(clock)
    if gap >= GAMMA * root:
        return GAMMA * root / 2
    return gap / 2 + _KAPPA * root * (1 - one_minus_m0(gap * gap / (2 * clock), 0.0))


@helper
def anytime_share(gap: float, clock: float) -> float:
    """Harvey, Liaw, Perkins and Randhawa, "Optimal Anytime Regret with Two Experts" (2023)."""
    return max(0.0, (_anytime_potential(clock, gap + 1) - _anytime_potential(clock, gap - 1)) / 2)


@helper
def _chance_to_catch_up(gap: int, steps: int) -> float:
    """P(X > gap) + P(X = gap) / 2, where X is a sum of fair steps of 1 or -1."""
    ups = (steps + gap + 1) // 2
    if ups > steps:
        return 0.0
    ways = math.lgamma(steps + 1.0) - math.lgamma(ups + 1.0) - math.lgamma(steps - ups + 1.0)
    term = math.exp(ways - steps * math.log(2))
    total = term / 2 if 2 * ups - steps == gap else term
    while term > 1e-17 * total:
        term *= (steps - ups) / (ups + 1)
        total += term
        ups += 1
    return total


@helper
def cover_share(gap: float, rounds_after: int) -> float:
    """Cover's algorithm (1967), interpolated between whole gaps."""
    whole = int(gap)
    near = _chance_to_catch_up(whole, rounds_after)
    return near + (gap - whole) * (_chance_to_catch_up(whole + 1, rounds_after) - near)
