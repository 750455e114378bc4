"""Pay and reputation for answers that are numbers, by how well they predict a reference.

A report's reference is what workers outside its fold make of the same question, or the outcome.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from trueward.models.crowd.arrays import Floats, Indices
from trueward.models.crowd.channel import Status
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.reputation import FLAGS, Z_95, Reputations
from trueward.models.crowd.rings import unskilled
from trueward.models.crowd.scores import FOLDS, Scores

_FEWEST_REPORTS = 10
_PRIOR_REPORTS = 2.0
_Z_OF_A_FLAG = 3.0
_Z_OF_A_SIGNAL = 4.0  # A pair of reports is counted from both sides, so this is about 3.
_LOG_ODDS_OF_EFFORT = 3.0
_SLOPES_DIFFER_BY = 0.25  # Among those who make an effort, as a share of the usual slope.


class Moments(NamedTuple):
    """Of answers y and references z, by group. The last three are sums about the means."""

    size: Floats
    y: Floats
    z: Floats
    yy: Floats
    zz: Floats
    yz: Floats

    @classmethod
    def of(cls, group: Indices, groups: int, y: Floats, z: Floats, weights: Floats) -> "Moments":
        count = np.bincount(group, weights, groups)
        mean_y, mean_z = (ratio(np.bincount(group, weights * v, groups), count) for v in (y, z))
        y, z = y - mean_y[group], z - mean_z[group]
        sums = (np.bincount(group, weights * v, groups) for v in (y * y, z * z, y * z))
        return cls(count, mean_y, mean_z, *sums)

    def pooled(self, chosen: Indices) -> "Moments":
        """Some of the groups, as one."""
        count, y, z, *within = (column[chosen] for column in self)
        between = Moments.of(np.zeros(len(y), np.intp), 1, y, z, count)
        yy, zz, yz = (b + w.sum() for b, w in zip(between[3:], within, strict=True))
        return between._replace(yy=yy, zz=zz, yz=yz)

    @property
    def correlation(self) -> Floats:
        return ratio(self.yz, np.sqrt(self.yy) * np.sqrt(self.zz)).clip(-1, 1)


def ratio(above: Floats, below: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.asarray(np.divide(above, below, out=np.zeros(np.shape(above)), where=below > 0))


def quadratic_scores(y: Floats, z: Floats, folds: Indices, weights: Floats) -> Scores:
    """The share of the variance of its reference that each answer explains.

    The other folds give the line that best predicts a reference z from an answer y. With f(y) its
    prediction, and m and v the mean and variance of their references, the score is

        ((z - m)**2 - (z - f(y))**2) / v

    This is a quadratic scoring rule, so it is best to give the answer whose prediction is one's
    own expectation of z. An answer that ignores its task earns 0 at most, on average.

    Args:
        y: The answers.
        z: Their references, or NaN.
        folds: Each report's fold.
        weights: Of each report, in the line.

    Examples:
        Two folds answer well, the third guesses, and the fourth always gives the mean.

        >>> random = np.random.default_rng(0)
        >>> z, noise = random.normal(size=(2, 4, 5000))
        >>> y = z * [[1], [1], [0], [0]] + noise * [[0.5], [0.5], [1], [0]]
        >>> folds = np.repeat(np.arange(4), 5000)
        >>> found = quadratic_scores(y.ravel(), z.ravel(), folds, 1.0 * (folds < 2))
        >>> (found.of_reports.reshape(4, -1).mean(axis=1).round(1) + 0).tolist()
        [0.8, 0.8, -0.7, 0.0]

    References:
        N. Miller, P. Resnick and R. Zeckhauser. Eliciting informative feedback: the
        peer-prediction method. Management Science 51(9), 2005.
    """
    scores, known = np.full(len(y), np.nan), np.flatnonzero(~np.isnan(z))
    y, z, folds = y[known], z[known], folds[known]
    by_fold = Moments.of(folds, FOLDS, y, z, weights[known])
    statuses: list[Status] = ["scored"] * FOLDS
    for fold in np.unique(folds).tolist():
        own, others = folds == fold, by_fold.pooled(np.arange(FOLDS) != fold)
        if others.size < _FEWEST_REPORTS:
            # With nobody to learn a line from, as for one worker on gold, y predicts itself.
            mine = z[own]
            others = Moments.of(np.zeros(len(mine), np.intp), 1, mine, mine, np.ones(len(mine)))
        if others.size < _FEWEST_REPORTS:
            statuses[fold] = "too-few-reports"
        elif others.correlation <= 0:
            statuses[fold] = "uninformative"
        else:
            # No reference is beyond these, so a wild answer has a bounded cost and gains nothing.
            guess = (others.z + others.yz / others.yy * (y[own] - others.y)).clip(z.min(), z.max())
            gain = (z[own] - others.z) ** 2 - (z[own] - guess) ** 2
            scores[known[own]] = gain * others.size / others.zz
    return Scores(scores, statuses)


def scores_despite_collusion(
    model: Consensus,
    y: Floats,
    references: Callable[[NDArray[np.bool_]], Floats],
    folds: Indices,
    weights: Floats,
) -> Scores:
    """`quadratic_scores`, whose line owes nothing to rings or cliques.

    `references` is told which reports to use. A ring's are among them once it has shown skill.
    """
    view, (is_copy, is_unwitnessed) = model.view, model.uncounted()
    is_sound = ~is_unwitnessed & (view.workers["ring"][view.reports["worker"]] == 0)
    found = quadratic_scores(y, references(is_sound), folds, weights * is_sound)
    is_used = ~is_unwitnessed & ~unskilled(view, np.where(is_copy, np.nan, found.of_reports))
    if (is_used == is_sound).all():
        return found
    return quadratic_scores(y, references(is_used), folds, weights * is_sound)


def chance_of_effort(workers: Moments) -> Floats:
    """That each worker's answers follow their references as others' do, and are not blind to them.

    It compares two accounts of the slope of a worker's answers on their references: 0, or about
    the usual slope. Where tasks hardly differ, neither is favoured, and everyone is trusted.
    """
    if not (usual := _usual_slope(workers)):
        return np.ones(len(workers.size))
    slope, spare = ratio(workers.yz, workers.zz), (workers.size - 2).clip(0)
    freedom = spare.sum() + 1
    left = (workers.yy - slope * workers.yz).clip(0)
    noise = (left + _PRIOR_REPORTS * left.sum() / freedom) / (spare + _PRIOR_REPORTS)
    # In units of the usual slope: how well each slope is known, and what it is.
    precision = ratio(workers.zz * usual**2, noise + 1e-12 * workers.yy.sum() / freedom)
    slope, widening = (slope / usual).clip(0, 1), 1 + precision * _SLOPES_DIFFER_BY**2
    odds = precision * (slope**2 - (slope - 1) ** 2 / widening) - np.log(widening)
    return np.asarray(expit(_LOG_ODDS_OF_EFFORT + odds / 2))


def _usual_slope(workers: Moments) -> float:
    """Among those who clearly have one, or 0 if nobody has. Occasional workers count as one."""
    is_rare = workers.size < _FEWEST_REPORTS
    both = zip(workers, workers.pooled(is_rare), strict=True)
    groups = Moments(*(np.append(column[~is_rare], rare) for column, rare in both))
    z = groups.correlation * np.sqrt((groups.size - 2).clip(0))
    if max(z.max(), z.sum() / np.sqrt(len(z))) < _Z_OF_A_SIGNAL:
        return 0.0
    return float(np.average(ratio(groups.yz, groups.zz), weights=z.clip(0) ** 2))


def concordance(workers: Moments, hits: Floats, reports: Indices) -> Reputations:
    """Lin's concordance of each worker's answers with their references.

    It is 1 if they are equal, and 0 for answers that ignore the task. Unlike a correlation, it
    falls if they are shifted or stretched. For ratings, it is kappa with quadratic weights.

    Args:
        workers: Each worker's moments.
        hits: How many of their answers were near enough to count as right.
        reports: How many they gave in all.

    References:
        L. I. Lin. A concordance correlation coefficient to evaluate reproducibility. Biometrics
        45(1), 1989.
    """
    count, correlation = workers.size, workers.correlation
    apart = workers.yy + workers.zz + count * (workers.y - workers.z) ** 2
    skill = ratio(2 * workers.yz, apart) * count / (count + _PRIOR_REPORTS)
    # Fisher's transformation, in which a correlation's error depends only on the count.
    centre, error = np.arctanh(skill), 1 / np.sqrt((count - 3).clip(0.25))
    low, high = np.tanh(centre - Z_95 * error), np.tanh(centre + Z_95 * error)
    crowd = (hits.sum() + 1) / (count.sum() + 2)
    accuracy = (hits + _PRIOR_REPORTS * crowd) / (count + _PRIOR_REPORTS)
    usual = count @ correlation.clip(0) / (count.sum() + 1)
    most = np.tanh(np.arctanh(correlation * 0.999) + _Z_OF_A_FLAG * error)
    is_blind = (correlation < usual / 4) & (most < usual * 3 / 4)
    flag = np.where(most < 0, FLAGS.index("contrary"), is_blind * FLAGS.index("spammer"))
    flag *= (count >= _FEWEST_REPORTS) & (workers.zz > 0)
    return Reputations(skill, low, high, accuracy, reports.copy(), flag)
