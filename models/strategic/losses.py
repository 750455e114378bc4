"""What a label says about a margin that is known only up to a Gaussian.

Each loss is read as a likelihood, `exp(-loss)`. Its `pull` and `curvature` are the first and minus
the second derivative of the log of that likelihood, averaged over the Gaussian. The margin's mean
then moves by `variance * pull`, and its variance shrinks by `variance**2 * curvature`.
"""

import math

from trueward.models.compiled import helper
from trueward.models.strategic.state import Record

PRIOR_LOG_ODDS = -4.0
PRIOR_HINGE_MARGIN = -1.0
PRIOR_GAIN = PRIOR_LOG_ODDS / PRIOR_HINGE_MARGIN
LEAST_GAIN, MOST_GAIN = 0.25, 64.0
LONGEST_STEP = 2.0
"""Of a calibration, in standard deviations of its gain and offset."""
CALIBRATION_PRIOR_PRECISION = 0.25
CALIBRATION_MEMORY = 20_000.0
LARGEST_LOG_ODDS = 30.0
GREATEST_FRAUD_WEIGHT = 5.0


@helper
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@helper
def sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(-clip(log_odds, LARGEST_LOG_ODDS)))


@helper
def prior_margin(hinge: bool) -> float:
    return PRIOR_HINGE_MARGIN if hinge else PRIOR_LOG_ODDS


@helper
def _fraud_weight(totals: Record) -> float:
    """How many times a fraud counts under the hinge. Calibration takes the bias out again.

    Unweighted, the hinge's best answer to rare fraud among similar honest traffic is zero weights.
    """
    odds = (totals["honest"] + 1) / (totals["fraud"] + 1)
    return float(min(max(odds, 1.0), GREATEST_FRAUD_WEIGHT))


@helper
def fraud_loss(totals: Record, hinge: bool, margin: float) -> float:
    return _fraud_weight(totals) * max(1 - margin, 0.0) if hinge else -math.log(sigmoid(margin))


@helper
def evidence(
    totals: Record, hinge: bool, fraud: bool, margin: float, variance: float
) -> tuple[float, float]:
    """The pull towards the label, and the curvature."""
    agreement = margin if fraud else -margin
    if hinge:
        return _hinge_evidence(agreement, variance, _fraud_weight(totals) if fraud else 1.0)
    return _logistic_evidence(agreement, variance)


@helper
def _logistic_evidence(agreement: float, variance: float) -> tuple[float, float]:
    softening = 1 / math.sqrt(1 + math.pi * variance / 8)
    surprise = sigmoid(-agreement * softening)
    return surprise * softening, surprise * (1 - surprise) * softening**2


@helper
def _hinge_evidence(agreement: float, variance: float, weight: float) -> tuple[float, float]:
    """From the Gaussian's mass on either side of the kink."""
    deviation = math.sqrt(variance)
    clearance = (agreement - 1) / deviation
    beyond, short = _mills_ratio(-clearance), _mills_ratio(clearance + weight * deviation)
    pull = weight * short / (short + beyond)
    return pull, max(weight / (deviation * (short + beyond)) - pull * (weight - pull), 0.0)


@helper
def _mills_ratio(point: float) -> float:
    """The standard normal's mass above the point, over its density there."""
    if point > 25:  # Where the exact form would multiply an underflow by an overflow.
        return (point**2 + 2) / (point * (point**2 + 3))
    point = max(point, -25.0)
    return math.sqrt(math.pi / 2) * math.erfc(point / math.sqrt(2)) * math.exp(point**2 / 2)


@helper
def calibration(totals: Record, hinge: bool) -> tuple[float, float]:
    """The gain and offset that turn a margin into log-odds."""
    return (PRIOR_GAIN + totals["gain"], totals["offset"]) if hinge else (1.0, 0.0)


@helper
def _calibration_variance(
    on_gain: float, on_offset: float, on_both: float, leverage: float
) -> float:
    """Of the calibrated log-odds, from the precisions of the gain and the offset."""
    usual = on_both / on_offset
    return 1 / on_offset + (leverage - usual) ** 2 / (on_gain - usual * on_both)


@helper
def newton_step(
    gain: float,
    offset: float,
    on_gain: float,
    on_offset: float,
    on_both: float,
    leverage: float,
    pull: float,
) -> tuple[float, float]:
    """The next gain and offset. A sure, wrong answer has no curvature, so the step is cut short."""
    variance = _calibration_variance(on_gain, on_offset, on_both, leverage)
    pull = clip(pull, LONGEST_STEP / math.sqrt(variance))
    usual = on_both / on_offset
    wanted = gain + pull * (leverage - usual) / (on_gain - usual * on_both)
    allowed = min(max(wanted, LEAST_GAIN), MOST_GAIN)
    # The offset makes up only for the step that the gain takes, or it would run off at a limit.
    return allowed, offset + pull / on_offset - usual * (allowed - gain)


@helper
def calibrate(totals: Record, margin: float, leverage: float, sign: float) -> None:
    """One Newton step of a logistic regression of the label on the hinge margin.

    `leverage` is how the log-odds grow with the gain: the margin, less any response that it draws.
    """
    gain, offset = calibration(totals, True)
    on_gain = totals["gain_precision"] + CALIBRATION_PRIOR_PRECISION
    on_offset = totals["offset_precision"] + CALIBRATION_PRIOR_PRECISION
    shared = totals["shared_precision"]
    variance = _calibration_variance(on_gain, on_offset, shared, leverage)
    pull, curvature = _logistic_evidence(sign * (gain * margin + offset), variance)

    gain, offset = newton_step(gain, offset, on_gain, on_offset, shared, leverage, sign * pull)
    totals["gain"], totals["offset"] = gain - PRIOR_GAIN, offset
    # The margin changes most while the model is young, so old evidence fades faster then.
    kept = 1 - 1 / min(100 + (totals["honest"] + totals["fraud"]) / 4, CALIBRATION_MEMORY)
    totals["gain_precision"] = kept * totals["gain_precision"] + curvature * leverage**2
    totals["offset_precision"] = kept * totals["offset_precision"] + curvature
    totals["shared_precision"] = kept * shared + curvature * leverage
