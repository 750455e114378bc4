"""How good each worker is, by the consensus and the outcomes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from trueward.models.crowd.arrays import UNKNOWN, VOID, Floats, Indices
from trueward.models.crowd.channel import agree_beyond_chance
from trueward.models.crowd.consensus import Consensus, with_outcomes
from trueward.models.crowd.forecasts import NO_MERIT_IN_A_WORKER
from trueward.models.crowd.two_classes import leanings
from trueward.models.crowd.votes import Votes

FLAGS = (None, "spammer", "contrary")

_Z, _Z_OF_A_FLAG = 1.96, 3.0
_PRIOR_REPORTS = 2.0
_FEWEST_CHANCES_TO_SHOW_SKILL = 10


class Reputations(NamedTuple):
    """An entry for each worker."""

    reputation: Floats
    low: Floats
    high: Floats
    accuracy: Floats
    reports: Indices
    flag: Indices


def reputations(consensus: Consensus) -> Reputations:
    """For labels, accuracy beyond what the worker's own habits would get by chance (Cohen's kappa).

    For forecasts, the mean merit, and accuracy is that of the side taken.
    """
    view = consensus.view
    votes, outcomes = Votes.of(view), view.tasks["outcome"]
    reports = view.workers["reports"].copy()
    is_checkable = (view.tasks["reports"] > (outcomes == UNKNOWN)) & (outcomes != VOID)
    votes = votes[np.flatnonzero(is_checkable[votes.task] & ~consensus.are_late(view.reports))]
    truth = with_outcomes(view.belief.copy(), outcomes)
    if votes.width == 2:
        votes = replace(votes, value=(np.sign(votes.value - 0.5) + 1) / 2)
        agreement = np.abs(votes.value - truth[votes.task, 0])
        agreement[votes.value == 0.5] = 0.5
    else:
        agreement = truth[votes.task, votes.value.astype(np.intp)]
    shape = votes.workers, votes.tasks
    seen = coo_array((np.ones(len(votes)), (votes.worker, votes.task)), shape) @ truth
    count, right = seen.sum(axis=1), np.bincount(votes.worker, agreement, votes.workers)
    lucky = (votes.by_worker() * seen).sum(axis=1) / np.maximum(count, 1)

    crowd = (right.sum() + 1) / (count.sum() + 2)
    accuracy = (right + _PRIOR_REPORTS * crowd) / (count + _PRIOR_REPORTS)
    room = count - lucky + _PRIOR_REPORTS
    skill = (right - lucky) / room
    margin = _Z * np.sqrt((right + 2) * (count - right + 2) / (count + 4)) / room
    high = np.minimum(skill + margin, 1)
    usual = count @ skill.clip(0) / (count.sum() + 1)
    most = skill + margin * _Z_OF_A_FLAG / _Z
    flag = np.where(most < 0, 2, (skill < usual / 4) & (most < usual * 3 / 4))
    flag *= count - lucky >= _FEWEST_CHANCES_TO_SHOW_SKILL
    if flag.any() and not (outcomes > UNKNOWN).any() and not _is_signal(votes):
        flag[:] = 0
    if not consensus.of_forecasts:
        return Reputations(skill, skill - margin, high, accuracy, reports, flag)
    merits, count = view.reports["merit"].astype(float), view.workers["count"]
    squares = np.bincount(view.reports["worker"], merits**2, votes.workers)
    usual_square = (squares.sum() + 0.01) / (count.sum() + 1)
    weight = count + NO_MERIT_IN_A_WORKER
    merit = view.workers["credit"] / weight
    margin = _Z * np.sqrt(squares + NO_MERIT_IN_A_WORKER * usual_square) / weight
    return Reputations(merit, merit - margin, merit + margin, accuracy, reports, flag)


def _is_signal(votes: Votes) -> bool:
    """Even in noise, a fit finds some workers who seem to agree and some who seem not to."""
    return agree_beyond_chance(votes.by_task()) or (
        votes.width == 2 and bool(leanings(votes).any())
    )


def credit_for(consensus: Consensus, reports: Indices) -> tuple[Floats, Floats]:
    """How good these reports were, from 0 to 1, and whether each can be checked at all."""
    chosen = consensus.arrays.reports[reports]
    if consensus.of_forecasts:
        return 0.5 + chosen["merit"] / 2, chosen["row"] * 1.0
    tasks, labels = consensus.arrays.tasks[chosen["task"]], chosen["value"].astype(np.intp)
    believed = consensus.arrays.belief[chosen["task"], labels]
    credit = np.where(tasks["outcome"] > UNKNOWN, tasks["outcome"] == labels + 1, believed)
    return credit, tasks["counted"] * 1.0
