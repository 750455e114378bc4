"""The learning loop, shared by every learner and loss."""

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.strategic import erfi, losses, mixture_feedback, posterior, response
from trueward.models.strategic.batches import Examples
from trueward.models.strategic.fields import admit_fields, slot_of
from trueward.models.strategic.scaling import observe, standardise
from trueward.models.strategic.state import BLOCK, INTERCEPT, Example, Method, Record, State

STEEPEST_SLOPE = 10.0
"""Per standardised unit. A steeper one was scored before the field's scale was known."""


@kernel
def learn_until_estimate(
    state: State, method: Method, examples: Examples, first_row: int, example: Example
) -> tuple[int, bool]:
    """Learn in order. Returns the next row, and whether the response matrix is due first."""
    totals, rows = state.totals[0], examples.rows
    totals["slots_used"] = max(totals["slots_used"], INTERCEPT + 1)
    pace = mixture_feedback.PACE if method.perturbs else 1.0
    for row in range(first_row, len(examples.labels)):
        label, previous = examples.labels[row], examples.previous[row]
        if label == previous:
            continue
        fraud, corrects = label == 1, previous >= 0
        cells = slice(rows.starts[row], rows.starts[row + 1])
        keys, values = rows.keys[cells], rows.values[cells]

        _count(totals, fraud, corrects)
        admit_fields(state, keys, example.new_keys)
        _densify(state, example, keys, values, examples.slopes[cells], not corrects, pace)
        if method.anticipates and fraud:
            response.record_response(state, example)
            response.anticipate(state, example, losses.calibration(totals, method.hinge)[0])
        seed, scored_margin = examples.seeds[row], np.float64(examples.margins[row])
        _update(state, method, example, keys, values, seed, scored_margin, fraud, corrects)
        if response.estimate_is_due(totals):
            return row + 1, True
    return len(examples.labels), False


@helper
def _count(totals: Record, fraud: bool, corrects: bool) -> None:
    if fraud:
        totals["fraud"] += 1
        totals["honest"] = max(totals["honest"] - corrects, 0.0)
    else:
        totals["honest"] += 1
        totals["fraud"] = max(totals["fraud"] - corrects, 0.0)


@helper
def _densify(
    state: State,
    example: Example,
    keys: NDArray[np.uint32],
    values: NDArray[np.float32],
    slopes: NDArray[np.float32],
    is_new: bool,
    pace: float,
) -> None:
    """Lay a row's numbers out by slot. A missing number stands at its field's mean."""
    for block in range(len(example.widths)):
        example.widths[block] = 0
    _open_block(state, example, INTERCEPT // BLOCK)
    example.values[INTERCEPT] = example.gradient[INTERCEPT] = 1.0
    posterior.add_drift(state, INTERCEPT, 1.0)
    for cell in range(len(keys)):
        slot = slot_of(state, keys[cell])
        if slot == INTERCEPT:
            continue
        if example.widths[slot // BLOCK] == 0:
            _open_block(state, example, slot // BLOCK)
        scale, value = state.scales[slot], np.float64(values[cell])
        if is_new:
            observe(scale, value)
        posterior.add_drift(state, slot, pace)
        example.values[slot] = example.gradient[slot] = standardise(scale, value)
        if scale["per_unit"] > 0:
            slope = slopes[cell] / scale["per_unit"]
            example.slopes[slot] = losses.clip(slope, STEEPEST_SLOPE)
            example.present[slot] = 1.0


@helper
def _open_block(state: State, example: Example, block: int) -> None:
    first = block * BLOCK
    example.widths[block] = min(int(state.totals[0]["slots_used"]) - first, BLOCK)
    for vector in (example.present, example.values, example.slopes, example.gradient):
        vector[first : first + example.widths[block]] = 0.0


@helper
def _update(
    state: State,
    method: Method,
    example: Example,
    keys: NDArray[np.uint32],
    values: NDArray[np.float32],
    seed: np.uint64,
    scored_margin: float,
    fraud: bool,
    corrects: bool,
) -> None:
    totals, sign = state.totals[0], 1.0 if fraud else -1.0
    categories_effect, categories_variance = posterior.category_belief(state, keys, values)
    linear_effect = posterior.dot(example, state.weights, example.values)
    margin = losses.prior_margin(method.hinge) + linear_effect + categories_effect
    if method.perturbs:
        margin += mixture_feedback.perturbation_effect(state, example, seed, keys)
    variance = categories_variance + (
        erfi.VARIANCE if method.erfi else posterior.set_direction(state, example)
    )

    pull, curvature = losses.evidence(totals, method.hinge, fraud, margin, variance)
    if corrects:
        # Take back the other label's pull too. The example has already added its certainty.
        pull += losses.evidence(totals, method.hinge, not fraud, margin, variance)[0]
        curvature = 0.0
    if method.hinge:
        leverage = margin - linear_effect + posterior.dot(example, state.weights, example.gradient)
        losses.calibrate(totals, margin, leverage, sign)

    response.follow_pivot(totals, linear_effect - state.weights[INTERCEPT], curvature)
    if categories_variance > 0:
        posterior.update_categories(state, keys, values, sign * pull, curvature)
    if method.erfi:
        erfi.move(state, example, sign * pull)
    else:
        posterior.shrink_covariance(state, example, curvature)
        posterior.move(state, example, sign * pull)
    if method.perturbs and fraud and not corrects:
        loss = losses.fraud_loss(totals, method.hinge, scored_margin)
        mixture_feedback.step_from_loss(state, example, seed, keys, loss, pull)
    if method.perturbs:
        mixture_feedback.project(state)
