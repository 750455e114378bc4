"""Finds **lapses**: runs of a worker's labels that are far below their usual standard.

A report is judged by its outcome, or else by the share of its task's other reports that agree with
it. The consensus would not do, as a worker with a good record carries it with them.

References:
    E. S. Page. Continuous inspection schemes. Biometrika 41, 1954.
"""

import math
from collections.abc import Iterator

import numpy as np

from trueward.models.compiled import kernel
from trueward.models.crowd.arrays import UNKNOWN, Arrays, Floats, Indices, Records
from trueward.models.crowd.cpu_cache import will_need
from trueward.models.crowd.recent import in_order_of_arrival, sum_latest

_SHORTEST = 20
_AHEAD = 8
_Z_OF_A_LAPSE, _FEW_WORKERS = 4.5, 20  # High, as the worst of very many runs is tested.
_LEAST_LOSS, _MOST_LOSS = 0.5, 0.9  # Of a worker's lead over chance.
_SLACK, _LEAST_VARIANCE = 0.04, 0.03


def find_discounts(view: Arrays, *, by_peers: bool) -> tuple[Floats, Floats]:
    """The share of its evidence that each report loses, and that each worker's next one will.

    It is the share of their lead over chance that the worker lost in the lapse.
    """
    of_reports, of_workers = np.zeros(len(view.reports), np.float32), np.zeros(len(view.workers))
    votes, order = votes_by_task(view), in_order_of_arrival(view.reports)
    worker, agreed = np.empty(len(order), np.intp), np.empty(len(order))
    _judge(view, votes, order, by_peers, worker, agreed)
    tested = np.count_nonzero(view.workers["reports"] >= 2 * _SHORTEST)
    z = math.sqrt(_Z_OF_A_LAPSE**2 + 2 * math.log(max(tested / _FEW_WORKERS, 1)))  # Bonferroni's.
    rows = np.flatnonzero(_suspects(worker, agreed, len(view.workers), z)[worker])
    rows = rows[np.argsort(worker[rows], kind="stable")]
    chance = 1 / (1 - view.classes[2]).sum()
    for own in np.split(rows, np.flatnonzero(np.diff(worker[rows])) + 1) if len(rows) else ():
        checked = own[~np.isnan(agreed[own])]
        kinds, peers = _context(view, votes, view.reports[order[checked]])
        for first, last, loss in _lapses(agreed[checked] - chance, kinds, peers - chance, z):
            end = checked[last]
            if last == len(checked) - 1:
                of_workers[worker[end]], end = loss, own[-1]
            of_reports[order[own[(checked[first] <= own) & (own <= end)]]] = loss
    return of_reports, of_workers


def votes_by_task(view: Arrays) -> Indices:
    """The number of reports, by task and label."""
    _tally(view.reports, votes := np.zeros(view.belief.shape, np.int32))
    return votes


def _context(view: Arrays, votes: Indices, reports: Records) -> tuple[Indices, Floats]:
    """For each report: a number for its task's class, and how far the others agree without it."""
    outcomes, others = view.tasks["outcome"][reports["task"]], votes[reports["task"]] * 1.0
    others[np.arange(len(reports)), reports["value"].astype(np.intp)] -= 1
    count, believed = others.sum(axis=1), view.belief[reports["task"]].argmax(axis=1)
    peers = (others * (others - 1)).sum(axis=1) / np.where(count > 1, count * (count - 1), np.nan)
    peers[outcomes > UNKNOWN] = 1
    return np.where(outcomes > UNKNOWN, votes.shape[1] + outcomes, believed), peers


