"""Tasks that only a closed group has answered, whose members cannot vouch for one another.

Two accounts can invent tasks and agree on them. Nobody else is there to compare them with, so no
test can call them a ring. What gives them away is that they keep to themselves.
"""

import numpy as np
from numpy.typing import NDArray

from trueward.models.crowd.arrays import UNKNOWN, Arrays
from trueward.models.crowd.overlaps import FEWEST_SHARED, Agreement, means
from trueward.models.crowd.sampling import generator, sample_of

_TASKS_OF_A_CLIQUE, _OUTCOMES_THAT_VOUCH, _LARGEST_CLIQUE = 50, 5, 12
_PAIRS_COMPARED = 200_000
_TOO_ALIKE = 1 / 3  # Of the median worker's disagreement with others.
_AS_ELSEWHERE = 0.75  # Of their own disagreement on other tasks.


def unwitnessed(view: Arrays, agreement: Agreement) -> NDArray[np.bool_]:
    """By task: whether the same few accounts alone answered it and many more, with no outcomes.

    Fixed teams are a fair way to label, so each account must also do a third of its work like
    that, and either disagree far less than is usual, or be among the few who do. Those few
    are let off if they disagree there about as much as they do on tasks with witnesses.
    """
    tasks, counts = view.tasks, view.workers["reports"]
    task, worker = (view.reports[name].astype(np.intp) for name in ("task", "worker"))
    marks = generator().integers(1 << 36, size=len(counts)).astype(float)
    _, team = np.unique(np.bincount(task, marks[worker], len(tasks)), return_inverse=True)
    is_known = tasks["outcome"] > UNKNOWN
    is_private = (tasks["reports"] > 1) & ~is_known & (tasks["declared"] == 0)
    is_private &= np.bincount(team, is_private)[team] >= _TASKS_OF_A_CLIQUE
    is_private &= np.bincount(team, is_known)[team] < _OUTCOMES_THAT_VOUCH
    if not is_private.any():
        return np.asarray(is_private)
    is_secluded = 3 * np.bincount(worker, is_private[task], len(counts)) > counts

    first = sample_of(len(task), _PAIRS_COMPARED)
    first = first[view.reports["next"][first] > 0]
    second = view.reports["next"][first] - 1
    ends = worker[np.append(first, second)]
    gaps, inside = np.tile(1 - agreement(first, second), 2), np.tile(is_private[task[first]], 2)
    apart, within, elsewhere = (
        np.where(
            np.bincount(ends[pairs], minlength=len(counts)) >= FEWEST_SHARED,
            means(ends[pairs], gaps[pairs], len(counts)),
            np.nan,
        )
        for pairs in (slice(None), inside, ~inside)
    )
    usual = np.nanmedian(apart) if np.isfinite(apart).any() else 0
    is_alike = is_secluded & (apart < _TOO_ALIKE * usual)
    is_exception = (is_secluded.mean() < 0.5) & (tasks["reports"] <= _LARGEST_CLIQUE)
    is_secluded &= ~(within >= _AS_ELSEWHERE * elsewhere)

    def only_by(workers: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.asarray(np.bincount(task, ~workers[worker], len(tasks)) == 0)

    return np.asarray(is_private & (only_by(is_alike) | (only_by(is_secluded) & is_exception)))
