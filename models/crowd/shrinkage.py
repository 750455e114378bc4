"""How far the label model should hold back on thin data, where EM takes luck for knowledge.

It is judged by agreement alone, since the beliefs are what may have gone wrong. Each report is
compared with its task's outcome, or else with the shares of the task's other reports.

References:
    B. Efron and C. Morris. Data analysis using Stein's estimator and its generalizations.
    Journal of the American Statistical Association 70, 1975.
"""

from typing import NamedTuple, Self

import numpy as np

from trueward.models.compiled import kernel
from trueward.models.crowd.arrays import UNKNOWN, Arrays, Floats, Indices, Records
from trueward.models.crowd.sampling import sample_of

_Z_OF_A_SPREAD = 1.0
_USUAL_PULL, _MOST_PULL = 20.0, 300.0  # In reports. The model's own priors serve up to the first.
_REPORTS_OF_A_KNOWN_WORKER = 30  # Beyond this, a busy worker says little more of the whole crowd.
_REPORTS_SAMPLED, _SAMPLED_PER_WORKER = 30_000, 20
# A class's share of the tasks, over its share of the reports.
_WELL_BELOW, _FAR_BELOW, _LEAST_SHOWN = 0.6, 1 / 3, 0.2
_Z_OF_A_SKEW, _FEWEST_REPORTS = 2.5, 20


class Agreement(NamedTuple):
    """Sums over a sample of the reports that can be compared with something."""

    said: Floats
    """By worker and label: the reports."""
    agreed: Floats
    """By worker and label: the share of the others who said the same."""
    lean: Floats
    """By worker and class: how much more often they said it than the others did."""
    squares: Floats
    """By worker: of each report's part in `agreed`, and in `lean`."""
    trios: Floats
    """By label, on tasks of three or more: the reports, and the chances that one other and that
    two others said the same."""

    @classmethod
    def of(cls, view: Arrays, votes: Indices) -> Self:
        count, agreed, lean = np.zeros((3, *view.said.shape))
        squares, trios = np.zeros((len(count), 2)), np.zeros((3, count.shape[1]))
        size = max(_REPORTS_SAMPLED, _SAMPLED_PER_WORKER * len(count))
        reports = view.reports.take(sample_of(len(view.reports), size))
        _sum_up(reports, view.tasks, votes, count, agreed, lean, squares, trios)
        return cls(count, agreed, lean, squares, trios)


def pulls(sums: Agreement, classes: float) -> tuple[float, float]:
    """How many more reports the crowd counts for in a worker's accuracy, and in their habits.

    As in empirical Bayes, that is a report's variance over the variance between workers.
    """
    count, agreed = sums.said.sum(axis=1), sums.agreed.sum(axis=1)
    if count.max(initial=0) < 2 or classes <= 1:
        return 0.0, 0.0
    mean, lead = agreed.sum() / count.sum(), _squared_lead(sums, classes)
    squares = sums.squares[:, 0] - 2 * mean * agreed + mean**2 * count
    of_skill = _spread(count, (agreed - mean * count) ** 2, squares, 1) / lead
    of_lean = _spread(count, np.square(sums.lean).sum(axis=1), sums.squares[:, 1], classes - 1)
    accuracy = (1 + (classes - 1) * lead**0.5) / classes
    variances = accuracy * (1 - accuracy), 1 - mean
    skill, lean = (
        max(variance / max(spread, variance / _MOST_PULL, 1e-9) - _USUAL_PULL, 0.0)
        for variance, spread in zip(variances, (of_skill, of_lean), strict=True)
    )
    return skill, lean


def has_lost_a_class(sums: Agreement, classes: float, fitted: Floats, prior: Floats | None) -> bool:
    """Whether the `fitted` tasks of a class are far fewer than its reports, though those agree.

    A class that is truly rare also has many reports, but they are slips, which fall apart.
    """
    count = sums.said.sum(axis=0)
    if count.max() < _FEWEST_REPORTS or classes <= 1:
        return False
    said, share = count / count.sum(), fitted / max(fitted.sum(), 1e-9)
    covariance = sums.agreed.sum(axis=0) / count.sum() - said**2
    error = said * (1 - said) * (2 / count.sum()) ** 0.5
    shown = (covariance + error) / _squared_lead(sums, classes)  # The share that would explain it.
    expected = said if prior is None else np.minimum(said, prior)
    is_lost = (share < _FAR_BELOW * expected) & (shown > np.maximum(2 * share, _LEAST_SHOWN * said))
    is_lost |= (share < _WELL_BELOW * expected) & _are_commoner(sums.trios, share)
    return bool((is_lost & (count >= _FEWEST_REPORTS)).any())


def _are_commoner(trios: Floats, share: Floats) -> Floats:
    """Whether each class has more than this share, by the skew of its votes: a rare one has much.

    Pairs cannot tell a rare class from one that the whole crowd leans away from. Trios can.
    """
    count = max(trios[0].sum(), 1)
    one, two, three = trios / count
    covariance, skew = (two - one**2).clip(0), three - 3 * one * two + 2 * one**3
    share = share.clip(_LEAST_SHOWN * one + 1e-9, 0.5)
    expected = covariance**1.5 * (1 - 2 * share) / np.sqrt(share * (1 - share))
    error = (one * (1 - one)) ** 1.5 * (3 / count) ** 0.5
    return np.asarray(skew + _Z_OF_A_SKEW * error < expected)


def _squared_lead(sums: Agreement, classes: float) -> float:
    """The crowd's lead over chance, from 0 to 1. Agreement takes two, and so shows its square."""
    lead = (sums.agreed.sum() / sums.said.sum() * classes - 1) / (classes - 1)
    return float(np.clip(lead, 0.01, 1))


def _spread(count: Floats, squared_sums: Floats, squares: Floats, dimensions: float) -> float:
    """The variance between workers' means that luck does not explain, less its standard error."""
    weights, pairs = (count + _REPORTS_OF_A_KNOWN_WORKER) ** -2.0, count * (count - 1)
    error = squares.sum() / count.sum() * (2 * weights**2 @ pairs / dimensions) ** 0.5
    return float((weights @ (squared_sums - squares) - _Z_OF_A_SPREAD * error) / (weights @ pairs))


@kernel
def _sum_up(
    reports: Records,
    tasks: Records,
    votes: Indices,
    count: Floats,
    agreed: Floats,
    lean: Floats,
    squares: Floats,
    trios: Floats,
) -> None:
    for report in reports:
        t, worker, label = report["task"], report["worker"], int(report["value"])
        outcome, others = tasks[t]["outcome"], tasks[t]["reports"] - 1
        if outcome < UNKNOWN or (outcome == UNKNOWN and not others):
            continue
        count[worker, label] += 1
        if others > 1:
            same = votes[t, label] - 1
            trios[0, label] += 1
            trios[1, label] += same / others
            trios[2, label] += same * (same - 1) / (others * (others - 1))
        for k in range(votes.shape[1]):
            own = 1.0 if k == label else 0.0
            theirs = 1.0 * (outcome == k + 1) if outcome else (votes[t, k] - own) / others
            agreed[worker, k] += own * theirs
            lean[worker, k] += own - theirs
            squares[worker, 0] += own * theirs**2
            squares[worker, 1] += (own - theirs) ** 2
