"""Estimates the response matrix `M`: how far fraudsters move each field for a unit of each slope.

Users see its diagonal as each field's "ease of gaming". A fraud's values are
`constant - M @ slopes + noise`, and `M` is symmetric with no negative eigenvalue, so it is found by
a regression of values on slopes. Allowing for a response that is not there costs accuracy, so each
part of the estimate is weighted by the probability that it exists at all.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_ndtr, logit

from trueward.models.strategic.state import BLOCK, Floats, State

RESPONSE_MEMORY = 30_000.0
"""In frauds."""
GREATEST_EASE = 100.0
LEAST_NOISE = 0.05
IMPOSSIBLE_ERRORS = 2.5
LEAST_MOVE = 0.25
"""As an ease."""
UNMOVED_FRAUDS = 100.0
"""How much a supposition counts for: enough to show a large move, and little enough to undo."""
# The prior: that anyone games at all, that a field is gamed if so, and the variances in M.
GAMING_LOG_ODDS = -5.0
GAMED_SHARE = 0.3
OWN_VARIANCE = 4.0
SHARED_VARIANCE = 0.5
LEAST_Z_SCORE, FEWEST_FRAUDS = 4.0, 2000
"""What it takes to say that a field is moved. Fewer frauds, in bursts, pass 3 by chance."""


def given_ease(cost: float, per_unit: float) -> float:
    """A cost in a field's own units, as an ease in standardised ones."""
    return min(float(per_unit) ** 2 / cost, GREATEST_EASE)


def refresh_response_matrix(state: State, costs: Mapping[int, float]) -> None:
    """Estimate each block's response matrix again, and let the evidence age."""
    totals = state.totals[0]
    kept = math.exp((totals["responses_at_estimate"] - totals["responses"]) / RESPONSE_MEMORY)
    totals["responses_at_estimate"] = totals["responses"]
    used = int(totals["slots_used"])
    for first in range(0, used, BLOCK):
        width = min(used - first, BLOCK)
        slots = slice(first, first + width)
        slope_by_slope = state.slope_by_slope[slots, :width]
        value_by_slope = state.value_by_slope[slots, :width]
        noise = np.sqrt(np.maximum(state.responses["noise"][slots], LEAST_NOISE))
        if _has_moved_away(state.responses[slots]) and _is_impossible(
            slope_by_slope, value_by_slope, noise
        ):
            slope_by_slope[:] = value_by_slope[:] = 0
            _suppose_unmoved_so_far(state.responses[slots])
        matrix = estimate_response_matrix(
            slope_by_slope.astype(float), value_by_slope.astype(float), noise
        )
        for column, key in enumerate(state.fields["key"][slots].tolist()):
            if key in costs:
                matrix[column] = matrix[:, column] = 0
                per_unit = state.scales["per_unit"][first + column]
                matrix[column, column] = given_ease(costs[key], per_unit)
        state.response_matrix[slots, :width] = matrix.clip(-GREATEST_EASE, GREATEST_EASE)
        slope_by_slope *= kept
        value_by_slope *= kept


def own_evidence(state: State) -> Floats:
    """By slot, the z-score of a field's response to its own slope, or 0 if that shows nothing.

    Once anybody games, the estimate for a rarely seen field is mostly the prior, and may be large.
    That suits the learner, which should be wary of such a field, but it is no evidence.
    """
    slots = np.arange(int(state.totals[0]["slots_used"]))
    own, responses = (slots, slots % BLOCK), state.responses[slots]
    spread = state.slope_by_slope[own] * np.maximum(responses["noise"], LEAST_NOISE)
    z_scores = -state.value_by_slope[own] / np.sqrt(spread + 1 / OWN_VARIANCE)
    is_known = (responses["all_count"] >= FEWEST_FRAUDS) & (z_scores >= LEAST_Z_SCORE)
    return np.where(is_known & (state.response_matrix[own] >= LEAST_MOVE), z_scores, 0)


