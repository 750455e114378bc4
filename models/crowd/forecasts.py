"""Consensus on probabilities, by a weighted mean of log-odds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from trueward.models.compiled import helper, kernel
from trueward.models.crowd.arrays import (
    UNKNOWN,
    VOID,
    Arrays,
    Floats,
    Indices,
    conclude,
    place,
    supersede,
)
from trueward.models.crowd.categorical import CategoricalConsensus
from trueward.models.crowd.channel import FEWEST_TASKS
from trueward.models.crowd.deadlines import is_late_forecast
from trueward.models.crowd.forecasting import PRIOR_FORECASTS, WEIGHT_PER_MERIT, Forecasting
from trueward.models.crowd.label_switching import Naming
from trueward.models.crowd.reputation import Reputations, cohens_kappa
from trueward.models.crowd.rules import Rule, scores_by_truth
from trueward.models.crowd.votes import as_shares

_LEAST_CHANCE = 0.01
_SHARPENING = 2.0
_MOST_STRETCH = 5.0
_RIDGE = 4.0  # Of slope 1 and intercept 0, against what the outcomes and the prior say.

_Sums = tuple[float, float, float, float]
"""Of a task's forecasts: weighted log-odds, their weights, plain values, and their number."""


class LogOddsPool(Forecasting, CategoricalConsensus):
    """A logarithmic opinion pool of yes-or-no forecasts, weighted by skill and recalibrated.

    With p[w] the forecast of worker w, the consensus on a task is

        sigmoid(slope * sum(weight[w] * logit(p[w])) / sum(weight[w]) + intercept)

    A forecast's *merit* is how far its Brier score beats the mean of its task's. It is scored
    against the outcome or, until there is one, against a surrogate for it: a reference made of the
    other forecasts, stretched until its mean is 0 for a no and 1 for a yes. Without the stretch,
    forecasting what the others will say would beat an honest forecast.
    `weight[w]` is exp(30 * the worker's mean merit). The slope and intercept are a logistic
    regression on the outcomes, which starts from 1 and 0; see `recalibrate`.

    Args:
        stored: The arrays of a saved model. Without them it starts empty.

    Attributes:
        prior: The expected shares of no and yes, or None. It moves the intercept.

    Examples:
        With equal weights, odds of 1 to 1 and 9 to 1 would pool to 3 to 1.

        >>> model, zeros = LogOddsPool(), np.zeros(2)
        >>> model.make_room(tasks=1, workers=2, reports=2, width=2, features=0)
        >>> _ = model.insert(np.array([0, 0]), np.arange(2), np.array([0.5, 0.9]), zeros, zeros)
        >>> model.fit()
        >>> model.estimates(np.arange(1)).round(2).tolist()
        [[0.29, 0.71]]

    References:
        V. A. Satopää, J. Baron, D. P. Foster, B. A. Mellers, P. E. Tetlock and L. H. Ungar.
        Combining multiple probability predictions using a simple logit model. International
        Journal of Forecasting 30(2), 2014.
    """

    def fit(self) -> None:
        super().fit()
        self.refresh(np.arange(len(self.view.tasks)))  # With the last slope and intercept.

    def reputations(self) -> Reputations:
        """The mean merit. Accuracy and flags go by the side of a half that each forecast took."""
        return self._by_merit(cohens_kappa(self.view, self.are_late(self.view.reports)))

    def outcome_scores(self, rule: Rule, tasks: Indices, answers: Sequence[float]) -> Floats:
        chances, outcomes = np.array(answers, float), self.view.tasks["outcome"]
        rows, truth = np.c_[1 - chances, chances], (np.arange(len(tasks)), outcomes[tasks] - 1)
        if rule == "output-agreement" or rule == "correlated-agreement":
            return np.asarray(rows[truth] - 0.5 + self.blind_score(rule))
        shares = self.prior
        if shares is None and rule == "one-over-prior":
            shares = as_shares(np.bincount(outcomes[outcomes > UNKNOWN] - 1, minlength=2) + 5.0)
        return np.asarray(scores_by_truth(rule, rows, np.asarray(shares))[truth])

    def silent_scores(self, rule: Rule, tasks: Indices) -> Floats:
        return np.full(len(tasks), self.blind_score(rule))

    def naming(self) -> Naming:
        return Naming(np.arange(2), bool(self.arrays.totals[0]["slope"] < 0), disputed=False)

    def _insert(self, tasks: Indices, workers: Indices, answers: Floats) -> None:
        _insert(self.arrays, self._index, tasks, workers, answers)

    def _start(self) -> None:
        _pool_equally(self.arrays)
        self._update_globals()

    def _learn(self, tasks: Indices) -> None:
        _refresh(self.arrays, tasks)

    def _decide(self, tasks: Indices) -> None:
        _decide(self.arrays, tasks)

    def _fit_globals(self, sample: Indices) -> None:
        tasks, totals = self.arrays.tasks, self.arrays.totals[0]
        prior = None if self.prior is None else float(self.prior[1])
        slope, intercept = recalibrate(tasks["pooled"][sample], tasks["outcome"][sample], prior)
        totals["moved"] += abs(intercept - totals["intercept"]) * totals["tasks"]
        totals["moved"] += abs(slope - totals["slope"]) * totals["tasks"]
        totals["centre"] = tasks["pooled"][sample].sum() / max(len(sample), 1)
        totals["slope"], totals["intercept"], totals["overturned"] = slope, intercept, slope < 0
        self._fit_surrogate(sample, prior)

    def _fit_surrogate(self, sample: Indices, prior: float | None) -> None:
        """Two answers' covariance is the outcome's variance times each one's gap from no to yes."""
        totals, sums = self.arrays.totals[0], np.zeros(6)
        _add_moments(self.arrays, sample, sums)
        own, reference, yes, with_others, with_reference = sums[1:] / max(sums[0], 1e-9)
        among, share = with_others - own**2, yes if prior is None else prior
        covariance, totals["stretch"], totals["offset"] = (
            abs(with_reference - own * reference),
            0,
            0,
        )
        if len(sample) >= FEWEST_TASKS and among > 0 and covariance > 0:
            factor = np.clip(np.sqrt(among * share * (1 - share)) / covariance, 1, _MOST_STRETCH)
            totals["stretch"], totals["offset"] = factor - 1, share - factor * reference


