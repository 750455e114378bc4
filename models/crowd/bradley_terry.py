"""Scores for items from comparisons of two, by Bradley and Terry's model."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from trueward.models.crowd.arrays import UNKNOWN, VOID, Arrays, Floats, Indices
from trueward.models.crowd.comparisons import Comparisons
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.distinct import distinct
from trueward.models.crowd.peer_prediction import (
    Moments,
    concordance,
    ratio,
    scores_despite_collusion,
)
from trueward.models.crowd.reputation import Z_95, Reputations
from trueward.models.crowd.scores import FOLDS, Scores
from trueward.models.crowd.task_reports import columns_of, reports_on

ANSWERS = {"left": 1.0, "tie": 0.0, "right": -1.0}
SLOPE, SIDE = range(2)  # The columns of `seen`. The slope is stored less 1.

_SLOPE_VARIANCE = _SIDE_VARIANCE = 0.1  # Of their priors.
_OUTCOME_IN_REPORTS = 5.0
_PRIOR_ITEMS = 10.0  # Whose scores have a variance of 1.
_MOST_VARIANCE = 25.0
_STEPS_PER_UPDATE = 2


class Ranking(NamedTuple):
    """Columns by item. Scores are log-odds, and can be compared only within a group."""

    score: Floats
    low: Floats
    high: Floats
    group: Indices
    reports: Indices


class BradleyTerry(Consensus):
    """A task is two items, as shown. An answer is 1 for the left, -1 for the right, 0 for a tie.

    With s[i] the score of item i, worker w chooses the left one with the chance

        sigmoid(slope[w] * (s[left] - s[right]) + side[w])

    A guesser's slope is 0, and `side` is a liking for the left. A tie is half a win for each.
    Scores have a normal prior, whose variance is estimated, so an item that never lost has a finite
    one. New reports move their two items at once, as in Glickman's rating system, and Newton's
    method fits all items together at each global update.

    Args:
        stored: The arrays of a saved model. Without them it starts empty.

    Examples:
        >>> model, zeros = BradleyTerry(), np.zeros(2)
        >>> model.make_room(tasks=2, workers=1, reports=2, width=4, features=0)
        >>> model.add_pairs([("gold", "silver"), ("bronze", "silver")])
        >>> _ = model.insert(np.arange(2), np.zeros(2, np.intp), np.array([1.0, -1]), zeros, zeros)
        >>> model.fit()
        >>> dict(zip(model.items, (model.scores()[0].round(1) + 0).tolist()))
        {'gold': 0.3, 'silver': 0.0, 'bronze': -0.3}

    References:
        R. A. Bradley and M. E. Terry. Rank analysis of incomplete block designs. Biometrika 39,
        1952.

        M. E. Glickman. Parameter estimation in large dynamic paired comparison experiments.
        Applied Statistics 48(3), 1999.
    """

    def __init__(self, stored: Arrays | None = None) -> None:
        super().__init__(stored)
        self.items: dict[str, int] = {}
        self.pairs = self._room = np.zeros((0, 2), np.intp)
        """By task: the numbers of its left and right items."""
        self._homes = np.zeros(0, np.intp)
        """By item: twice its first task, plus its side there. That row of `belief` stores it."""
        self._outcomes: Floats = np.full(1, np.nan)

    def add_pairs(self, pairs: Sequence[tuple[str, str]]) -> None:
        """The items of the next tasks. A model must be told of all, also when it was stored."""
        items, known = self.items, len(self.items)
        new = np.array([items.setdefault(item, len(items)) for pair in pairs for item in pair], int)
        numbers, first = np.unique(new, return_index=True)
        self._homes = np.append(self._homes, self.pairs.size + first[numbers >= known])
        start, end = len(self.pairs), len(self.pairs) + len(pairs)
        if end > len(self._room):  # By doubling, or each new task would copy all before it.
            self._room = np.pad(self.pairs, ((0, 2 * end - start), (0, 0)))
        self._room[start:end] = new.reshape(-1, 2)
        self.pairs = self._room[:end]

    def width_for(self, classes: Sequence[str]) -> int:
        return 4

    def describe_classes(self, classes: Sequence[str], prior: Floats | None) -> None:
        self.classes, self._outcomes = (
            classes,
            np.array([np.nan, *(ANSWERS.get(name, np.nan) for name in classes)]),
        )

    @property
    def prior_variance(self) -> float:
        return float(np.exp(self.arrays.classes[0, 0]))

    def scores(self, items: Indices | slice = slice(None)) -> tuple[Floats, Floats]:
        """With their variances."""
        task, side = np.divmod(self._homes[items], 2)
        variances = self.arrays.belief[task, 2 + side]
        return self.arrays.belief[task, side], np.where(variances, variances, self.prior_variance)

    def differences(self, pairs: Indices) -> tuple[Floats, Floats]:
        """The left score less the right, with its variance."""
        if pairs.size < len(self.items):
            scores, variances = self.scores(pairs.T)
        else:
            scores, variances = (column.take(pairs.T) for column in self.scores())
        return scores[0] - scores[1], variances[0] + variances[1]

    def estimates(self, tasks: Indices) -> Floats:
        """The better side, as in an answer, and the chance that the left item is the better."""
        gap, variance = self.differences(self.pairs[tasks])
        truth = self._truth(tasks)
        found = np.stack([np.sign(gap.round(6)), ndtr(gap / np.sqrt(variance))])
        return np.where(np.isnan(truth), found, [truth, (1 + truth) / 2]).T

    def ranking(self) -> Ranking:
        """Scores have a mean of 0 in each group of items that answers or outcomes link."""
        tasks, scores = self.view.tasks, self.scores()[0]
        is_used = (tasks["reports"] > 0) & (tasks["outcome"] != VOID) | (tasks["outcome"] > UNKNOWN)
        graph = Comparisons(self.pairs[is_used], len(self.items))
        groups, curvature = graph.groups(), self._pair_terms()[1][is_used]
        variances = graph.variances(curvature, 1 / self.prior_variance, groups)
        margins = Z_95 * np.sqrt(np.where(variances, variances, self.prior_variance))
        scores = scores - (np.bincount(groups, scores) / np.bincount(groups))[groups]
        reports = graph.sums(tasks["reports"][is_used]).astype(np.intp)
        return Ranking(scores, scores - margins, scores + margins, groups, reports)

    def biases(self) -> Floats:
        """How much more than half the time each worker would choose the left of two equal items."""
        return np.asarray(np.tanh(self.view.seen[:, SIDE] / 2) / 2)

    def reputations(self) -> Reputations:
        view = self.view
        worker, y = view.reports["worker"], view.reports["value"]
        rings = view.workers["ring"]
        z = np.sign(self._references(np.where(rings, rings, np.arange(len(rings))) % FOLDS))
        known, z = 1.0 * ~np.isnan(z), np.nan_to_num(z)
        hits = np.bincount(worker, known * (1 - np.abs(y - z) / 2), len(rings))
        moments = Moments.of(worker, len(rings), y, z, known)
        return concordance(moments, hits, view.workers["reports"])

    def credit_for(self, reports: Indices) -> tuple[Floats, Floats]:
        chosen = self.arrays.reports[reports]
        return chosen["merit"].astype(float), chosen["row"] * 1.0

    def agreement(self, first: Indices, second: Indices) -> Floats:
        values = self.arrays.reports["value"]
        return np.asarray(1 - (values[first] - values[second]) ** 2 / 4)

    def score(self, rule: Any, folds: Indices, *, trust_majority: bool) -> Scores:
        view = self.view
        worker, y = view.reports["worker"], view.reports["value"]
        weights = view.workers["weight"] * (1 + view.seen[:, SLOPE]).clip(0.01, 1) ** 2
        references = partial(self._references, folds)
        return scores_despite_collusion(self, y, references, folds[worker], weights[worker])

    def blind_score(self, rule: Any) -> float:
        return 0.0

    def _references(self, folds: Indices, is_used: NDArray[np.bool_] | bool = True) -> Floats:
        """For each report, its outcome, or the lead that the other folds give the left item.

        They are ranked by least squares, from nothing, so no trace of the report is in it.
        """
        view, graph = self.view, Comparisons(self.pairs, len(self.items))
        task, worker, y = columns_of(view.reports)
        weights = view.workers["weight"][worker] * (view.tasks["outcome"][task] != VOID) * is_used
        z, fold = np.full(len(y), np.nan), folds[worker]
        for own in (fold == number for number in np.unique(fold)):
            wins, games = (
                np.bincount(task, ~own * w, len(self.pairs)) for w in (weights * y, weights)
            )
            lead = graph.differences(graph.solve(games, graph.gains(wins), 1.0))
            is_known = (graph.sums(games) > 0)[self.pairs].any(axis=1)
            z[own] = np.where(is_known, lead.clip(-1, 1), np.nan)[task[own]]
        return np.where(view.tasks["outcome"][task] == UNKNOWN, z, self._truth(task))

    def _start(self) -> None:
        self.view.reports["logit"] = 2 + self.view.reports["value"]

    def _learn(self, tasks: Indices) -> None:
        """`logit` is 2 plus the answer that the scores have had, or 0 if they have had none."""
        a = self.arrays
        tasks = distinct(tasks[a.tasks["outcome"][tasks] != VOID])
        places, rows = reports_on(a.tasks, a.reports, tasks)
        is_new = a.reports["logit"][places] != 2 + a.reports["value"][places]
        if not is_new.any():
            return
        reports, pairs = a.reports[places[is_new]], self.pairs[tasks[rows[is_new]]]
        gap, variance = self.differences(pairs)
        gain, curvature = self._terms(reports["worker"], reports["value"], gap, variance)
        items, ends = np.unique(pairs, return_inverse=True)
        graph, (scores, variances) = (
            Comparisons(ends.reshape(-1, 2), len(items)),
            self.scores(items),
        )
        variances = 1 / (1 / variances + graph.sums(curvature))
        self._store(items, scores + (variances * graph.gains(gain)).clip(-1, 1), variances)
        a.reports["logit"][places[is_new]] = 2 + reports["value"]

    def _decide(self, tasks: Indices) -> None:
        records, (side, chance) = self.arrays.tasks, self.estimates(tasks).T
        records["label"][tasks], records["confidence"][tasks] = side, np.maximum(chance, 1 - chance)
        super()._decide(tasks)

    def _fit_globals(self, sample: Indices) -> None:
        if len(self.pairs):
            for _ in range(_STEPS_PER_UPDATE):
                self._fit_items()
                self._fit_workers()

    def _fit_items(self) -> None:
        """A step of Newton's method, and one for the variance of the prior."""
        view, graph = self.view, Comparisons(self.pairs, len(self.items))
        scores, prior, (gain, curvature) = self.scores()[0], self.prior_variance, self._pair_terms()
        step = graph.solve(curvature, graph.gains(gain) - scores / prior, 1 / prior).clip(-1, 1)
        scores, variances = scores + step, 1 / (graph.sums(curvature) + 1 / prior)
        self._store(slice(None), scores, variances)
        view.totals["moved"] += np.abs(step).mean() * len(gain) / 20
        informed = (1 - variances / prior).sum()  # MacKay's number of well-determined parameters.
        found = (scores @ scores + _PRIOR_ITEMS) / (informed + _PRIOR_ITEMS)
        view.classes[0, 0] = np.log(np.clip(found, 0.25, _MOST_VARIANCE))

    def _fit_workers(self) -> None:
        """A step for each slope and side, against scores from which each report is taken out."""
        view, count = self.view, len(self.view.workers)
        if not len(view.reports):
            return
        task, worker, y = columns_of(view.reports)
        gap, variance = (column[task] for column in self.differences(self.pairs))
        gain, curvature = self._terms(worker, y, gap, variance)
        gap -= gain * variance / (1 - curvature * variance).clip(0.25)
        truth = self._truth(np.arange(len(view.tasks)))[task]
        is_live = (view.tasks["outcome"] != VOID)[task]
        gap = np.where(np.isnan(truth), gap, truth * np.maximum(np.abs(gap), 2))
        is_checked = is_live & (np.abs(gap) > 0.1)
        merits = is_checked * (1 + y * np.sign(gap)) / 2
        view.reports["row"], view.reports["merit"] = is_checked, merits
        view.workers["credit"] = np.bincount(worker, merits, count)
        view.workers["count"] = np.bincount(worker, is_checked, count)

        slope, side = view.seen[:, SLOPE], view.seen[:, SIDE]
        lean = np.tanh(((1 + slope[worker]) * gap + side[worker]) / 2)
        gain, curvature = is_live * (y - lean) / 2, is_live * (1 - lean**2) / 4
        for column, by, prior in ((slope, gap, _SLOPE_VARIANCE), (side, 1, _SIDE_VARIANCE)):
            rise = np.bincount(worker, gain * by, count) - column / prior
            step = rise / (np.bincount(worker, curvature * by**2, count) + 1 / prior)
            column += 0.7 * step.clip(-1, 1)
        # Only products of slopes and scores are seen, so the usual slope is made 1.
        slopes, voice = (1 + slope).clip(0), view.workers["reports"] * view.workers["weight"]
        usual = ratio(voice @ slopes**2, voice @ slopes)
        slope[:] = slopes / usual - 1 if usual else 0

    def _pair_terms(self) -> tuple[Floats, Floats]:
        """The sums of `_terms` by task, with what its outcome adds."""
        view, (gap, variance), count = self.view, self.differences(self.pairs), len(self.pairs)
        truth, lean = self._truth(np.arange(count)), np.tanh(gap / 2)
        (task, worker, y), is_live = columns_of(view.reports), view.tasks["outcome"] != VOID
        terms = self._terms(worker, y, gap[task], variance[task])
        gain, curvature = (is_live * np.bincount(task, term, count) for term in terms)
        return (
            gain + _OUTCOME_IN_REPORTS * np.nan_to_num(truth - lean) / 2,
            curvature + _OUTCOME_IN_REPORTS * ~np.isnan(truth) * (1 - lean**2) / 4,
        )

    def _terms(
        self, workers: Indices, y: Floats, gap: Floats, variance: Floats
    ) -> tuple[Floats, Floats]:
        """The gradient and curvature of each report's log-likelihood, in its pair's difference."""
        seen, weight = self.arrays.seen, self.arrays.workers["weight"][workers]
        slope = 1 + seen[:, SLOPE][workers]
        slope /= np.sqrt(1 + np.pi / 8 * slope**2 * variance)  # Averaged over the unsure scores.
        lean = np.tanh((slope * gap + seen[:, SIDE][workers]) / 2)
        return weight * slope * (y - lean) / 2, weight * slope**2 * (1 - lean**2) / 4

    def _store(self, items: Indices | slice, scores: Floats, variances: Floats) -> None:
        task, side = np.divmod(self._homes[items], 2)
        self.arrays.belief[task, side], self.arrays.belief[task, 2 + side] = scores, variances

    def _truth(self, tasks: Indices) -> Floats:
        return np.asarray(self._outcomes[self.arrays.tasks["outcome"][tasks].clip(0)])