def _has_moved_away(responses: NDArray[Any]) -> bool:
    """Whether fraud has lately moved against the weights, by more than it would drift."""
    slopes, fall = responses["usual_slope"], responses["lasting_value"] - responses["usual_value"]
    return bool(fall @ slopes > LEAST_MOVE * slopes @ slopes)


def _is_impossible(
    slope_by_slope: NDArray[Any], value_by_slope: NDArray[Any], noise: Floats
) -> bool:
    """Whether fraud seems to move towards the weights, so that the evidence must start afresh.

    That is the weights following a change in fraud, as when fraudsters first take up gaming.
    """
    error = math.sqrt(max(float(slope_by_slope.diagonal() @ noise**2), 0))
    return bool(np.trace(value_by_slope) > IMPOSSIBLE_ERRORS * error > 0)


def _suppose_unmoved_so_far(responses: NDArray[Any]) -> None:
    """If gaming has just begun, earlier frauds show what is sent to a model with no weights."""
    responses["count"] = np.minimum(responses["all_count"], UNMOVED_FRAUDS)
    responses["usual_value"], responses["usual_slope"] = responses["lasting_value"], 0


def estimate_response_matrix(
    slope_by_slope: Floats, value_by_slope: Floats, noise: Floats
) -> Floats:
    """The response matrix, from sums of products over frauds.

    Args:
        slope_by_slope: The sum of `outer(slopes, slopes)`, each taken from its moving average.
        value_by_slope: Likewise, of `outer(values, slopes)`.
        noise: The standard deviation of each value's noise.

    Examples:
        Frauds lower the first field by 2 for each unit of its slope, and leave the second alone.

        >>> sums = np.diag([1000.0, 1000.0]), np.diag([-2000.0, 0.0])
        >>> estimate_response_matrix(*sums, np.ones(2)).diagonal().round(1).tolist()
        [2.0, 0.0]
    """
    # Values divided by their noise and slopes multiplied by it keep the matrix symmetric.
    units = np.outer(noise, noise)
    spread = slope_by_slope * units
    response = -value_by_slope * np.outer(1 / noise, noise)

    own, gaming_probability = _diagonal(spread.diagonal(), response.diagonal())
    if gaming_probability < expit(GAMING_LOG_ODDS):
        return np.zeros_like(spread)
    shared = _remainder(spread, response - own[:, None] * spread)
    eigenvalues, axes = np.linalg.eigh(np.diag(own) + shared)
    matrix: Floats = (axes * np.maximum(eigenvalues, 0)) @ axes.T
    return gaming_probability * matrix * units


def _diagonal(spread: Floats, response: Floats) -> tuple[Floats, float]:
    """Each field's response to its own slope, and the probability that anyone responds."""
    error = 1 / np.sqrt(spread + 1 / OWN_VARIANCE)
    z_scores = response * error
    # Log Bayes factors for a half-normal ease against none.
    evidence = z_scores**2 / 2 + log_ndtr(z_scores) + np.log(2 * error / math.sqrt(OWN_VARIANCE))
    overall = np.logaddexp(math.log(1 - GAMED_SHARE), math.log(GAMED_SHARE) + evidence).sum()
    gamed = expit(logit(GAMED_SHARE) + evidence)
    return gamed * np.maximum(z_scores, 0) * error, float(expit(GAMING_LOG_ODDS + overall))


def _remainder(spread: Floats, unexplained: Floats) -> Floats:
    """A symmetric ridge regression for the rest. On the axes of `spread` its entries separate."""
    sizes, axes = np.linalg.eigh(spread)
    sizes = np.maximum(sizes, 0)
    precision = sizes[:, None] + sizes + 1 / SHARED_VARIANCE
    response = axes.T @ (unexplained + unexplained.T) @ axes
    # The log Bayes factor: half of this sum, over a matrix that holds each entry twice.
    evidence = (response**2 / precision - np.log(precision * SHARED_VARIANCE)).sum() / 4
    shared: Floats = expit(evidence) * axes @ (response / precision) @ axes.T
    return shared
