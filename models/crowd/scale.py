"""The scale of a project's numbers, measured so that wild ones do not move it."""

from typing import NamedTuple

import numpy as np

from trueward.models.crowd.arrays import Floats, Indices

FENCE = 6.0
"""In spreads from a task's median. A report fades from here, and is ignored at twice as far."""

_FEWEST_FOR_A_KNEE = 30
_LEAST_GAIN_OF_A_KNEE = 0.95
_KNEE_QUANTILES = (0.01, 0.1, 0.3, 0.6)


class Scale(NamedTuple):
    """Turns answers into units in which workers disagree about equally on every task."""

    knee: float
    """Beyond this size, errors grow with the answer, and units are logarithmic. 0 if they don't."""
    centre: float
    spread: float
    """The median distance from a task's median, among the reports that differ from it."""

    @classmethod
    def of(cls, values: Floats, rows: Indices, weights: Floats, *, may_bend: bool) -> "Scale":
        """`rows` numbers each value's task, from 0 with no gaps."""
        medians = weighted_medians(values, rows, weights, median(values, weights))
        own = medians[rows]
        knee = _knee(np.abs(own), np.abs(values - own), weights) if may_bend else 0.0
        bend = cls(knee, 0.0, 1.0).units
        own, gaps = bend(own), np.abs(bend(values) - bend(own))
        centre, spread = median(own, weights), median(gaps, weights * (gaps > 0))
        # If workers mostly agree exactly, those who differ may all be wild.
        sound = own[np.bincount(rows)[rows] >= min(3, np.bincount(rows).max())]
        reach = max(np.ptp(np.quantile(sound, [0.01, 0.99], method="nearest")), abs(centre))
        spread = min(spread, reach) or spread or median(np.abs(own - centre), weights) or reach
        return cls(knee, centre, float(spread or 1.0))

    def units(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            bent = np.arcsinh(values / self.knee) if self.knee else values
            return np.asarray((bent - self.centre) / (self.spread or 1.0)).clip(-1e30, 1e30)

    def values(self, units: Floats) -> Floats:
        bent = self.centre + units * (self.spread or 1.0)
        return np.asarray(self.knee * np.sinh(bent.clip(-300, 300)) if self.knee else bent)


def weighted_medians(values: Floats, rows: Indices, weights: Floats, towards: float) -> Floats:
    """Each row's. Where two values share the middle, it is the one nearer to `towards`."""
    order = np.argsort(values)
    if rows.any():  # A stable sort by row, several times as fast as `argsort` makes it.
        order = order[np.sort(rows[order] << 32 | np.arange(len(order))) & 0xFFFFFFFF]
    totals = np.bincount(rows, weights)
    shares = (weights / totals[rows])[order].cumsum()
    halves = np.arange(len(totals)) + 0.5
    low, high = (values[order[np.searchsorted(shares, halves + e)]] for e in (-1e-7, 1e-7))
    return np.where(np.abs(low - towards) <= np.abs(high - towards), low, high)


def median(values: Floats, weights: Floats) -> float:
    if not weights.any():
        return 0.0
    return float(weighted_medians(values, np.zeros(len(values), np.intp), weights, 0.0)[0])


def _knee(sizes: Floats, gaps: Floats, weights: Floats) -> float:
    """The knee that makes the gaps most alike, if it does much better than none."""
    used = (gaps > 0) & (sizes > 0)
    if used.sum() < _FEWEST_FOR_A_KNEE:
        return 0.0
    sizes, logs, weights = sizes[used], np.log(gaps[used]), weights[used]

    def scatter(logs: Floats) -> float:
        return float(weights @ np.abs(logs - np.median(logs)))

    knees = np.quantile(sizes, _KNEE_QUANTILES).tolist()
    least, knee = min((scatter(logs - np.log(np.hypot(k, sizes))), k) for k in knees)
    return float(knee) if least < _LEAST_GAIN_OF_A_KNEE * scatter(logs) else 0.0
