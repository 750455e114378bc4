"""Calibration: makes the confidence in a label the chance that it is right.

The model takes errors to be independent and a crowd to be right on the whole, and so is too sure.
Its log-odds are divided by a **temperature**, and a share of tasks is taken to be **misleading**,
with reports that say nothing. Both follow from how far errors are shared, and then from outcomes.
"""

import numpy as np
from scipy.special import softmax, xlogy

from trueward.models.compiled import helper, kernel
from trueward.models.crowd.arrays import UNKNOWN, Arrays, Indices
from trueward.models.crowd.likelihood import crowd_accuracy
from trueward.models.crowd.sampling import sample_of

FEWEST_OUTCOMES = 30
"""With fewer, how often the consensus is right is known to no better than about 0.15."""

_CROWD_IN_A_RATE = 3.0
# Measured against the consensus, which hides most of them, shared errors look far too few.
_HEAT_PER_SHARED_ERROR, _MISLEADING_PER_SHARED_ERROR = 20.0, 20.0
_MOST_HEAT, _MOST_HEAT_WITH_SUBTYPES = 0.6, 0.2  # Subtypes have allowed for much of it.
_MOST_MISLEADING = 0.5
_LARGEST_PANEL, _TASKS_OF_A_PANEL, _OUTCOMES_FOR_A_PANEL = 8, 50, 15
_SHARED_ERROR_OF_A_PANEL, _REPORTS_IN_A_BUSY_PANEL = 0.06, 300

_MODEL_IN_OUTCOMES, _MOST_OUTCOMES = 10.0, 1000
_SLOPES, _SPREAD_OF_LOG_SLOPES = 2 ** np.linspace(-3, 2, 21), 0.7
_SHARES, _SPREAD_OF_SHARES = np.linspace(0, 0.99, 25) ** 2, 0.3
_Z_OF_A_BIAS, _LEAST_BIAS, _BIAS_OF_A_PANEL = 4.0, 0.15, 0.25


def gold_tasks(view: Arrays) -> Indices:
    """Those that have both reports and an outcome."""
    return np.flatnonzero((view.tasks["outcome"] > UNKNOWN) & (view.tasks["reports"] > 0))


@helper
def temperature(a: Arrays, voters: float) -> float:
    """Kish's design effect: each further report partly repeats the others' mistakes."""
    totals = a.totals[0]
    most = _MOST_HEAT if totals["subtypes"] == 1 else _MOST_HEAT_WITH_SUBTYPES
    heat = min(_HEAT_PER_SHARED_ERROR * totals["shared_error"], most)
    return float(1 + heat * max(voters - 1, 0))


def misleading_share(view: Arrays) -> float:
    """Before outcomes. A whole subtype may be in the wrong class, the more so with few workers."""
    totals, workers = view.totals[0], max(view.workers["weight"].sum(), 1)
    share = _MISLEADING_PER_SHARED_ERROR * totals["shared_error"] / workers
    return float(min(share, _MOST_MISLEADING)) if totals["subtypes"] > 1 else 0.0


def is_correlated_panel(view: Arrays) -> bool:
    """Whether a few workers err together so much that only outcomes can show who is best."""
    is_panel = len(view.workers) <= _LARGEST_PANEL and len(view.tasks) >= _TASKS_OF_A_PANEL
    return bool(is_panel and view.totals[0]["shared_error"] >= _SHARED_ERROR_OF_A_PANEL)


def is_busy_panel(view: Arrays) -> bool:
    """Whether a few workers have so many reports each that luck plays little part in them."""
    workers = len(view.workers)
    return workers <= _LARGEST_PANEL and len(view.reports) >= _REPORTS_IN_A_BUSY_PANEL * workers


def needs_a_vote(view: Arrays) -> bool:
    return is_correlated_panel(view) and len(gold_tasks(view)) < _OUTCOMES_FOR_A_PANEL


def some_gold(view: Arrays) -> Indices:
    gold = gold_tasks(view)
    return gold[sample_of(len(gold), _MOST_OUTCOMES)]


