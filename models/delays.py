"""Estimates how long reports take to come, while the slowest of them are still on their way.

Events are grouped into *cohorts* by their time. A few are later reported, as a payment is by a
chargeback. The *wait* is the age by which nine reports in ten have come.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SHARE = 0.9
EDGES = 2 ** (np.arange(104) / 4)
"""Bin `k` has the delays of up to `EDGES[k]` seconds. The last edge is nearly two years."""

_LEAST_AT_RISK = 0.05


def bins_of(delays: Floats) -> NDArray[np.intp]:
    return EDGES[:-1].searchsorted(delays)


def wait_from_delays(
    youngest: Floats, oldest: Floats, events: Floats, reports: NDArray[Any]
) -> float | None:
    """From each cohort's range of ages, number of events, and number of reports in each bin.

    Delays are right-censored: only an event that is a month old can show a delay of a month. So
    each bin's reports are divided by the events old enough to have had them, as in the Nelson-Aalen
    estimator. Ages that hardly any have reached are left out, since one wrong time could be all
    that is known of them. None if that leaves no report.

    Below, delays of a day and of ten are as likely, though few events have reached ten days.

    >>> day = 86400.0
    >>> reports = np.zeros((2, len(EDGES)))
    >>> reports[:, bins_of(day)] = 90, 10
    >>> reports[1, bins_of(10 * day)] = 10
    >>> ages = np.array([2, 20]) * day
    >>> round(wait_from_delays(ages, ages, np.array([9000, 1000]), reports) / day)
    10
    """
    counts = reports.sum(axis=0)
    seen = np.flatnonzero(counts)
    starts = np.r_[0, EDGES][seen]
    spans = np.maximum(oldest - youngest, 1e-3)
    at_risk = events @ ((oldest[:, None] - starts) / spans[:, None]).clip(0, 1)
    usable = at_risk > _LEAST_AT_RISK * events[oldest >= 0].sum()
    if not usable.any():
        return None
    reported = np.cumsum(counts[seen[usable]] / at_risk[usable])
    return float(EDGES[seen[usable][reported.searchsorted(SHARE * reported[-1])]])


def wait_from_rates(youngest: Floats, events: Floats, reports: Floats) -> float:
    """From cohorts, the youngest first, of which it is known only how many have been reported.

    The reported share can only rise with age, so it is fitted by isotonic regression (the estimator
    for current status data). The wait is the age at which it comes near that of all older cohorts.

    >>> wait_from_rates(np.arange(5.0), np.full(5, 1000), np.array([0, 4, 11, 9, 10]))
    2.0
    """
    from scipy.optimize import isotonic_regression  # Slow to import, and seldom needed.

    rates = isotonic_regression(reports / events, weights=events).x
    of_older = np.cumsum(reports[::-1])[::-1] / np.cumsum(events[::-1])[::-1]
    return float(youngest[np.argmax(rates >= SHARE * of_older)])
