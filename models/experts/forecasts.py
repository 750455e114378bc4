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
from trueward.models.experts.potential import ticks_needed
from trueward.models.experts.weighting import HEAT, Floats, Positions, log_weight

# An expert. SCORE is the regret that their weight follows; REGRET is in Brier loss. MISSED is the
# part of their ROUNDS that passed before they spoke. DEBT is half the sum of each weight that was
# played times the score that it earned, and their clock is ROUNDS + TICKS; see `count_round`.
EXPERT_SIZE = 7
SCORE, ROUNDS, REGRET, LOSS, MISSED, DEBT, TICKS = range(EXPERT_SIZE)

# The totals of all rounds. LEARNED counts those whose outcome stands, and UPDATES each time that
# one was learned or taken back. IRREGULAR counts those that overlapped, were revised or were joined
# late. One column is spare.
TOTALS_SIZE = 10
EXPERTS, LEARNED, UPDATES, IRREGULAR, SCORED_REPORTS, _, TOTAL_LOSS, _POOL_LOSSES = range(8)

# The running sums of one round, with weights relative to the largest; then the three pools' shares.
SUMS_SIZE = 10
REPORTS, FORECAST, _LARGEST, _WEIGHT, _MEAN, _LOG_ODDS, _PLAIN_LOG_ODDS, SHARES = range(8)

Errors = tuple[float, float, float, float]
"""Integrals over a part of a round: of 1, the forecast's loss, and the mean's error and loss."""

_EDGE = 0.01  # Certainty has finite log-odds, so that no expert has a veto.
_POOL_RATE = 0.5  # The Brier loss is exp-concave at this rate, so mixing costs only a constant.
COST_OF_MIXING = math.log(3) / _POOL_RATE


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
    rounds, missed = experts[row, ROUNDS] + 1, experts[row, MISSED]
    clock, now = rounds + experts[row, TICKS], totals[LEARNED] + 1
    logarithm = log_weight(method.algorithm, score, clock, lead, now, count, method.horizon)
    # Times their coverage, or one who speaks only when the answer is plain would never lose weight.
    return logarithm + math.log(1 - missed / rounds) if missed else logarithm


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
    """Set the forecast of a round that has a report. Its first one fixes the pools' shares."""
    forecast = sums[_MEAN] / sums[_WEIGHT]
    if method.blend:
        if not sums[SHARES] + sums[SHARES + 1] + sums[SHARES + 2]:
            least = min(totals[_POOL_LOSSES], totals[_POOL_LOSSES + 1], totals[_POOL_LOSSES + 2])
            for k in range(3):
                sums[SHARES + k] = math.exp(_POOL_RATE * (least - totals[_POOL_LOSSES + k]))
        pools, forecast, total = _pools(sums), 0.0, 0.0
        for k in range(3):
            forecast += sums[SHARES + k] * pools[k]
            total += sums[SHARES + k]
        forecast /= total
    sums[FORECAST] = min(max(forecast, 0.0), 1.0)


@helper
def charge_round(totals: Floats, sums: Floats, label: float, share: float) -> Errors:
    """Count the losses of a share of a round, or with a negative share take them back."""
    pools, loss = _pools(sums), share * (sums[FORECAST] - label) ** 2
    for k in range(3):
        totals[_POOL_LOSSES + k] += share * (pools[k] - label) ** 2
    totals[TOTAL_LOSS] += loss
    return share, loss, share * (pools[0] - label), share * (pools[0] - label) ** 2


@helper
def charge_expert(
    method: Method, expert: Floats, logarithm: float, error: float, errors: Errors, sign: float
) -> None:
    """Count a part of a round in which an expert had this log weight and this error."""
    share, our_loss, mean_error, mean_loss = errors
    loss = share * error**2
    score = sign * (mean_loss - error * mean_error if method.blend else our_loss - loss)
    expert[SCORE] += score
    expert[REGRET] += sign * (our_loss - loss)
    expert[LOSS] += sign * loss
    if method.algorithm == HEAT:
        expert[DEBT] += math.exp(logarithm) * score / 2


@helper
def count_round(method: Method, totals: Floats, expert: Floats, sign: float) -> None:
    """Move the clock of an expert who has been charged, so that potential + debt is 0 or more.

    One tick is enough unless the weight that was played was out of date. More ticks make the weight
    less eager, which is what delay calls for, and `brier_bound` rests on that sum.
    """
    expert[ROUNDS] += sign
    totals[SCORED_REPORTS] += sign
    if method.algorithm == HEAT and totals[IRREGULAR]:
        expert[TICKS] = ticks_needed(expert[ROUNDS], expert[SCORE], -expert[DEBT])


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
            errors = charge_round(totals, sums, label, 1.0)
            totals[LEARNED] += 1
            for j in range(table.shape[1]):
                if not math.isnan(table[i, j]):
                    expert = experts[rows[j]]
                    charge_expert(method, expert, logarithms[j], table[i, j] - label, errors, 1.0)
                    count_round(method, totals, expert, 1.0)
