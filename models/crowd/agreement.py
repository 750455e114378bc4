"""How far workers agree with each other, by their answers alone."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array

from trueward.models.crowd.arrays import Floats, Indices
from trueward.models.crowd.sampling import generator

Distance = Callable[[Floats, Floats], Floats]
"""Between two flat arrays of answers, pair by pair. It is symmetric, and 0 for equal answers."""

_BINS = 256
_MOST_PAIRS, _REPORTS_OF_A_LARGE_TASK = 1_000_000, 50
_MOST_PEERS = 32


def nominal(first: Floats, second: Floats) -> Floats:
    """For labels, which are the same or not."""
    return np.asarray(first != second, float)


def interval(first: Floats, second: Floats) -> Floats:
    """For numbers."""
    return np.asarray((first - second) ** 2)


def krippendorffs_alpha(tasks: Indices, values: Floats, distance: Distance) -> float | None:
    """1 less the distance between two answers to one task, over that between any two answers.

    It is None if no task has two answers, or if all answers are the same. With more than
    1,000 distinct answers it is estimated from samples, to within about 0.01.

    Examples:
        >>> tasks, labels = np.array([0, 0, 1, 1, 2, 2]), np.array([0.0, 0, 1, 1, 0, 1])
        >>> round(krippendorffs_alpha(tasks, labels, nominal), 3)
        0.444

    References:
        K. Krippendorff. Content Analysis: An Introduction to Its Methodology. Sage, 2004.
    """
    if len(distinct := np.unique(values)) < 2:
        return None
    sizes = np.bincount(tasks)
    if len(distinct) ** 2 > _MOST_PAIRS and sizes @ sizes > _MOST_PAIRS:
        kept = generator().random(len(tasks)) * sizes[tasks] < _REPORTS_OF_A_LARGE_TASK
        tasks, values = tasks[kept], values[kept]
    counts = csr_array(
        (np.ones(len(tasks)), (tasks, np.searchsorted(distinct, values))),
        (len(sizes), len(distinct)),
    )
    return alpha_of_counts(counts, distinct, distance)


def alpha_of_counts(
    counts: Floats | csr_array, distinct: Floats, distance: Distance
) -> float | None:
    """The same, from how often each task has each of the distinct answers."""
    sizes = counts @ np.ones(len(distinct))
    coincidences = coo_array(counts.T @ (diags_array((sizes > 1) / (sizes - 1).clip(1)) @ counts))
    observed = coincidences.data @ distance(distinct[coincidences.row], distinct[coincidences.col])
    totals = (sizes > 1) * 1.0 @ counts
    if not coincidences.nnz:
        return None
    if len(distinct) ** 2 <= _MOST_PAIRS:
        first, second = np.divmod(np.arange(len(distinct) ** 2), len(distinct))
        expected = (totals[first] * totals[second]) @ distance(distinct[first], distinct[second])
    else:
        pairs = generator().choice(distinct, (2, _MOST_PAIRS // 4), p=totals / totals.sum())
        expected = distance(*pairs).mean() * totals.sum() ** 2
    return float(1 - observed * (totals.sum() - 1) / expected) if expected else None


def binned(numbers: Floats) -> Floats:
    """Each as the mean of a narrow bin if very many differ, which bounds the work of comparing."""
    if len(np.unique(numbers)) <= 2 * _BINS:
        return numbers
    steps = np.linspace(0, 1, _BINS)
    edges = np.union1d(np.quantile(numbers, steps), numbers.min() + steps * np.ptp(numbers))
    bins = np.searchsorted(edges, numbers)
    return np.asarray(np.bincount(bins, numbers)[bins] / np.bincount(bins)[bins])


def with_peers(tasks: Indices, agreement: Callable[[Indices, Indices], Floats]) -> Floats:
    """Each report's mean agreement with the others on its task, or with 32 of them. NaN if alone.

    `agreement` takes the positions of two arrays of reports.
    """
    by_task, sizes = np.argsort(tasks, kind="stable"), np.bincount(tasks)
    size, start = (column[tasks[by_task]] for column in (sizes, sizes.cumsum() - sizes))
    totals, places = np.zeros(len(tasks)), np.arange(len(tasks))
    for step in range(1, min(sizes.max(initial=0), _MOST_PEERS + 1)):
        places = places[size[places] > step]
        peers = start[places] + (places - start[places] + step) % size[places]
        totals[by_task[places]] += agreement(by_task[places], by_task[peers])
    return np.asarray(totals / np.where(sizes > 1, (sizes - 1).clip(1, _MOST_PEERS), np.nan)[tasks])
