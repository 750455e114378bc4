"""Pairs of workers who share many tasks, and how far they agree: a first look for rings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from trueward.models.crowd.arrays import UNKNOWN, VOID, Arrays, Floats, Indices
from trueward.models.crowd.sampling import generator

Agreement = Callable[[Indices, Indices], Floats]

FEWEST_SHARED = 15
_FEWEST_FOR_HABITS = 5


class Sample(NamedTuple):
    """Reports in order of task and then of worker: their positions, tasks and workers."""

    report: Indices
    task: Indices
    worker: Indices

    @classmethod
    def of(cls, view: Arrays, wanted: Floats, most: int) -> "Sample":
        """Whole tasks with about `wanted[w]` reports by each worker `w`, and those with outcomes.

        Past `most` reports, some workers are left for another time, the less active more often.
        """
        task, worker = (view.reports[name].astype(np.intp) for name in ("task", "worker"))
        counts, outcomes = view.workers["reports"].clip(1), view.tasks["outcome"]
        random = generator(len(task))
        draw = random.random(len(outcomes))
        draw[outcomes > UNKNOWN] *= 0.1
        chosen = np.flatnonzero(draw[task] < (wanted / counts)[worker])
        turn, of_worker = np.full(len(outcomes), np.inf), random.random(len(counts)) / counts
        np.minimum.at(turn, task[chosen], of_worker[worker[chosen]])
        tasks = np.flatnonzero((turn < np.inf) & (outcomes != VOID) & (view.tasks["reports"] > 1))
        if (sizes := view.tasks["reports"])[tasks].sum() > most:
            tasks = tasks[np.argsort(turn[tasks] * (1 + 1e-9 * draw[tasks]))]
            tasks = tasks[sizes[tasks].cumsum() <= most]
        report = np.flatnonzero(np.bincount(tasks, minlength=len(outcomes)).astype(bool)[task])
        report = report[np.argsort(task[report] * len(counts) + worker[report])]
        return cls(report, task[report], worker[report])

    def where(self, chosen: Indices) -> "Sample":
        return Sample(*(column[chosen] for column in self))


class Overlaps(NamedTuple):
    """Columns by pair of workers."""

    first: Indices
    second: Indices
    shared: Floats
    kappa: Floats
    """Their agreement: 0 is what their habits give by chance, and 1 is a copy."""
    expected: Floats
    """The kappa that their agreement with all others on the same tasks would explain."""


def components(first: Indices, second: Indices, workers: int) -> Indices:
    """For each worker, a number that they share with those whom these pairs connect them to."""
    graph = coo_array((np.ones(len(first)), (first, second)), (workers, workers))
    return np.asarray(connected_components(graph, directed=False)[1])


def find_overlaps(sample: Sample, agreement: Agreement, most_pairs: int) -> Overlaps | None:
    """None if no two workers share enough tasks, as when many are assigned at random."""
    workers = int(sample.worker.max(initial=0)) + 1
    left, right = pairs_within(sample.task, most_pairs)
    keys = sample.worker[left] * workers + sample.worker[right]
    keys, pair, shared = np.unique(keys, return_inverse=True, return_counts=True)
    if not len(kept := np.flatnonzero(shared >= FEWEST_SHARED)):
        return None
    shuffled, task = sample.report[shuffled_within(sample.worker)], sample.task[left]
    chance = agreement(shuffled[left], shuffled[right])
    beyond = agreement(sample.report[left], sample.report[right]) - chance

    def by_pair(values: Floats) -> Floats:
        return np.bincount(pair, values)[kept]

    def with_others(values: Floats) -> Floats:
        """Sums over the first worker's other pairs, the second's, and the pairs with neither."""
        own = np.bincount(left, values, len(shuffled)) + np.bincount(right, values, len(shuffled))
        both, one, other = by_pair(values), by_pair(own[left]), by_pair(own[right])
        neither = by_pair(np.bincount(task, values)[task]) - one - other + both
        return np.array([one - both, other - both, neither])

    shared, room = shared[kept], by_pair(1 - chance) + 1e-12
    one, other, rest = with_others(beyond) / with_others(np.ones(len(pair))).clip(1)
    expected = np.where(rest > 0, one * other / rest.clip(1e-12) * shared / room, 1).clip(0, 1)
    return Overlaps(*np.divmod(keys[kept], workers), shared, by_pair(beyond) / room, expected)


def pairs_within(runs: Indices, most: float) -> tuple[Indices, Indices]:
    """Pairs of positions with the same value in a sorted array: the nearest, up to about `most`."""
    left, ends = np.arange(len(runs)), np.append(runs, -1)
    lefts, rights = [left[:0]], [left[:0]]
    while len(left) and most > 0:
        left = left[ends[left + len(lefts)] == runs[left]]
        rights.append(left + len(lefts))
        lefts.append(left)
        most -= len(left)
    return np.concatenate(lefts), np.concatenate(rights)


def shuffled_within(workers: Indices, stream: int = 0) -> Indices:
    """For each report, another of its worker's. Those with too few for that count as one worker."""
    owners = np.where(np.bincount(workers)[workers] < _FEWEST_FOR_HABITS, 0, workers + 1)
    order = np.argsort(owners + generator(stream).random(len(owners)))
    starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    following, shuffled = np.roll(order, -1), np.empty_like(order)
    following[np.append(starts[1:], len(order)) - 1] = order[starts]
    shuffled[order] = following
    return shuffled


def means(owners: Indices, values: Floats, count: int = 0) -> Floats:
    sums: Floats = np.bincount(owners, values, count)
    return np.asarray(sums / np.bincount(owners, minlength=count).clip(1))
