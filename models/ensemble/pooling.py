"""Pools the members' log-odds, and learns their weights from anticipated loss.

Each member's regret is how fast the pool's loss would have fallen had weight moved to it, so the
pool competes with the best blend and not only the best member:

    regret[i] += (label - probability) * (m[i] - sum(w * m)) / REGRET_RANGE

On a fraud, the log-odds `m` allow for the response that the move would draw, since a member that
nobody games yet only looks good. Weights follow from regrets by the backward-heat potential.
Regrets are clipped, floored and slowly forgotten, so the paper's bound is not claimed.

References:
    Harvey, Liaw and Portella (2024). Continuous Prediction with Experts' Advice. The potential is
        theirs; anticipated loss is this project's own.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from trueward.models.compiled import helper, kernel
from trueward.models.ensemble.forest import NO_COLUMN, TreeScores, place_of
from trueward.models.ensemble.guard import LARGEST_RESPONSE, compare, restart_if_failed
from trueward.models.experts.potential import log_heat_weight
from trueward.models.features.rows import Rows
from trueward.models.strategic import Scored
from trueward.models.strategic.losses import LARGEST_LOG_ODDS, clip, newton_step, sigmoid
from trueward.models.strategic.state import Floats, Record

LINEAR, TREES, FIRST_SCORE = 0, 1, 2

MEMBER = np.dtype([(name, "<f8") for name in ("key", "regret", "rounds")])
CALIBRATION = np.dtype(
    [(name, "<f8") for name in ("gain", "offset", "on_gain", "on_offset", "on_both", "frauds")]
)
"""Departures from leaving the pool as it is, and the evidence for them."""

REGRET_RANGE = 32.0
"""In log-odds: the disagreement, on a wrong answer, that counts as a whole unit of regret."""
MEMORY_FRAUDS = 5_000.0
YOUNGEST_MEMORY = 100.0
GAIN_PRECISION = 500.0
OFFSET_PRECISION = 200.0
"""These two keep the calibration's steps short. Labels come late and in bursts, so one that follows
each burst is wrong for the next, and scores from different days cannot be compared."""
SUREST_SCORE = 1e-6


class Responses(NamedTuple):
    """Products `a @ M @ b` of the members' slopes, with each other's and those a fraud faced."""

    between: Floats
    faced: Floats


def log_odds_of(scores: NDArray[Any]) -> Floats:
    """NaN for what is not a probability."""
    sound = np.where((scores >= 0) & (scores <= 1), scores.astype(np.float64), np.nan)
    log_odds: Floats = logit(sound.clip(SUREST_SCORE, 1 - SUREST_SCORE))
    return log_odds


@helper
def _fill_weights(members: NDArray[np.void], margins: Floats, shares: Floats) -> None:
    """Weights over the members that have a margin."""
    top, total = -math.inf, 0.0
    for i in range(len(shares)):
        shares[i] = -math.inf
        if not math.isnan(margins[i]):
            shares[i] = log_heat_weight(members[i]["regret"], members[i]["rounds"] + 1)
        top = max(top, shares[i])
    for i in range(len(shares)):
        shares[i] = math.exp(shares[i] - top)
        total += shares[i]
    for i in range(len(shares)):
        shares[i] /= total


@kernel
def fill_weights(members: NDArray[np.void], margins: Floats, shares: Floats) -> None:
    """Fill in each row's weights. Neighbours mostly have margins from the same members."""
    for row in range(len(margins)):
        alike = row > 0
        for i in range(margins.shape[1]):
            alike &= math.isnan(margins[row, i]) == math.isnan(margins[row - 1, i])
            shares[row, i] = shares[row - 1, i]
        if not alike:
            _fill_weights(members, margins[row], shares[row])


@kernel
def pool(
    calibration: NDArray[np.void],
    members: NDArray[np.void],
    margins: Floats,
    shares: Floats,
    rows: Rows,
    trees: TreeScores,
    slopes: Floats,
    scored: Scored,
) -> None:
    """Turn the linear member's answers, in `scored`, into the pool's."""
    gain, count = 1 + calibration[0]["gain"], margins.shape[1]
    for row in range(len(margins)):
        share, margin = shares[row], 0.0
        for i in range(count):
            margin += share[i] * margins[row, i] if share[i] > 0 else 0.0
        scored.probabilities[row] = sigmoid(gain * margin + calibration[0]["offset"])
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            slope, column = share[LINEAR] * scored.slopes[cell], trees.columns[cell]
            effect = share[LINEAR] * scored.effects[cell] + share[TREES] * trees.effects[cell]
            for i in range(TREES, count):
                if column != NO_COLUMN:
                    slope += share[i] * slopes[i, column]
                if i >= FIRST_SCORE and share[i] > 0 and members[i]["key"] == rows.keys[cell]:
                    effect += share[i] * margins[row, i]
            scored.slopes[cell], scored.effects[cell] = gain * slope, gain * effect


