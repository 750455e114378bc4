"""How good each worker is, by the consensus and the outcomes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from trueward.models.crowd.arrays import UNKNOWN, VOID, Arrays, Floats, Indices
from trueward.models.crowd.channel import agree_beyond_chance
from trueward.models.crowd.two_classes import leanings
from trueward.models.crowd.votes import Votes, as_shares, with_outcomes

FLAGS = (None, "spammer", "contrary", "ring", "declining")

Z_95 = 1.96

_Z_OF_A_FLAG = 3.0
_PRIOR_REPORTS = 2.0
_FEWEST_CHANCES_TO_SHOW_SKILL = 10


class Reputations(NamedTuple):
    """Columns by worker: the reputation and its 95% interval, and a position in `FLAGS`."""

    reputation: Floats
    low: Floats
    high: Floats
    accuracy: Floats
    reports: Indices
    flag: Indices


def cohens_kappa(view: Arrays, is_late: NDArray[np.bool_]) -> Reputations:
    """Each worker's accuracy beyond what their own habits would get by chance.

    With `right` their expected number of right answers among `count`, and `lucky` the number that
    the same answers would get right if shuffled, it is (right - lucky) / (count - lucky + 2).
    A probability counts as the side that it takes.

    References:
        J. Cohen. A coefficient of agreement for nominal scales. Educational and Psychological
        Measurement 20(1), 1960.
    """
    votes, outcomes = Votes.of(view), view.tasks["outcome"]
    reports = view.workers["reports"].copy()
    is_checkable = (view.tasks["reports"] > (outcomes == UNKNOWN)) & (outcomes != VOID)
    votes = votes[np.flatnonzero(is_checkable[votes.task] & ~is_late)]
    truth = with_outcomes(view.belief.copy(), outcomes)
    if votes.width == 2:
        votes = replace(votes, value=(np.sign(votes.value - 0.5) + 1) / 2)
        agreement = np.abs(votes.value - truth[votes.task, 0])
        agreement[votes.value == 0.5] = 0.5
    else:
        agreement = truth[votes.task, votes.value.astype(np.intp)]
    shape = votes.workers, votes.tasks
    weight = np.where(outcomes > UNKNOWN, 1, view.totals[0]["unresolved_weight"])[votes.task]
    seen = coo_array((weight, (votes.worker, votes.task)), shape) @ truth
    count, right = seen.sum(axis=1), np.bincount(votes.worker, weight * agreement, votes.workers)
    lucky = (as_shares(votes.by_worker()) * seen).sum(axis=1)
    found = beyond_chance(count, right, lucky, reports)
    if found.flag.any() and not (outcomes > UNKNOWN).any() and not _is_signal(votes):
        found.flag[:] = 0
    return found


def beyond_chance(count: Floats, right: Floats, lucky: Floats, reports: Indices) -> Reputations:
    """Cohen's kappa, with its interval and flags, from each worker's sums."""
    crowd = (right.sum() + 1) / (count.sum() + 2)
    accuracy = (right + _PRIOR_REPORTS * crowd) / (count + _PRIOR_REPORTS)
    room = count - lucky + _PRIOR_REPORTS
    skill = (right - lucky) / room
    margin = Z_95 * np.sqrt((right + 2) * (count - right + 2) / (count + 4)) / room
    high = np.minimum(skill + margin, 1)
    usual = count @ skill.clip(0) / (count.sum() + 1)
    most = skill + margin * _Z_OF_A_FLAG / Z_95
    flag = np.where(most < 0, 2, (skill < usual / 4) & (most < usual * 3 / 4))
    flag *= count - lucky >= _FEWEST_CHANCES_TO_SHOW_SKILL
    return Reputations(skill, skill - margin, high, accuracy, reports, flag)


def _is_signal(votes: Votes) -> bool:
    """Even in noise, a fit finds some workers who seem to agree and some who seem not to."""
    return agree_beyond_chance(votes.by_task()) or (
        votes.width == 2 and bool(leanings(votes).any())
    )
