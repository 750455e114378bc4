"""How each worker has done lately."""

import numpy as np

from trueward.models.compiled import kernel
from trueward.models.crowd.arrays import Arrays, Floats, Indices, Records, places_in_order

RECENT_REPORTS = 50


def in_order_of_arrival(reports: Records) -> Indices:
    """Their positions. Those that arrived together, or at no known time, keep their order."""
    order = np.empty(len(reports), np.intp)
    order[places_in_order(reports)] = np.arange(len(order))
    arrived = reports["arrived"].copy()[order]
    is_sorted = (arrived[1:] >= arrived[:-1]).all()
    return order if is_sorted else order[np.argsort(arrived, kind="stable")]


def recent_accuracy(view: Arrays, credit: Floats, is_checked: Floats) -> Floats:
    """Each worker's mean credit on their latest checked reports. NaN if they have none."""
    order = in_order_of_arrival(view.reports)
    return means_by_worker(view, np.where(is_checked, credit, np.nan), order, RECENT_REPORTS)


def means_by_worker(
    view: Arrays, values: Floats, order: Indices | slice = slice(None), most: int = 2**31
) -> Floats:
    """Of the values by report that are not NaN, or of each worker's last few in some order."""
    total, squares, count = np.zeros((3, len(view.workers)))
    workers = view.reports["worker"].astype(np.intp)
    sum_latest(workers[order], values[order], most, total, squares, count)
    return np.asarray(total / np.where(count, count, np.nan))


@kernel
def sum_latest(
    workers: Indices, values: Floats, most: int, total: Floats, squares: Floats, count: Floats
) -> None:
    """Of each worker's last values that are not NaN."""
    for i in range(len(workers) - 1, -1, -1):
        if not np.isnan(values[i]) and count[workers[i]] < most:
            total[workers[i]] += values[i]
            squares[workers[i]] += values[i] ** 2
            count[workers[i]] += 1
