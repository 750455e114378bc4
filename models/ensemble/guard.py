"""Takes a failing pool out of service, whatever made it fail, until it has been learned afresh.

The linear member scores meanwhile, and is the yardstick. The other members are not, because a
sound pool may lose to one that looks good only while nobody games it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.strategic.losses import LARGEST_LOG_ODDS, MOST_GAIN, sigmoid
from trueward.models.strategic.state import Record

GUARD = np.dtype([(name, "<f8") for name in ("excess_loss", "fallback", "failures")])

TOLERATED_RATIO = 1.5
"""Of the pool's log loss to the linear member's."""
EXCESS_LIMIT = 100.0
"""The pool fails when its loss beyond that ratio adds up to this, and returns at minus this."""
LARGEST_RESPONSE = 16.0
"""In log-odds: the most that an anticipated move counts for."""

_LARGEST_LEVERAGE = LARGEST_LOG_ODDS + 2 * LARGEST_RESPONSE
_SURE_MEMBER, _SURE_POOL = 16.0, 10.0


@helper
def _is_degenerate(calibration: Record, members: NDArray[np.void]) -> bool:
    """Whether the scores are stuck at 0 or 1 whatever the members say, or cannot be relearned."""
    gain, most_evidence = 1 + calibration["gain"], _LARGEST_LEVERAGE**2 * calibration["on_offset"]
    # Written so that NaN fails each test.
    sound = 0 < gain <= MOST_GAIN and abs(calibration["offset"]) <= gain * _SURE_MEMBER + _SURE_POOL
    sound &= 0 <= calibration["on_gain"] <= most_evidence + 1
    total = calibration["on_offset"] + calibration["on_both"] + calibration["frauds"]
    for i in range(len(members)):
        total += members[i]["regret"] + members[i]["rounds"]
    return not (sound and math.isfinite(total))


@kernel
def in_fallback(
    guard: NDArray[np.void], calibration: NDArray[np.void], members: NDArray[np.void]
) -> bool:
    return bool(guard[0]["fallback"]) or _is_degenerate(calibration[0], members)


@kernel
def restart_if_failed(
    guard: NDArray[np.void], calibration: NDArray[np.void], members: NDArray[np.void]
) -> None:
    state, totals = guard[0], calibration[0]
    if state["excess_loss"] < EXCESS_LIMIT and not _is_degenerate(totals, members):
        return
    state["failures"] += 1 - state["fallback"]  # One that is still out of service counts once.
    state["excess_loss"], state["fallback"] = 0.0, 1.0
    totals["gain"] = totals["offset"] = totals["frauds"] = 0.0
    totals["on_gain"] = totals["on_offset"] = totals["on_both"] = 0.0
    for i in range(len(members)):
        members[i]["regret"] = members[i]["rounds"] = 0.0


@helper
def compare(state: Record, pooled: float, linear: float, fraud: bool) -> None:
    """Add a label to a cumulative sum test, given both log-odds with no move anticipated."""
    if math.isnan(linear):
        return
    sign = 1.0 if fraud else -1.0
    excess = TOLERATED_RATIO * math.log(sigmoid(sign * linear)) - math.log(sigmoid(sign * pooled))
    state["excess_loss"] += excess
    if state["excess_loss"] <= -EXCESS_LIMIT:
        state["excess_loss"], state["fallback"] = -EXCESS_LIMIT, 0.0