@helper
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@kernel
def _insert(
    a: Arrays, index: NDArray[np.int32], tasks: Indices, workers: Indices, answers: Floats
) -> None:
    for i in range(len(tasks)):
        report, value = a.reports[place(a, index, tasks, workers, i)], answers[2, i]
        if supersede(a, report, answers, i):
            chance = min(max(value, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
            report["value"], report["logit"] = value, math.log(chance / (1 - chance))


@helper
def _weight(a: Arrays, report: Any) -> float:
    worker = a.workers[report["worker"]]
    merit = worker["credit"] / (worker["count"] + PRIOR_FORECASTS)
    return float(worker["weight"] * math.exp(WEIGHT_PER_MERIT * merit))


@helper
def _pool(a: Arrays, t: int) -> _Sums:
    total = weights = plain = voices = 0.0
    link = a.tasks[t]["first"]
    while link:
        report = a.reports[link - 1]
        if not is_late_forecast(a, report):
            weight, voice = _weight(a, report), a.workers[report["worker"]]["weight"]
            total, weights = total + weight * report["logit"], weights + weight
            plain, voices = plain + voice * report["value"], voices + voice
        link = report["next"]
    return total, weights, plain, voices


@helper
def _reference(a: Arrays, report: Any, own: float, sums: _Sums) -> tuple[float, float]:
    """From the other forecasts: the reference, and their plain mean, which is half of it.

    The other half is their pool, sharpened away from the project's mean. Sharpened away from a
    half, it would reward leaning as the crowd leans, which would make the crowd lean further.
    """
    (total, weights, plain, voices), totals = sums, a.totals[0]
    others = (total - own * report["logit"]) / max(weights - own, 1e-12 * weights)
    others += (_SHARPENING - 1) * (others - totals["centre"])
    voice = a.workers[report["worker"]]["weight"]
    mean = (plain - voice * report["value"]) / max(voices - voice, 1e-12)
    pooled = _sigmoid(totals["slope"] * others + totals["intercept"])
    return (pooled + (mean if totals["slope"] >= 0 else 1 - mean)) / 2, mean


@kernel
def _add_moments(a: Arrays, tasks: Indices, moments: Floats) -> None:
    for t in tasks:
        sums, link = _pool(a, t), a.tasks[t]["first"]
        while link:
            report = a.reports[link - 1]
            voice, link = a.workers[report["worker"]]["weight"], report["next"]
            if sums[3] > voice + 1e-6 and not is_late_forecast(a, report):
                reference, mean = _reference(a, report, _weight(a, report), sums)
                yes = _sigmoid(a.totals[0]["slope"] * report["logit"] + a.totals[0]["intercept"])
                own = report["value"]
                for i, term in enumerate((1.0, own, reference, yes, own * mean, own * reference)):
                    moments[i] += voice * term


@helper
def _update_merits(a: Arrays, t: int, sums: _Sums) -> None:
    """Replace the merits of a task's forecasts."""
    task, totals = a.tasks[t], a.totals[0]
    losses, count, link = 0.0, 0, task["first"]
    while link:
        report = a.reports[link - 1]
        worker, own = a.workers[report["worker"]], _weight(a, report)
        worker["credit"] -= report["merit"]
        worker["count"] -= report["row"]
        too_late = is_late_forecast(a, report)
        report["row"] = task["reports"] > 1 and task["outcome"] != VOID and not too_late
        report["merit"], link = 0, report["next"]
        if report["row"]:
            truth = task["outcome"] - 1.0
            if task["outcome"] == UNKNOWN:
                truth = _reference(a, report, own, sums)[0]
                truth += totals["stretch"] * truth + totals["offset"]
            loss = truth * (1 - report["value"]) ** 2 + (1 - truth) * report["value"] ** 2
            loss += report["lag"]
            report["merit"], losses, count = -loss, losses + loss, count + 1
    link = task["first"]
    while link:
        report = a.reports[link - 1]
        if report["row"]:
            report["merit"] += losses / count
            a.workers[report["worker"]]["credit"] += report["merit"]
            a.workers[report["worker"]]["count"] += 1
        link = report["next"]


@kernel
def _refresh(a: Arrays, tasks: Indices) -> None:
    totals = a.totals[0]
    for t in tasks:
        sums = _pool(a, t)
        a.tasks[t]["pooled"] = pooled = sums[0] / sums[1] if sums[1] else 0.0
        _update_merits(a, t, sums)
        chance = _sigmoid(totals["slope"] * pooled + totals["intercept"])
        totals["moved"] += 2 * abs(chance - a.belief[t, 1])
        a.belief[t, 0], a.belief[t, 1] = 1 - chance, chance


@kernel
def _decide(a: Arrays, tasks: Indices) -> None:
    for t in tasks:
        conclude(a, t, a.belief[t])


@kernel
def _pool_equally(a: Arrays) -> None:
    """Pool with equal weights, so that a bias is found before anyone is rewarded for it."""
    for t in range(a.totals[0]["tasks"]):
        total, weights, _, _ = _pool(a, t)
        a.tasks[t]["pooled"] = total / weights if weights else 0.0


def recalibrate(pooled: Floats, outcomes: Indices, prior: float | None) -> tuple[float, float]:
    """The slope and intercept that turn pooled log-odds into the chance of a yes.

    Outcomes inform both. The prior moves the intercept, until the open questions average to it.
    """
    known = outcomes > UNKNOWN
    inputs = np.stack([pooled[known], np.ones(known.sum())], axis=1)
    open_, start = pooled[outcomes == UNKNOWN], np.array([1.0, 0.0])
    fit = start.copy()
    for _ in range(25):
        chances = expit(inputs @ fit)
        gradient = inputs.T @ (outcomes[known] - 1 - chances) - _RIDGE * (fit - start)
        curvature = (inputs.T * (chances * (1 - chances))) @ inputs + _RIDGE * np.eye(2)
        if prior is not None:
            chances = expit(_SHARPENING * (fit[0] * open_ + fit[1]))
            gradient[1] += (prior - chances).sum() / _SHARPENING
            curvature[1, 1] += (chances * (1 - chances)).sum()
        step = np.linalg.solve(curvature, gradient)
        fit += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return float(fit[0]), float(fit[1])
