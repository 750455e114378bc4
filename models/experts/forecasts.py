"""Combining probabilities of yes, under the Brier loss.

The textbook way takes the weighted mean, and charges each expert their own loss. Blending does
better in two ways, and keeps a bound. It charges experts by the loss's gradient, so that weights
seek the best mixture and not only the best expert. And it mixes three pools by exponential
weights: the weighted mean, the weighted mean of log-odds, and the plain mean of log-odds.

Everything is a row of floats, named by the column numbers here.
"""

import math
from typing import NamedTuple

from trueward.models.compiled import helper, kernel
from trueward.models.experts.bounds import regret_bound, sleeping_bound
from trueward.models.experts.weighting import ALGORITHMS, HEAT, Floats, Positions, log_weight

# An expert. SCORE is the regret that their weight follows; REGRET is in Brier loss.
EXPERT_SIZE = 4
SCORE, ROUNDS, REGRET, LOSS = range(EXPERT_SIZE)

# The totals of all rounds. LEARNED counts those whose outcome stands, and UPDATES each time that
# one was learned or taken back. IRREGULAR counts those that the bounds' proofs do not cover. ROOTS
# is for `sleeping_bound`.
TOTALS_SIZE = 10
EXPERTS, LEARNED, UPDATES, IRREGULAR, SCORED_REPORTS, ROOTS, TOTAL_LOSS, _POOL_LOSSES = range(8)

# The running sums of one round. Weights are held relative to the largest.
SUMS_SIZE = 7
REPORTS, FORECAST, _LARGEST, _WEIGHT, _MEAN, _LOG_ODDS, _PLAIN_LOG_ODDS = range(SUMS_SIZE)

_EDGE = 0.01  # Certainty has finite log-odds, so that no expert has a veto.
_POOL_RATE = 0.5  # The Brier loss is exp-concave at this rate, so mixing costs only a constant.
_COST_OF_MIXING = math.log(3) / _POOL_RATE


class Method(NamedTuple):
    """How forecasts are combined: a position in `ALGORITHMS`, a horizon or 0, and blending."""

    algorithm: int
    horizon: int
    blend: bool


@helper
def weigh(method: Method, totals: Floats, experts: Floats, row: int) -> float:
    """The logarithm of an expert's weight in the next round. There must be two rows at least."""
    score, count = experts[row, SCORE], max(2, int(totals[EXPERTS]))
    lead = 2 * score - experts[0, SCORE] - experts[1, SCORE]
    clock, now = experts[row, ROUNDS] + 1, totals[LEARNED] + 1
    return log_weight(method.algorithm, score, clock, lead, now, count, method.horizon)


@kernel
def weigh_all(method: Method, totals: Floats, experts: Floats, out: Floats) -> None:
    for row in range(len(out)):
        out[row] = weigh(method, totals, experts, row)


@helper
def add(sums: Floats, logarithm: float, probability: float, sign: float) -> None:
    """Put a report with this log weight into a round, or with a sign of -1 take it out."""
    if sums[_WEIGHT] == 0 or logarithm > sums[_LARGEST]:
        shrink = math.exp(min(0.0, sums[_LARGEST] - logarithm))
        for column in range(_WEIGHT, _PLAIN_LOG_ODDS):
            sums[column] *= shrink
        sums[_LARGEST] = logarithm
    weight = sign * math.exp(logarithm - sums[_LARGEST])
    inside = _EDGE + (1 - 2 * _EDGE) * probability
    log_odds = math.log(inside / (1 - inside))
    sums[REPORTS] += sign
    sums[_WEIGHT] += weight
    sums[_MEAN] += weight * probability
    sums[_LOG_ODDS] += weight * log_odds
    sums[_PLAIN_LOG_ODDS] += sign * log_odds


@helper
def _probability(log_odds: float) -> float:
    return (1 / (1 + math.exp(-log_odds)) - _EDGE) / (1 - 2 * _EDGE)


@helper
def _pools(sums: Floats) -> tuple[float, float, float]:
    return (
        sums[_MEAN] / sums[_WEIGHT],
        _probability(sums[_LOG_ODDS] / sums[_WEIGHT]),
        _probability(sums[_PLAIN_LOG_ODDS] / sums[REPORTS]),
    )