def fit_to_outcomes(view: Arrays, gold: Indices) -> tuple[float, float]:
    """The slope on log-odds and the misleading share that best foretell which labels are right.

    The tasks' `chances` must have been made with neither. The unchecked model counts as a prior.
    """
    chances, usual = view.chances[gold].astype(float), misleading_share(view)
    is_right = chances.argmax(axis=1) == view.tasks["outcome"][gold] - 1
    flat, top = 1 / (1 - view.classes[2]).sum(), chances.max(axis=1)
    right = is_right + _MODEL_IN_OUTCOMES / len(gold) * (top + usual * (flat - top))
    wrong = 1 + _MODEL_IN_OUTCOMES / len(gold) - right
    logs, shares = np.log(chances + np.finfo(np.float32).tiny), np.append(_SHARES, usual)
    tops = np.array([softmax(slope * logs, axis=1).max(axis=1) for slope in _SLOPES])[:, None]
    tops = tops + shares[:, None] * (flat - tops)
    fit = (xlogy(right, tops) + xlogy(wrong, 1 - tops + 1e-9)).sum(axis=2)
    fit -= (np.log(_SLOPES)[:, None] / _SPREAD_OF_LOG_SLOPES) ** 2 / 2
    fit -= ((shares - usual) / _SPREAD_OF_SHARES) ** 2 / 2
    slope, share = np.unravel_index(fit.argmax(), fit.shape)
    return float(_SLOPES[slope]), float(shares[share])


def unresolved_weight(view: Arrays) -> float:
    """What a task with no outcome should count for in its workers' records, where one with does 1.

    Outcomes may show that agreement flatters some workers and wrongs others, by a bias of size b.
    However many reports it rests on, it then tells no more than 1 / (4 b²) outcomes would.

    References:
        K. Nigam, A. K. McCallum, S. Thrun and T. Mitchell. Text classification from labeled and
        unlabeled documents using EM. Machine Learning 39, 2000.
    """
    reports = view.reports[(view.tasks["outcome"] > UNKNOWN)[view.reports["task"]]]
    reports = reports[(reports["discount"] == 0) & (view.workers["ring"][reports["worker"]] == 0)]
    task, worker, label = reports["task"], reports["worker"], reports["value"].astype(np.intp)
    error = (view.tasks["outcome"][task] == label + 1) - view.belief[task, label]
    # Less the task's mean, since trick questions are hard for everyone alike.
    error -= (np.bincount(task, error) / np.bincount(task).clip(1))[task]
    count, total, squares, fourths = (np.bincount(worker, error**n) for n in (0, 1, 2, 4))
    together, pairs = (total**2 - squares).sum(), count @ (count - 1)
    noise = np.sqrt(2 * (squares**2 - fourths).clip(0).sum())
    bias = together / max(pairs, 1)  # Squared.
    if is_correlated_panel(view) and not needs_a_vote(view):
        bias = max(bias, _BIAS_OF_A_PANEL**2)
    elif together <= _Z_OF_A_BIAS * noise or bias < _LEAST_BIAS**2:
        return 1.0
    sizes = view.workers["reports"]
    return float(min(sizes.sum() / (sizes @ sizes) / (4 * bias), 1))


@kernel
def shared_error(a: Arrays, tasks: Indices) -> float:
    """The correlation between two workers' errors on one task, beyond what their rates explain."""
    together = alone = 0.0
    subtypes, weight = a.totals[0]["subtypes"], a.totals[0]["unresolved_weight"]
    prior = _CROWD_IN_A_RATE * crowd_accuracy(a)
    for t in tasks:
        for k in range(a.belief.shape[1]):
            if not a.tasks[t]["counted"] or a.belief[t, k] < 0.01:
                continue
            total = squares = 0.0
            link, count, own = a.tasks[t]["first"], 0, weight * a.belief[t, k]
            while link:
                report = a.reports[link - 1]
                link, row = report["next"], a.rows[report["worker"], k]
                if report["discount"] or a.workers[report["worker"]]["ring"]:
                    continue  # Their weights already allow for it.
                hits, seen = prior - own * (report["value"] == k), _CROWD_IN_A_RATE - own
                for state in range(k * subtypes, (k + 1) * subtypes):
                    hits += a.confusion[row - 1, state] if row else 0.0
                    seen += a.seen[report["worker"], state]
                surprise = (report["value"] == k) - hits / seen
                total, squares, count = total + surprise, squares + surprise**2, count + 1
            if count > 1:
                together += a.belief[t, k] * (total**2 - squares) / (count - 1)
                alone += a.belief[t, k] * squares
    return max(0.0, together / (alone + 1))