@kernel
def add_faced(
    rows: Rows,
    faced_slopes: NDArray[np.float32],
    labels: NDArray[np.int8],
    keys: NDArray[np.uint32],
    steepest: Floats,
    moves: Floats,
    faced: Floats,
) -> None:
    """For each fraud, multiply the slopes that it faced by the move that each member draws."""
    for row in range(len(labels)):
        if labels[row]:
            for cell in range(rows.starts[row], rows.starts[row + 1]):
                column = place_of(keys, rows.keys[cell])
                if column != NO_COLUMN:
                    slope = clip(faced_slopes[cell], steepest[column])
                    for i in range(len(moves)):
                        faced[row, i] += moves[i, column] * slope


@kernel
def update_weights(
    guard: NDArray[np.void],
    calibration: NDArray[np.void],
    members: NDArray[np.void],
    margins: Floats,
    labels: NDArray[np.int8],
    responses: Responses,
    room: Floats,
    pooled: Floats,
) -> None:
    """Learn from each row in turn, at the weights as they then stand, and fill in `pooled`."""
    shares, leverages, totals, count = room[0], room[1], calibration[0], margins.shape[1]
    for row in range(len(labels)):
        awake = 0
        for i in range(count):
            awake += not math.isnan(margins[row, i])
        if awake < 2:
            continue
        _fill_weights(members, margins[row], shares)
        fraud, gain, margin, leverage = labels[row] == 1, 1 + totals["gain"], 0.0, 0.0
        observed = 0.0
        for i in range(count):
            if not math.isnan(margins[row, i]):
                given, drawn = clip(margins[row, i], LARGEST_LOG_ODDS), 0.0
                for j in range(count * fraud):
                    drawn += gain * responses.between[i, j] * shares[j]
                anticipated = given + clip(responses.faced[row, i] - drawn, LARGEST_RESPONSE)
                # More weight also enlarges the move.
                leverages[i] = anticipated - clip(drawn, LARGEST_RESPONSE)
                observed += shares[i] * margins[row, i] if shares[i] > 0 else 0.0
                margin += shares[i] * anticipated
                leverage += shares[i] * leverages[i]
        pooled[row] = gain * observed + totals["offset"]
        compare(guard[0], pooled[row], margins[row, LINEAR], fraud)
        score = sigmoid(gain * margin + totals["offset"])
        kept = 1 - fraud / MEMORY_FRAUDS
        for i in range(count):
            if not math.isnan(margins[row, i]):
                member, regret = members[i], (fraud - score) * (leverages[i] - leverage)
                regret = clip(regret / REGRET_RANGE, 1.0)
                # At -1 a member has no weight. Any lower, it would only be slower to come back.
                member["regret"] = max(kept * member["regret"] + regret, -1.0)
                member["rounds"] = kept * member["rounds"] + 1
        _calibrate(totals, leverage, score, fraud)
        restart_if_failed(guard, calibration, members)


@helper
def _calibrate(totals: Record, leverage: float, score: float, fraud: bool) -> None:
    """A Newton step of a logistic regression on the pooled margin."""
    totals["frauds"] += fraud
    # The members change most while they are young, so old evidence fades faster then.
    kept = 1 - fraud / min(YOUNGEST_MEMORY + totals["frauds"] / 4, MEMORY_FRAUDS)
    curvature = score * (1 - score)
    totals["on_gain"] = kept * totals["on_gain"] + curvature * leverage**2
    totals["on_offset"] = kept * totals["on_offset"] + curvature
    totals["on_both"] = both = kept * totals["on_both"] + curvature * leverage
    on_gain, on_offset = totals["on_gain"] + GAIN_PRECISION, totals["on_offset"] + OFFSET_PRECISION
    gain, totals["offset"] = newton_step(
        1 + totals["gain"], totals["offset"], on_gain, on_offset, both, leverage, fraud - score
    )
    totals["gain"] = gain - 1