@helper
def combine(method: Method, totals: Floats, sums: Floats) -> None:
    """Set the forecast of a round that has a report."""
    forecast = sums[_MEAN] / sums[_WEIGHT]
    if method.blend:
        pools, forecast, total = _pools(sums), 0.0, 0.0
        least = min(totals[_POOL_LOSSES], totals[_POOL_LOSSES + 1], totals[_POOL_LOSSES + 2])
        for k in range(3):
            weight = math.exp(_POOL_RATE * (least - totals[_POOL_LOSSES + k]))
            forecast += weight * pools[k]
            total += weight
        forecast /= total
    sums[FORECAST] = min(max(forecast, 0.0), 1.0)


@helper
def charge_round(totals: Floats, sums: Floats, label: float, sign: float) -> None:
    """Count a round's outcome, or with a sign of -1 take it back."""
    pools = _pools(sums)
    for k in range(3):
        totals[_POOL_LOSSES + k] += sign * (pools[k] - label) ** 2
    totals[TOTAL_LOSS] += sign * (sums[FORECAST] - label) ** 2
    totals[LEARNED] += sign
    totals[UPDATES] += 1


@helper
def charge_expert(
    method: Method,
    totals: Floats,
    expert: Floats,
    sums: Floats,
    probability: float,
    label: float,
    sign: float,
) -> None:
    loss, mean = (probability - label) ** 2, sums[_MEAN] / sums[_WEIGHT]
    regret = (sums[FORECAST] - label) ** 2 - loss
    expert[SCORE] += sign * ((mean - label) * (mean - probability) if method.blend else regret)
    expert[REGRET] += sign * regret
    expert[LOSS] += sign * loss
    totals[ROOTS] += math.sqrt(expert[ROUNDS] + sign) - math.sqrt(expert[ROUNDS])
    expert[ROUNDS] += sign
    totals[SCORED_REPORTS] += sign


@kernel
def forecast_rows(
    method: Method,
    totals: Floats,
    experts: Floats,
    rows: Positions,
    table: Floats,
    labels: Floats,
    work: Floats,
) -> None:
    """Forecast each row of a table whose columns are the experts in `rows`; learn its label.

    NaN is a skipped round, or no label. Each label is replaced by its row's forecast. `work` has
    room for a round's sums and a number for each expert.
    """
    sums, logarithms, stale = work[:SUMS_SIZE], work[SUMS_SIZE:], True
    for i in range(len(table)):
        for column in range(SUMS_SIZE):
            sums[column] = 0.0
        for j in range(table.shape[1]):
            if stale:
                logarithms[j] = math.nan
            if not math.isnan(table[i, j]):
                if math.isnan(logarithms[j]):
                    logarithms[j] = weigh(method, totals, experts, rows[j])
                add(sums, logarithms[j], table[i, j], 1.0)
        label, labels[i], stale = labels[i], 0.5, False
        if sums[REPORTS]:
            combine(method, totals, sums)
            labels[i], stale = sums[FORECAST], not math.isnan(label)
        if stale:
            charge_round(totals, sums, label, 1.0)
            for j in range(table.shape[1]):
                if not math.isnan(table[i, j]):
                    charge_expert(method, totals, experts[rows[j]], sums, table[i, j], label, 1.0)


def why_no_bound(method: Method, totals: Floats) -> str | None:
    """The reason that no bound on regret applies, or None if one does."""
    algorithm, rounds, experts = ALGORITHMS[method.algorithm], totals[LEARNED], totals[EXPERTS]
    if totals[IRREGULAR]:
        return "rounds overlapped or were revised, and the bounds are for one round at a time"
    if method.algorithm == HEAT:
        return None
    if totals[SCORED_REPORTS] != rounds * experts:
        return f"some experts missed rounds, which the bound for {algorithm} does not allow"
    if regret_bound(algorithm, int(rounds), max(2, int(experts)), method.horizon) is None:
        return f"{algorithm} has no proven bound for {experts:.0f} experts and {rounds:.0f} rounds"
    return None


def brier_bound(method: Method, totals: Floats, rounds: float) -> float | None:
    """The most regret to an expert who took part in so many rounds, if a bound applies."""
    # The cost of mixing the pools is bounded over all rounds, but not over any chosen few.
    if why_no_bound(method, totals) or (method.blend and rounds < totals[LEARNED]):
        return None
    bound: float | None = sleeping_bound(rounds, totals[ROOTS])
    if method.algorithm != HEAT:
        experts = max(2, int(totals[EXPERTS]))
        bound = regret_bound(ALGORITHMS[method.algorithm], int(rounds), experts, method.horizon)
    return 2 * bound + _COST_OF_MIXING if method.blend and bound is not None else bound
