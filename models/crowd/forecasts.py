"""Consensus on probabilities: a mean of log-odds, weighted by each forecaster's score.

A forecast's merit is how far its Brier score beats the mean of its task's. It is scored against
the outcome or, until there is one, against the sharpened consensus of the other forecasts.
"""

import math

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
from trueward.models.crowd.deadlines import is_late_forecast

NO_MERIT_IN_A_WORKER = 20.0  # A prior, in forecasts.

_LEAST_CHANCE = 0.01
_SHARPENING = 2.0
_WEIGHT_PER_MERIT = 30.0
_FIRMNESS = 4.0  # Of slope 1 and intercept 0, against what the outcomes and the prior say.


@helper
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@kernel
def insert(
    a: Arrays,
    index: NDArray[np.int32],
    tasks: Indices,
    workers: Indices,
    answers: Floats,
    _: Floats,
) -> None:
    for i in range(len(tasks)):
        report, value = a.reports[place(a, index, tasks[i], workers[i])], answers[2, i]
        if supersede(a, report, answers, i):
            chance = min(max(value, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
            report["value"], report["logit"] = value, math.log(chance / (1 - chance))


@helper
def _pool(a: Arrays, t: int) -> tuple[float, float]:
    total = weights = 0.0
    link = a.tasks[t]["first"]
    while link:
        report = a.reports[link - 1]
        worker = a.workers[report["worker"]]
        merit = worker["credit"] / (worker["count"] + NO_MERIT_IN_A_WORKER)
        worker["weight"] = math.exp(_WEIGHT_PER_MERIT * merit)
        if not is_late_forecast(a, report):
            total, weights = total + worker["weight"] * report["logit"], weights + worker["weight"]
        link = report["next"]
    return total, weights


@helper
def _judge(a: Arrays, t: int, total: float, weights: float) -> None:
    """Replace the merits of a task's forecasts."""
    task, whole = a.tasks[t], a.whole[0]
    losses, count, link = 0.0, 0, task["first"]
    while link:
        report = a.reports[link - 1]
        worker = a.workers[report["worker"]]
        worker["credit"] -= report["merit"]
        worker["count"] -= report["row"]
        too_late = is_late_forecast(a, report)
        report["row"] = task["reports"] > 1 and task["outcome"] != VOID and not too_late
        report["merit"], link = 0, report["next"]
        if report["row"]:
            truth = task["outcome"] - 1.0
            if task["outcome"] == UNKNOWN:
                own = worker["weight"]
                others = (total - own * report["logit"]) / max(weights - own, 1e-12 * weights)
                truth = _sigmoid(_SHARPENING * (whole["slope"] * others + whole["intercept"]))
            loss = truth * (1 - report["value"]) ** 2 + (1 - truth) * report["value"] ** 2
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
def refresh(a: Arrays, tasks: Indices, _: Floats, __: Floats) -> None:
    whole = a.whole[0]
    for t in tasks:
        total, weights = _pool(a, t)
        a.tasks[t]["pooled"] = pooled = total / weights if weights else 0.0
        _judge(a, t, total, weights)
        chance = _sigmoid(whole["slope"] * pooled + whole["intercept"])
        whole["moved"] += 2 * abs(chance - a.belief[t, 1])
        a.belief[t, 0], a.belief[t, 1] = 1 - chance, chance


@kernel
def decide(a: Arrays, tasks: Indices, _: Floats, __: Floats) -> None:
    for t in tasks:
        conclude(a, t, a.belief[t])


@kernel
def start(a: Arrays, _: Floats) -> None:
    """Pool with equal weights, so that a bias is found before anyone is rewarded for it."""
    for t in range(a.whole[0]["tasks"]):
        total, weights = _pool(a, t)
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
        gradient = inputs.T @ (outcomes[known] - 1 - chances) - _FIRMNESS * (fit - start)
        curvature = (inputs.T * (chances * (1 - chances))) @ inputs + _FIRMNESS * np.eye(2)
        if prior is not None:
            chances = expit(_SHARPENING * (fit[0] * open_ + fit[1]))
            gradient[1] += (prior - chances).sum() / _SHARPENING
            curvature[1, 1] += (chances * (1 - chances)).sum()
        step = np.linalg.solve(curvature, gradient)
        fit += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    return float(fit[0]), float(fit[1])
