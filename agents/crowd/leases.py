"""Chooses assignments. Each is a lease, which a report or the clock ends."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, filterfalse, islice
from weakref import WeakKeyDictionary

import numpy as np

from trueward.agents.crowd.project import Project
from trueward.agents.crowd.scoring import score_reports
from trueward.models.crowd import assignment
from trueward.models.crowd.arrays import SETTLED, Indices
from trueward.models.crowd.consensus import Consensus

_GROWTH_PER_SCORING = 1.05
_scored: WeakKeyDictionary[Consensus, tuple[int, assignment.Offsets]] = WeakKeyDictionary()
"""A model's offsets, and its reports at the time. A refit makes a new model."""


def next_tasks(
    project: Project,
    worker: str,
    count: int,
    now: float,
    is_retired: Callable[[str], bool] = lambda task: False,
) -> list[str]:
    """The worker's current leases come first, so that asking again takes nothing more."""
    _expire(project, now)
    tasks, numbers = project.consensus.view.tasks, project.tasks.numbers
    held = [task for task, holders in project.leases.items() if worker in holders]
    if proposed := project.kind.propose_tasks(project, worker, count):
        return list(islice(chain(held, filterfalse(is_retired, proposed)), count))
    leases = _by_number({task: len(holders) for task, holders in project.leases.items()}, numbers)
    allowed = tasks["reports"] + leases < project.settings.assignment_cap
    allowed[[numbers[task] for task in held]] = False
    number = project.workers.numbers.get(worker)
    more = assignment.rank_tasks(
        project.consensus, number, leases, allowed, count, _offsets(project)
    )
    return [*held, *project.tasks.of(more)][:count]


def best_workers(
    project: Project, task: str, count: int, now: float, among: Sequence[str] | None = None
) -> list[str]:
    """The task's current holders come first. A task that is settled needs nobody more."""
    _expire(project, now)
    number, held = project.tasks.number(task), list(project.leases.get(task, ()))
    record, known = project.consensus.arrays.tasks[number], project.workers.numbers
    room = 0 if record["state"] >= SETTLED else project.settings.assignment_cap - record["reports"]
    busy = Counter(worker for holders in project.leases.values() for worker in holders)
    bounds = assignment.worker_bounds(
        project.consensus, number, _by_number(busy, known), _offsets(project)
    )
    if among is None:
        among = project.workers.of(np.argsort(-bounds[:-1], kind="stable")[: count + len(held)])
    # Whoever is new shares the last place in `bounds`, and the less busy go first.
    ranked = sorted(among, key=lambda worker: (-bounds[known.get(worker, -1)], busy[worker]))
    able = [worker for worker in ranked if bounds[known.get(worker, -1)] > -np.inf]
    return list(dict.fromkeys([*held, *able]))[: min(count, max(room, len(held)))]


def _offsets(project: Project) -> assignment.Offsets:
    consensus = project.consensus
    if consensus not in _scored or project.reports > _scored[consensus][0] * _GROWTH_PER_SCORING:
        scores = score_reports(project).of_reports if project.reports else np.zeros(0)
        blind = consensus.blind_score(project.rule)
        _scored[consensus] = project.reports, assignment.score_offsets(consensus, scores, blind)
    return _scored[consensus][1]


def _by_number(counts: Mapping[str, int], numbers: Mapping[str, int]) -> Indices:
    column = np.zeros(len(numbers), np.intp)
    for name in filter(numbers.__contains__, counts):
        column[numbers[name]] = counts[name]
    return column


def _expire(project: Project, now: float) -> None:
    alive = (
        (task, {worker: end for worker, end in holders.items() if end > now})
        for task, holders in project.leases.items()
    )
    project.leases = {
        task: holders for task, holders in alive if holders and task in project.tasks.numbers
    }