def _lapses(
    lead: Floats, kinds: Indices, peers: Floats, z: float
) -> Iterator[tuple[int, int, float]]:
    """The first and last position of each of one worker's, and the share of their lead it cost.

    A run of a class that they always get wrong is none, nor is a run that is hard for all.
    """
    left = np.arange(len(lead))
    while len(left) >= 2 * _SHORTEST:
        own, theirs = (_less_means(each[left], kinds[left]) for each in (lead, peers))
        run = _worst_run(own)
        if not _SHORTEST <= run.sum() <= len(left) - _SHORTEST:
            return
        fall, their_fall = (each[~run].mean() - each[run].mean() for each in (own, theirs))
        usual, their_usual = (max(each[left][~run].mean(), _SLACK) for each in (lead, peers))
        variance = max(own.var(), own[run].var(), _LEAST_VARIANCE) / run.sum() / (~run).mean()
        least_loss = max(_LEAST_LOSS, 1.5 * their_fall / their_usual)
        if fall < max(z * variance**0.5, least_loss * usual):
            return
        yield left[run][0], left[run][-1], min(round(fall / usual, 1), _MOST_LOSS)
        left = left[~run]


def _less_means(values: Floats, kinds: Indices) -> Floats:
    return np.asarray(values - (np.bincount(kinds, values) / np.bincount(kinds).clip(1))[kinds])


def _worst_run(values: Floats) -> Indices:
    """Marks the run whose mean is furthest below the rest. A short recovery is not yet believed."""
    places, level = np.arange(len(values)), 0.0
    for _ in range(4):
        sums = np.append(0, (values - level).cumsum())
        end = (np.maximum.accumulate(sums) - sums).argmax()
        run = (sums[: end + 1].argmax() <= places) & (places < end)
        if run.all() or not run.any():
            return np.asarray(run)
        level = (values[run].mean() + values[~run].mean()) / 2
    # What follows must be above that level by more than luck would put it.
    has_recovered = (values[end:] - level).sum() > 2 * values.std() * (len(values) - end) ** 0.5
    return np.asarray(run if has_recovered else run | (places >= end))


def _suspects(worker: Indices, agreed: Floats, workers: int, z: float) -> Indices:
    """Marks those with a run that is worth a closer look, in a few passes over everyone."""
    total, squares, count, worst, length, deficit, run = np.zeros((7, workers))
    sum_latest(worker, agreed, len(worker), total, squares, count)
    mean = total / count.clip(1)
    _cusum(worker, agreed, mean - _SLACK, worst, length, deficit, run)
    variance = np.maximum(squares / count.clip(1) - mean**2, _LEAST_VARIANCE)
    error = np.sqrt(variance * length * (1 - length / count.clip(1)))
    is_odd = worst + _SLACK * length > z * error
    return np.asarray(is_odd & (length >= _SHORTEST) & (count >= 2 * _SHORTEST))


@kernel
def _tally(reports: Records, votes: Indices) -> None:
    for report in reports:
        votes[report["task"], int(report["value"])] += 1


@kernel
def _judge(
    a: Arrays, votes: Indices, order: Indices, by_peers: bool, worker: Indices, agreed: Floats
) -> None:
    """Of two who part, either may be at fault, so it takes an outcome or three reports."""
    for i, position in enumerate(order):
        will_need(a.reports, order[min(i + 2 * _AHEAD, len(order) - 1)])
        soon = a.reports[order[min(i + _AHEAD, len(order) - 1)]]["task"]
        will_need(a.tasks, soon)
        will_need(votes, soon)
        report = a.reports[position]
        task, label = a.tasks[report["task"]], int(report["value"])
        worker[i], agreed[i] = report["worker"], np.nan
        if task["outcome"] > UNKNOWN:
            agreed[i] = task["outcome"] == label + 1
        elif by_peers and task["outcome"] == UNKNOWN and task["reports"] > 2:
            agreed[i] = (votes[report["task"], label] - 1) / (task["reports"] - 1)


@kernel
def _cusum(
    workers: Indices,
    values: Floats,
    level: Floats,
    worst: Floats,
    length: Floats,
    deficit: Floats,
    run: Floats,
) -> None:
    """By worker: the most by which a run of values fell short of a level, and the run's length."""
    for i, worker in enumerate(workers):
        if not np.isnan(values[i]):
            deficit[worker] = max(deficit[worker] + level[worker] - values[i], 0)
            run[worker] = (run[worker] + 1) * (deficit[worker] > 0)
            if deficit[worker] > worst[worker]:
                worst[worker], length[worker] = deficit[worker], run[worker]
