"""A project's Krippendorff's alpha and, for labels, its calibration and confusion matrices."""

from itertools import repeat
from typing import TypedDict

import msgspec
import numpy as np

from trueward.agents.crowd.kinds.base import rounded
from trueward.agents.crowd.project import Project
from trueward.models.crowd.arrays import Indices
from trueward.models.crowd.calibration import FEWEST_OUTCOMES, gold_tasks
from trueward.models.crowd.confusion import confusion_cells
from trueward.models.crowd.dawid_skene import DawidSkene


class Calibration(TypedDict):
    outcomes: int
    """Tasks with both reports and an outcome."""
    enough_outcomes: bool
    accuracy: float | None
    """Of the consensus on those tasks, each as it would be without its own outcome."""
    confidence: float | None
    """Its mean on the same."""
    by_vote: bool
    notice: str


class ConfusionRow(msgspec.Struct, gc=False):
    worker: str
    truth: str
    label: str
    tasks: float
    share: float
    project: str


def alpha_of(project: Project) -> float | None:
    alpha = project.consensus.alpha()
    return alpha and float(rounded(np.array(alpha)))


def calibration_of(project: Project) -> Calibration | None:
    """None unless the project has reports, and they are labels."""
    if not isinstance(project.consensus, DawidSkene) or not project.reports:
        return None
    view, accuracy, confidence = project.consensus.view, None, None
    gold, by_vote = gold_tasks(view), bool(view.totals[0]["by_vote"])
    notice = (
        f"{len(gold)} gold answers are too few to know whether confidence is honest, "
        f"or whether settled tasks are right. That takes {FEWEST_OUTCOMES} or more."
    )
    if len(gold):
        chances = view.chances[gold].astype(float)
        is_right = chances.argmax(axis=1) == view.tasks["outcome"][gold] - 1
        accuracy, confidence = rounded(np.mean([is_right, chances.max(axis=1)], axis=1)).tolist()
    if len(gold) >= FEWEST_OUTCOMES:
        notice = (
            f"Confidence is calibrated on {len(gold):,} gold answers, "
            f"of which the consensus gets {accuracy:.0%} right."
        )
    if by_vote:
        notice += (
            " These few workers err together, so the consensus is a plain vote, and their"
            " ranking may be upside down until there are more gold answers."
        )
    return {
        "outcomes": len(gold),
        "enough_outcomes": len(gold) >= FEWEST_OUTCOMES,
        "accuracy": accuracy,
        "confidence": confidence,
        "by_vote": by_vote,
        "notice": notice,
    }


def confusion_rows(name: str, project: Project, workers: Indices | None) -> list[ConfusionRow]:
    """A row for each cell that is not empty, of these workers or of all."""
    if not isinstance(project.consensus, DawidSkene):
        return []
    worker, truth, label, tasks, share = confusion_cells(project.consensus.view, workers)
    names = project.classes.names
    classes = np.array([*names, *(f"(not {only})" for only in names[:1])], object)
    columns = classes[truth], classes[label], rounded(tasks), rounded(share)
    cells = project.workers.of(worker), *(column.tolist() for column in columns)
    return list(map(ConfusionRow, *cells, repeat(name)))


def confusion_matrix(project: Project, worker: str) -> dict[str, dict[str, float]] | None:
    """For each true class, the share of each answer. None for other kinds of task."""
    if not isinstance(project.consensus, DawidSkene):
        return None
    matrix: dict[str, dict[str, float]] = {}
    for row in confusion_rows("", project, np.array([project.workers.numbers[worker]])):
        matrix.setdefault(row.truth, {})[row.label] = row.share
    return matrix
