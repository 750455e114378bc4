"""The response-aware learner: it records how fraud answers the weights, and allows for that answer.

Facing slopes `b`, a fraudster with features `x` sends `x - M @ b`, where `M` is the response
matrix. A fraud that was sent as `z` when the slopes were `b_then` is learned as

    z_now = z - M @ (b - b_then)        with the gradient of its margin        z_now - M @ b

The plain learner uses `z` for both, and so goes on trusting fields that are cheap to fake. This
method is the project's own, and has no proof. `LinearModel` has an example.
"""

import math

from trueward.models.compiled import helper
from trueward.models.strategic.losses import clip
from trueward.models.strategic.scaling import MOST_UNITS
from trueward.models.strategic.state import BLOCK, INTERCEPT, Example, Record, State

USUAL_MEMORY = 500.0
"""In frauds. Values and slopes count by their departure from a moving average this long, so that
slow drift in fraud is not taken for a response."""
LASTING_MEMORY = 5_000.0
NOISE_MEMORY = 2_000.0
BURST_FADING = 0.9
PROBE_LENGTH = 0.15
"""How far the probe moves the standardised weights."""
LARGEST_PROBE = 0.15
"""As a fraction of the weights."""
PROBE_PERIOD = 1_000.0
"""In frauds: slow enough for fraudsters to notice, fast enough to tell from drift."""
PIVOT_RATE = 0.01
MOST_BETWEEN_ESTIMATES = 256.0


@helper
def probe(state: State) -> float:
    """The fraction by which the numeric weights are now stretched, to draw out a response.

    The learner needs `M @ b`, which is exactly how fraud moves when `b` is stretched, whatever
    the costs. A stretch also leaves the order of transactions nearly as it was.
    """
    totals, squares = state.totals[0], 1e-12
    for weight in state.weights[INTERCEPT + 1 : int(totals["slots_used"])]:
        squares += weight**2
    amplitude = min(PROBE_LENGTH / math.sqrt(squares), LARGEST_PROBE)
    return amplitude * math.sin(2 * math.pi * totals["responses"] / PROBE_PERIOD)


@helper
def follow_pivot(totals: Record, numbers_effect: float, curvature: float) -> None:
    """Track the numbers' effect in close cases. The probe turns about it, to disturb them least."""
    rate = PIVOT_RATE * min(curvature, 1.0)
    totals["probe_pivot"] += rate * (numbers_effect - totals["probe_pivot"])


@helper
def record_response(state: State, example: Example) -> None:
    """Add a fraud to the sums from which the response matrix is estimated."""
    state.totals[0]["responses"] += 1
    value_changes, slope_changes = example.gradient, example.direction
    for block in range(len(example.widths)):
        first, width = block * BLOCK, example.widths[block]
        for slot in range(first, first + width):
            value_changes[slot] = slope_changes[slot] = 0.0
            if example.present[slot]:
                value_changes[slot], slope_changes[slot] = _departures(
                    state.responses[slot], example.values[slot], example.slopes[slot]
                )
        changes = slope_changes[first:]
        for slot in range(first, first + width):
            of_slope, of_value = state.slope_by_slope[slot], state.value_by_slope[slot]
            slope_change, value_change = slope_changes[slot], value_changes[slot]
            for column in range(width):
                of_slope[column] += slope_change * changes[column]
                of_value[column] += value_change * changes[column]


@helper
def _departures(response: Record, value: float, slope: float) -> tuple[float, float]:
    response["count"] += 1
    response["all_count"] += 1
    memory = min(response["all_count"], LASTING_MEMORY)
    response["lasting_value"] += (value - response["lasting_value"]) / memory
    count = response["count"]
    if count == 1:
        response["usual_value"], response["usual_slope"] = value, slope
        response["recent_departure"], response["noise"] = 0.0, 1.0
    value -= response["usual_value"]
    slope -= response["usual_slope"]
    rate = 1 / min(count, USUAL_MEMORY)
    response["usual_value"] += rate * value
    response["usual_slope"] += rate * slope
    # Frauds come in bursts of look-alikes, which say less than as many independent ones would.
    # The variance of a short running sum counts that as noise.
    response["recent_departure"] = BURST_FADING * response["recent_departure"] + value
    noise = (1 - BURST_FADING**2) * response["recent_departure"] ** 2
    response["noise"] += (noise - response["noise"]) / min(count + 1, NOISE_MEMORY)
    return value, slope


@helper
def estimate_is_due(totals: Record) -> bool:
    waited = totals["responses"] - totals["responses_at_estimate"]
    return bool(waited > min(totals["responses"] / 8, MOST_BETWEEN_ESTIMATES))


@helper
def anticipate(state: State, example: Example, gain: float) -> None:
    """Turn a fraud into the one that today's weights would have drawn, and set its gradient.

    The gradient counts the move twice: a larger weight both meets the move and enlarges it. No
    move takes a value further than a real one can lie.
    """
    for block in range(len(example.widths)):
        first, width = block * BLOCK, example.widths[block]
        weights, present = state.weights[first:], example.present[first:]
        slopes = example.slopes[first:]
        for slot in range(first, first + width):
            row, move_now, move_then = state.response_matrix[slot], 0.0, 0.0
            for column in range(width):
                move_now -= row[column] * gain * weights[column] * present[column]
                move_then -= row[column] * slopes[column]
            if example.present[slot]:
                example.values[slot] = clip(example.values[slot] + move_now - move_then, MOST_UNITS)
            move_now = example.present[slot] * clip(move_now, 2 * MOST_UNITS)
            example.gradient[slot] = example.values[slot] + move_now
