"""How far workers err together, and so how many independent workers they are worth."""

from typing import TypedDict

import numpy as np

from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.consensus import Consensus

FEWEST_OUTCOMES = 15
_CROWD_IN_A_WORKER = 5.0
_WORTH_TELLING = 0.8


class Correlation(TypedDict):
    workers_per_task: float
    effective_workers: float
    """Kish's effective sample size: m / (1 + (m - 1) * correlation), where a ring is one of m."""
    error_correlation: float
    outcomes: int
    """Those that it was measured on. Without enough, errors that all workers share go unseen."""
    notice: str | None


def correlation(consensus: Consensus) -> Correlation | None:
    """None where neither outcomes nor the kind's own model can tell."""
    view = consensus.view
    is_shared, task = view.tasks["reports"] > 1, view.reports["task"]
    is_gold = is_shared & (view.tasks["outcome"] > UNKNOWN)
    weights = view.workers["weight"][view.reports["worker"]]
    if (outcomes := int(is_gold.sum())) >= FEWEST_OUTCOMES:
        gold = np.flatnonzero(is_gold[task] & (weights == 1) & ~consensus.are_late(view.reports))
        shared = _within_tasks(
            task[gold], view.reports["worker"][gold], consensus.credit_for(gold)[0]
        )
    elif consensus.has_text_answers and is_shared.sum() >= FEWEST_OUTCOMES:
        outcomes, shared = 0, view.totals[0]["shared_error"]
    else:
        return None
    voices = weights[is_shared[task]].sum() / is_shared.sum()
    reports, effective = (
        view.tasks["reports"][is_shared].mean(),
        voices / (1 + (voices - 1) * shared),
    )
    worth, basis = "at most", f"{FEWEST_OUTCOMES} outcomes or more would show how few"
    if outcomes:
        worth, basis = "about", f"That is by {outcomes:,} outcomes"
    notice = (
        f"Workers' errors are correlated: a task's {reports:.1f} reports are worth {worth} "
        f"{effective:.1f} independent ones. {basis}."
    )
    return {
        "workers_per_task": round(float(reports), 2),
        "effective_workers": round(float(effective), 2),
        "error_correlation": round(float(shared), 3),
        "outcomes": outcomes,
        "notice": notice if effective <= _WORTH_TELLING * reports else None,
    }


def _within_tasks(task: Indices, worker: Indices, credit: Floats) -> float:
    """The correlation of two reports' credit on one task, beyond their workers' own means."""
    usual = _CROWD_IN_A_WORKER * credit.sum() / max(len(credit), 1)
    own = (np.bincount(worker, credit) + usual) / (np.bincount(worker) + _CROWD_IN_A_WORKER)
    count, total, squares = (np.bincount(task, (credit - own[worker]) ** n) for n in range(3))
    together = ((total**2 - squares) / (count - 1).clip(1)).sum()
    return float(np.clip(together / (squares[count > 1].sum() + 1e-9), 0, 1))
