"""The bound on the combined forecast's regret, in Brier loss. The manual has its proof."""

import numpy as np

from trueward.models.experts.bounds import regret_bound, sleeping_bound
from trueward.models.experts.forecasts import (
    COST_OF_MIXING,
    DEBT,
    EXPERTS,
    IRREGULAR,
    LEARNED,
    REGRET,
    ROUNDS,
    SCORE,
    SCORED_REPORTS,
    TICKS,
    Method,
)
from trueward.models.experts.weighting import ALGORITHMS, HEAT, Floats


def why_no_bound(method: Method, totals: Floats) -> str | None:
    """The reason that no bound on regret applies, or None if one does."""
    algorithm, rounds, experts = ALGORITHMS[method.algorithm], totals[LEARNED], totals[EXPERTS]
    if method.algorithm == HEAT:
        return None
    if totals[IRREGULAR]:
        return "rounds overlapped, were revised or were joined late, as only backward-heat allows"
    if totals[SCORED_REPORTS] != rounds * experts:
        return f"some experts missed rounds, which the bound for {algorithm} does not allow"
    if regret_bound(algorithm, int(rounds), max(2, int(experts)), method.horizon) is None:
        return f"{algorithm} has no proven bound for {experts:.0f} experts and {rounds:.0f} rounds"
    return None


def sum_of_roots(experts: Floats) -> float:
    """Of the clocks, for `brier_bound`. Debts add up to more than 0 only if an expert has gone."""
    roots = np.sqrt(experts[:, ROUNDS] + experts[:, TICKS]).sum()
    return float(roots + max(0.0, experts[:, DEBT].sum()))


def brier_bound(method: Method, totals: Floats, expert: Floats, roots: float) -> float | None:
    """The most regret to an expert, over the time that they had a forecast, if a bound applies."""
    rounds = expert[ROUNDS]
    if why_no_bound(method, totals) or (totals[LEARNED] and not rounds):
        return None
    bound: float | None = sleeping_bound(rounds + expert[TICKS], roots)
    if method.algorithm != HEAT:
        experts = max(2, int(totals[EXPERTS]))
        bound = regret_bound(ALGORITHMS[method.algorithm], int(rounds), experts, method.horizon)
    if not method.blend or bound is None:
        return bound
    # Mixing the pools costs a constant over all rounds in turn. Over others, it has to be measured.
    return float(2 * bound + max(COST_OF_MIXING, expert[REGRET] - 2 * expert[SCORE]))
