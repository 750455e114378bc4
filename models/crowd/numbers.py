"""Consensus on numbers and ratings, by a mean that knows each worker's bias and noise."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from trueward.models.crowd.arrays import UNKNOWN, VOID, Floats, Indices
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.distinct import distinct
from trueward.models.crowd.peer_prediction import (
    Moments,
    chance_of_effort,
    concordance,
    ratio,
    scores_despite_collusion,
)
from trueward.models.crowd.reputation import FLAGS, Reputations
from trueward.models.crowd.sampling import sample_of
from trueward.models.crowd.scale import FENCE, Scale, median, weighted_medians
from trueward.models.crowd.scores import Scores
from trueward.models.crowd.task_reports import columns_of, reports_on

MEAN, SCATTER, WEIGHT, COUNT = range(4)  # The columns of `belief`.
BIAS, LOG_VARIANCE, DOUBT = range(3)  # Of `seen`. Zeros describe a usual worker.
SCALE, NOISE, RANGE = range(3)  # The rows of `classes`.

_VALUES_RANKED = 2000
_PRIOR_REPORTS = 3.0  # Of usual noise, which every worker starts with.
_PRIOR_SCATTER = 4.0  # Reports of usual scatter, which every task starts with.
_PRIOR_OUTCOMES = 3.0
_SHARED_VARIANCE = 0.25  # Of an error that all make, as a share of a report's, until outcomes say.
_LEAST_TRUST = 1e-6
_FEW_WILD = 3
_SURE = 0.99
_DAMPING = 0.7
_CLEAR_DIFFERENCE = 0.7  # The standard deviation, among workers, of the logarithm of the variance.


class WeightedMean(Consensus):
    """A weighted mean of numbers, less each worker's bias, without wild ones or guessers.

    A worker w who makes an effort reports

        y = truth + shared error + bias[w] + noise, with a variance of variance[w]

    and one who makes none reports something unrelated to the task. Each worker is measured
    against the consensus of the others. A report's weight is the chance of effort over the
    variance, and fades to 0 if it is far from its task's median; see `Scale`. Outcomes give a line
    that corrects the whole crowd, and the size of the shared error, which agreement cannot show.

    Args:
        stored: The arrays of a saved model. Without them it starts empty.

    Examples:
        >>> model, zeros = WeightedMean(), np.zeros(4)
        >>> model.make_room(tasks=1, workers=4, reports=4, width=4, features=0)
        >>> values = np.array([9.0, 10, 11, 1e6])
        >>> _ = model.insert(np.zeros(4, np.intp), np.arange(4), values, zeros, zeros)
        >>> model.fit()
        >>> model.estimates(np.arange(1)).round().tolist()
        [[10.0, 8.0, 12.0]]

    References:
        C. Piech, J. Huang, Z. Chen, C. Do, A. Ng and D. Koller. Tuned models of peer assessment
        in MOOCs. EDM 2013.
    """

    is_bounded: ClassVar[bool] = False
    """Whether answers are on a scale with two ends."""
    _outcomes: Floats = np.full(1, np.nan)

    @property
    def scale(self) -> Scale:
        return Scale(*self.arrays.classes[SCALE, :3].tolist())

    def width_for(self, classes: Sequence[str]) -> int:
        return 4

    def describe_classes(self, classes: Sequence[str], prior: Floats | None) -> None:
        self.classes, self._outcomes = classes, np.array([np.nan, *map(float, classes)])

    def estimates(self, tasks: Indices) -> Floats:
        """The value and the ends of its 95% interval. NaN where nothing is known."""
        records, mean = self.arrays.tasks.take(tasks), self.arrays.belief[tasks, MEAN]
        variance, freedom = self._variance(tasks)
        shared = self.arrays.totals[0]["shared_error"]
        few, which = np.unique(freedom, return_inverse=True)
        margin = np.sqrt(stdtrit(few, 0.975)[which] ** 2 * variance + 4 * shared)
        found = self.scale.values((mean + self._correction(mean) + [[0], [-1], [1]] * margin).T)
        if self.is_bounded:
            found = found.clip(*self.arrays.classes[RANGE, :2])
        found[records["reports"] == 0] = np.nan
        truth = self._truth(tasks)[:, None]
        return np.where(np.isnan(truth), found, truth)

    def biases(self) -> Floats:
        """How much higher than the crowd each worker answers, on a task of middling size."""
        scale = self.scale
        return np.asarray(scale.values(self.view.seen[:, BIAS]) - scale.values(np.zeros(1)))

    def reputations(self) -> Reputations:
        view = self.view
        task, worker = view.reports["task"], view.reports["worker"]
        y, error = self.scale.units(view.reports["value"]), view.reports["logit"].astype(float)
        # A wild report counts as one at the fence, and the task's mean stands in for the others.
        reach = 2 * FENCE + 4 * view.classes[NOISE, 1]
        is_wild = np.abs(error) > reach
        z = np.where(is_wild, view.belief[task, MEAN], y - error)
        y = np.where(is_wild, z + error.clip(-reach, reach), y)
        moments = Moments.of(worker, len(view.workers), y, z, view.reports["row"] * 1.0)
        found = concordance(moments, self.worker_credit()[0], view.workers["reports"])
        is_blind = np.bincount(worker, is_wild, len(view.workers)) > moments.size / 2 + _FEW_WILD
        is_blind |= view.seen[:, DOUBT] > _SURE
        found.flag[is_blind & (found.flag == 0)] = FLAGS.index("spammer")
        return found

    def credit_for(self, reports: Indices) -> tuple[Floats, Floats]:
        chosen = self.arrays.reports[reports]
        return chosen["merit"].astype(float), chosen["row"] * 1.0

    def worker_credit(self) -> tuple[Floats, Floats]:
        view = self.view
        reports, count = view.reports, len(view.workers)
        hits, checked = (
            np.bincount(reports["worker"], reports[f], count) for f in ("merit", "row")
        )
        return hits, checked

    def agreement(self, first: Indices, second: Indices) -> Floats:
        values, units = self.arrays.reports["value"], self.scale.units
        reach = 4 * np.hypot(*self.arrays.classes[NOISE, :2]) or 1.0
        gaps = (units(values[first]) - units(values[second])) / reach
        return np.asarray(1 - np.abs(gaps).clip(max=1) ** 2)

    def score(self, rule: Any, folds: Indices, *, trust_majority: bool) -> Scores:
        view = self.view
        task, worker = view.reports["task"], view.reports["worker"]
        y, fold = self.scale.units(view.reports["value"]), folds[worker]
        weights = self._trust(worker) * _inliers(y - view.belief[task, MEAN])
        truth = self.scale.units(self._truth(task))

        def references(is_used: NDArray[np.bool_]) -> Floats:
            z, used = np.full(len(y), np.nan), weights * is_used
            for own in (fold == number for number in np.unique(fold)):
                sums, total = (np.bincount(task, ~own * w)[task[own]] for w in (used * y, used))
                z[own] = np.where(total > 0, ratio(sums, total), np.nan)
            return np.where(view.tasks["outcome"][task] == UNKNOWN, z, truth)

        return scores_despite_collusion(self, y, references, fold, weights)

    def blind_score(self, rule: Any) -> float:
        return 0.0

    def _start(self) -> None:
        self._find_guessers(rounds=3)
        self._measure(np.flatnonzero(self.view.tasks["reports"]))

    def _learn(self, tasks: Indices) -> None:
        a, scale = self.arrays, self.scale
        if not len(tasks := distinct(tasks[a.tasks["reports"][tasks] > 0])):
            return
        places, rows = reports_on(a.tasks, a.reports, tasks)
        worker = a.reports["worker"][places].astype(np.intp)
        said = scale.units(a.reports["value"][places])
        y, trust = said - a.seen[worker, BIAS], self._trust(worker)
        # A number far beyond every task's counts for less in the median.
        votes = trust / np.maximum(1, np.abs(y) / (100 + 100 * a.classes[NOISE, 1])).clip(max=10)
        gaps = np.abs(y - weighted_medians(y, rows, votes, 0.0)[rows])
        # Where half of a task's reports are far from the rest, nothing says which half is wild.
        trust *= _inliers(
            gaps / (weighted_medians(gaps, rows, votes, gaps.max()) / 3).clip(1)[rows]
        )
        weights = trust * np.exp(-a.seen[worker, LOG_VARIANCE])
        total = np.bincount(rows, weights)
        mean = np.bincount(rows, weights * y) / total
        scatter = np.bincount(rows, weights * (y - mean[rows]) ** 2)

        # Each report is judged by the others on its task, or by the outcome as the crowd sees it.
        rest = total[rows] - weights
        error = said - mean[rows] - ratio(weights * (mean[rows] - y), rest)
        truth = (scale.units(self._truth(tasks)) - self._correction(mean))[rows]
        outcome = a.tasks["outcome"][tasks][rows]
        is_checked = np.where(outcome == UNKNOWN, rest > 0.01, outcome != VOID)
        error = np.where(outcome > UNKNOWN, said - truth, error)
        a.reports["row"][places], a.reports["logit"][places] = is_checked, error * is_checked
        a.reports["merit"][places] = is_checked & (np.abs(error) <= self._tolerance())

        if scale.knee:  # A mean of logarithms would be too low.
            mean = scale.units(np.bincount(rows, weights * scale.values(y)) / total)
        a.totals["moved"] += np.abs(mean - a.belief[tasks, MEAN]).clip(max=1).sum() / 10
        a.belief[tasks, :4] = np.stack([mean, scatter, total, np.bincount(rows, trust)], axis=1)

    def _decide(self, tasks: Indices) -> None:
        """Confidence is the chance that more reports would not move it by over the tolerance."""
        records, (variance, freedom) = self.arrays.tasks, self._variance(tasks)
        sure = 2 * stdtr(freedom, self._tolerance() / np.sqrt(variance + 1e-18)) - 1
        records["confidence"][tasks] = sure * (records["reports"][tasks] > 0)
        # The label is a rounded value, so that a task is published again when that moves.
        scale, value = self.scale, np.nan_to_num(self.estimates(tasks)[:, 0])
        steps = scale._replace(centre=0.0, spread=2.0 ** (round(math.log2(scale.spread or 1)) - 4))
        records["label"][tasks] = steps.units(value).round() % 2**31
        super()._decide(tasks)

    def _fit_globals(self, sample: Indices) -> None:
        if not len(sample):
            return
        self._find_guessers(rounds=1)
        self._fit_workers()
        if self._measure(sample):
            self._learn(np.arange(len(self.view.tasks)))
        self._fit_noise(sample)
        self._calibrate()

    def _measure(self, tasks: Indices) -> bool:
        """Find the scale. True if it has changed, which makes what was learned in it stale."""
        a, old = self.arrays, self.scale
        if not len(tasks):
            return False
        places, rows = reports_on(a.tasks, a.reports, tasks)
        values, trust = a.reports["value"][places], self._trust(a.reports["worker"][places])
        new = Scale.of(values, rows, trust, may_bend=not self.is_bounded)
        sizes = [new.spread / (old.spread or np.inf), (new.knee or 1e-300) / (old.knee or 1e-300)]
        if all(2 / 3 < size < 3 / 2 for size in sizes):
            return False
        a.classes[SCALE, :3], a.seen[:, BIAS] = new, 0
        a.classes[NOISE, 0] = 1
        return True

    def _find_guessers(self, rounds: int) -> None:
        """By ranks, which need no scale, so this works even where guessers are the majority."""
        view = self.view
        if not len(view.reports):
            return
        task, worker, values = columns_of(view.reports)
        ladder = np.sort(values[sample_of(len(values), _VALUES_RANKED)])
        y, truth = (_ranks(v, ladder) for v in (values, self._truth(np.arange(len(view.tasks)))))
        is_gold = view.tasks["outcome"][task] > UNKNOWN
        for _ in range(rounds):
            trust = self._trust(worker)
            sums, rest = (np.bincount(task, w)[task] - w for w in (trust * y, trust))
            z = np.where(is_gold, truth[task], ratio(sums, rest))
            weights = np.where(is_gold, 1, rest.clip(0, 1))
            view.seen[:, DOUBT] = 1 - chance_of_effort(
                Moments.of(worker, len(view.workers), y, z, weights)
            )

    def _fit_workers(self) -> None:
        view = self.view
        worker, count = view.reports["worker"].astype(np.intp), len(view.workers)
        error = view.reports["logit"] - view.seen[worker, BIAS]
        used = view.reports["row"] * _inliers(error)
        if not used.any():
            return
        tried, sums, squares = (np.bincount(worker, used * error**k, count) for k in range(3))
        voice = self._trust(np.arange(count)) * tried
        usual = voice @ ratio(squares, tried) / voice.sum() + 1e-6
        logs = np.log((squares + _PRIOR_REPORTS * usual) / (tried + _PRIOR_REPORTS))
        logs -= np.average(logs, weights=voice)
        # Modest differences are believed only in part: workers who agree may share their errors.
        real = np.average(logs**2 - 2 * tried / (tried + _PRIOR_REPORTS) ** 2, weights=voice)
        view.seen[:, LOG_VARIANCE] = logs * min(np.sqrt(max(real, 0)) / _CLEAR_DIFFERENCE, 1)

        # Empirical Bayes: biases are believed as far as they differ by more than luck would do.
        old = view.seen[:, BIAS]
        found, luck = old + ratio(sums, tried), usual / tried.clip(1e-9)
        excess = voice @ (found**2 - luck) - 2 * np.sqrt(2) * np.linalg.norm(voice * luck)
        between = max(excess / voice.sum(), 0)
        bias = old + _DAMPING * (found * between / (between + luck) - old)
        # The crowd as a whole is taken to have none, leaving out those who are far from the rest.
        gaps = np.abs(bias - median(bias, voice))
        is_near = gaps <= max(FENCE * median(gaps, voice), 4 * usual**0.5)
        anchor = np.average(bias, weights=voice * is_near)
        view.seen[:, BIAS] = bias - anchor

    def _fit_noise(self, sample: Indices) -> None:
        a, view = self.arrays, self.view
        belief = a.belief[sample]
        freedom = (belief[:, COUNT] - 1).clip(0).sum()
        width = np.ptp(np.quantile(belief[:, MEAN], [0.05, 0.95])) / 3.3
        # Until reports have been compared, one is taken to say little about its task.
        scatter = np.minimum(belief[:, SCATTER], belief[:, COUNT] * FENCE**2).sum()
        noise = np.sqrt((scatter + 1) / (freedom + 1))
        a.classes[NOISE, :2] = noise, width
        gaps = self.scale.units(view.reports["value"]) - a.belief[view.reports["task"], MEAN]
        sound = view.reports["value"][np.abs(gaps) <= np.abs(gaps).min() + FENCE]
        ends = np.array([sound.min(), sound.max(), *self._outcomes[1:]])
        a.classes[RANGE, :2] = ends.min(), ends.max()

    def _calibrate(self) -> None:
        """The line from the consensus to the outcomes, and the error that is left."""
        view, totals = self.view, self.arrays.totals[0]
        gold = np.flatnonzero((view.tasks["outcome"] > UNKNOWN) & (view.tasks["reports"] > 0))
        shared, count = _SHARED_VARIANCE * view.classes[NOISE, 0] ** 2, len(gold)
        totals["slope"], totals["intercept"], totals["shared_error"] = 1, 0, shared
        if not count:
            return
        mean, own = view.belief[gold, MEAN], self._variance(gold)[0]
        error = self.scale.units(self._truth(gold)) - mean
        gaps = error - np.median(error)
        reach = FENCE * max(np.median(np.abs(gaps)), 1)
        error += gaps.clip(-reach, reach) - gaps
        variance = (count * error.var() + _PRIOR_OUTCOMES * (own.mean() + shared)) / (count + 1)
        offset, sizes = _significant(error.mean(), variance / count), mean - mean.mean()
        tilt = 0.0
        if count > _PRIOR_OUTCOMES and (extent := sizes @ sizes):
            tilt = _significant(
                sizes @ error / extent, max(variance, sizes**2 @ error**2 / extent / 2) / extent
            )
        totals["slope"], totals["intercept"] = 1 + tilt, offset - tilt * mean.mean()
        squares = (error - self._correction(mean)) ** 2 * (1 + 3 / count)
        left = count * max(np.average(squares - own, weights=(own + shared) ** -2), 0)
        totals["shared_error"] = (left + _PRIOR_OUTCOMES * shared) / (count + _PRIOR_OUTCOMES)

    def _correction(self, mean: Floats) -> Floats:
        totals = self.arrays.totals[0]
        return np.asarray(totals["intercept"] + (totals["slope"] - 1) * mean)

    def _truth(self, tasks: Indices) -> Floats:
        return np.asarray(self._outcomes[self.arrays.tasks["outcome"][tasks].clip(0)])

    def _trust(self, workers: Indices) -> Floats:
        effort = (1 - self.arrays.seen[workers, DOUBT]).clip(_LEAST_TRUST)
        return np.asarray(effort * self.arrays.workers["weight"][workers])

    def _tolerance(self) -> float:
        """How near counts as right: a usual report's standard error."""
        return float(self.arrays.classes[NOISE, 0])

    def _variance(self, tasks: Indices) -> tuple[Floats, Floats]:
        """Of each task's mean, with its degrees of freedom."""
        belief, noise = self.arrays.belief[tasks], self.arrays.classes[NOISE, 0]
        freedom = _PRIOR_SCATTER + (belief[:, COUNT] - 1).clip(0)
        variance = (_PRIOR_SCATTER * noise**2 + belief[:, SCATTER]) / freedom
        return variance / belief[:, WEIGHT].clip(0.05), freedom + _PRIOR_SCATTER


class BoundedMean(WeightedMean):
    """For ratings. No result is beyond the lowest or highest rating that has been given."""

    is_bounded = True


def _ranks(values: Floats, ladder: Floats) -> Floats:
    """Twice each one's place in a sorted array, which is far quicker to search in order."""
    ordered, ranks = values[order := np.argsort(values)], np.empty(len(values))
    ranks[order] = np.searchsorted(ladder, ordered) + np.searchsorted(ladder, ordered, "right")
    return ranks


def _inliers(gaps: Floats) -> Floats:
    return np.asarray((2 - np.abs(gaps) / FENCE).clip(0, 1))


def _significant(estimate: float, variance: float) -> float:
    """Shrunk, to 0 if it is within twice its own error (James and Stein)."""
    return estimate * max(0, 1 - 4 * variance / estimate**2) if estimate else 0.0
