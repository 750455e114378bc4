"""Pay periods. Closing one freezes its scores; later changes to them are adjustments."""

from typing import get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from trueward.agents.crowd.project import Owed, Project
from trueward.agents.crowd.results import prior_contradicts_majority, score_reports
from trueward.models.crowd.arrays import UNKNOWN, VOID, Indices
from trueward.models.crowd.rules import ProperRule
from trueward.streams.errors import Refusal

_NOTHING: Owed = 0, 0, 0.0, 0.0
_LEAST_ADJUSTMENT = 1e-6


class Payment(msgspec.Struct, gc=False):
    worker: str
    reports: int
    unscored: int
    earned: float
    adjustment: float
    total: float


def open_period(project: Project) -> list[Payment]:
    """What closing the period now would pay."""
    _refuse_if_waiting(project)
    return _payments(_owed(project, np.ones(project.reports, bool), settle=False))


def must_wait(project: Project) -> bool:
    """Whether some reports cannot be paid until it is known which class is which."""
    return (
        project.rule in get_args(ProperRule)
        and prior_contradicts_majority(project)
        and (project.consensus.view.tasks["outcome"] == UNKNOWN).any().item()
    )


def is_owed(project: Project) -> bool:
    """Whether any pay or adjustment has yet to be closed in a period."""
    return bool(project.owed or _owed(project, np.ones(project.reports, bool), settle=False))


def close_period(project: Project) -> list[Payment]:
    _refuse_if_waiting(project)
    owed, project.owed = _owed(project, np.ones(project.reports, bool), settle=True), {}
    return _payments(owed)


def agreed_rate(stored: float | None, asked: float | None) -> float | None:
    """A period that was closed with a rate has no other."""
    if stored is not None and asked not in (None, stored):
        raise Refusal("rate", f"this period was closed at {stored}, which stands", conflict=True)
    return asked if stored is None else stored


def set_aside(project: Project, tasks: Indices) -> None:
    """Fix the pay for tasks that are about to retire. The next period to close has it."""
    project.owed = _owed(
        project, np.isin(project.consensus.view.reports["task"], tasks), settle=True
    )


def _refuse_if_waiting(project: Project) -> None:
    if must_wait(project):
        cause = (
            "contradicts the majority, so pay waits. Correct it, send about five outcomes, "
            "or set trust_majority"
        )
        if project.consensus.prior_can_overturn and not project.settings.trust_prior:
            cause += ". If the majority is wrong, set trust_prior"
        raise Refusal("prior", cause, conflict=True)


def _owed(project: Project, chosen: NDArray[np.bool_], *, settle: bool) -> dict[str, Owed]:
    view, rule = project.consensus.view, project.rule
    scores, paid = score_reports(project).of_reports, view.reports["paid"].copy()
    is_new, is_unscored = np.isnan(paid), np.isnan(scores)
    scores[is_unscored] = blind = project.consensus.blind_score(rule)
    # Under the log rule, 0 is the best score there is.
    scores[is_late := project.consensus.are_late(view.reports)] = min(blind, 0)
    # Pay that is frozen does not move because a reference was lost, or the rule was changed.
    if project.paid_by_rule != rule:
        paid[~is_new] = scores[~is_new]
    stands = is_unscored & ~is_new & (view.tasks["outcome"][view.reports["task"]] != VOID)
    stands &= ~is_late
    scores[stands] = paid[stands]
    parts = is_new, is_new & is_unscored, is_new * scores, np.nan_to_num(scores - paid)
    sums = [np.bincount(view.reports["worker"], chosen * p, len(project.workers)) for p in parts]
    if settle:
        view.reports["paid"], project.paid_by_rule = np.where(chosen, scores, paid), rule
    owed = dict(project.owed)
    for worker, *added in zip(project.workers.names, *(s.tolist() for s in sums), strict=True):
        if added[0] or abs(added[3]) >= _LEAST_ADJUSTMENT:
            new, unscored, earned, adjustment = np.add(owed.get(worker, _NOTHING), added).tolist()
            owed[worker] = int(new), int(unscored), earned, adjustment
    return owed


def _payments(owed: dict[str, Owed]) -> list[Payment]:
    return [
        Payment(worker, new, unscored, *(round(x, 6) for x in (earned, change, earned + change)))
        for worker, (new, unscored, earned, change) in sorted(owed.items())
    ]
