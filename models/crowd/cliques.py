"""Tasks that only a closed group has answered, whose members cannot vouch for one another.

Two accounts can invent tasks and agree on them. Nobody else is there to compare them with, so no
test can call them a ring. What gives them away is that they keep to themselves.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from trueward.models.crowd.arrays import UNKNOWN, Arrays, Indices
from trueward.models.crowd.overlaps import FEWEST_SHARED, Agreement, components, means
from trueward.models.crowd.sampling import generator, sample_of

_TASKS_OF_A_CLIQUE, _OUTCOMES_THAT_VOUCH, _LARGEST_SMALL_TEAM = 50, 5, 12
_PAIRS_COMPARED = 200_000
_STRONG_LINK = 1 / 40  # Of each account's pairs of reports.
_NEARLY_ALL = 0.9
_HARDLY_EVER, _AS_USUAL = 0.05, 2 / 3  # Of the median worker's disagreement with others.
_AS_ELSEWHERE = 0.75  # Of their own disagreement on other tasks.


def unwitnessed(view: Arrays, agreement: Agreement) -> NDArray[np.bool_]:
    """By task: whether a team alone answered it and many more, and agrees too well on them.

    Teams are a fair way to label, so each account must also do a third of its work like that, and
    hardly ever disagree. Where few accounts work in small teams, it is enough that such a team
    disagrees less than is usual, and less than its members do on tasks with witnesses.
    """
    tasks, counts = view.tasks, view.workers["reports"]
    task, worker = (view.reports[name].astype(np.intp) for name in ("task", "worker"))
    first = sample_of(len(task), _PAIRS_COMPARED)
    first = first[view.reports["next"][first] > 0]
    second = view.reports["next"][first] - 1
    is_known, accounts = tasks["outcome"] > UNKNOWN, np.count_nonzero(counts)
    is_open = (tasks["reports"] > 1) & ~is_known & (tasks["declared"] == 0)
    found, private = np.zeros(len(tasks), bool), []
    for team, size in _teams(view, worker[first], worker[second]) if len(first) else ():
        is_private = is_open & (size > 0) & (size < _NEARLY_ALL * accounts)
        is_private &= np.bincount(team, is_private)[team] >= _TASKS_OF_A_CLIQUE
        is_private &= np.bincount(team, is_known)[team] < _OUTCOMES_THAT_VOUCH
        if is_private.any():
            is_small = is_private & (size <= _LARGEST_SMALL_TEAM) & (2 * size < accounts)
            private.append((team, is_private, is_small))
    if not private:
        return found
    ends, about = worker[np.append(first, second)], np.tile(task[first], 2)
    gaps = np.tile(1 - agreement(first, second), 2)

    def disagreement(pairs: NDArray[np.bool_] | slice) -> NDArray[np.float64]:
        is_enough = np.bincount(ends[pairs], minlength=len(counts)) >= FEWEST_SHARED
        return np.where(is_enough, means(ends[pairs], gaps[pairs], len(counts)), np.nan)

    def keep_to(chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.asarray(3 * np.bincount(worker, chosen[task], len(counts)) > counts)

    def only_by(workers: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.asarray(np.bincount(task, ~workers[worker], len(tasks)) == 0)

    apart = disagreement(slice(None))
    usual = np.median(apart[apart > 0]) if (apart > 0).any() else 0
    are_teams_rare = 2 * keep_to(np.any([each[2] for each in private], axis=0)).sum() < accounts
    for team, is_private, is_small in private:
        is_secluded, inside = keep_to(is_private), is_private[about]
        found |= is_private & only_by(is_secluded & (apart < _HARDLY_EVER * usual))
        if are_teams_rare:
            is_secluded &= ~(disagreement(inside) >= _AS_ELSEWHERE * disagreement(~inside))
            within = means(team[about[inside]], gaps[inside], team.max() + 1)[team]
            found |= is_small & (within < _AS_USUAL * usual) & only_by(is_secluded)
    return found


def _teams(view: Arrays, one: Indices, other: Indices) -> Iterator[tuple[Indices, Indices]]:
    """By task, its team and that team's size, or 0 with none, for each way to tell teams apart.

    A team is the very accounts on a task, or all those whom shared tasks connect. A little real
    work would connect it to everyone, so connections are also followed without the weak ones.
    """
    task, worker = (view.reports[name].astype(np.intp) for name in ("task", "worker"))
    reports, count = view.tasks["reports"], len(view.workers)
    marks = generator().integers(1 << 36, size=count).astype(float)
    yield np.unique(np.bincount(task, marks[worker], len(reports)), return_inverse=True)[1], reports
    pairs = np.bincount(np.append(one, other))
    keys = np.minimum(one, other) * count + np.maximum(one, other)
    keys, shared = np.unique(keys, return_counts=True)
    one, other = np.divmod(keys, count)
    for least in (0, _STRONG_LINK):
        linked = shared >= least * np.maximum(pairs[one], pairs[other])
        group, team = components(one[linked], other[linked], count), np.zeros(len(reports), np.intp)
        team[task] = group[worker]
        is_closed = np.bincount(task, group[worker] != team[task], len(reports)) == 0
        yield (team + 1) * is_closed, np.bincount(group)[team] * is_closed
