"""Tells class codes, such as 0 to 4, from numbers that were sent as labels by mistake."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from trueward.agents.crowd.project import Project
from trueward.agents.reports.events import Report

ADVICE = (
    "State the kind: number or rating if near values are alike, or label if they are only codes. "
    "Use --kind, or the project's `kind` setting"
)

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_MOST_PLAIN_CODES = 11
_FEWEST_DISAGREEMENTS = 20
_NEAR = 0.8  # The gap between two answers to a task, as a share of that between any two.


def are_numbers(labels: Collection[str]) -> bool:
    return all(map(_NUMBER.fullmatch, labels))


def is_fraction(label: str) -> bool:
    return are_numbers([label]) and ("." in label or "," in label)


def are_measurements(reports: Sequence[Report]) -> bool:
    """Whether labels are numbers with fractions, or many among which workers miss narrowly.

    A few whole numbers could be either, and are taken as classes.
    """
    labels = {report.label or "" for report in reports}
    if not are_numbers(labels):
        return False
    if any(map(is_fraction, labels)):
        return True
    if len(labels) <= _MOST_PLAIN_CODES:
        return False
    rank = {label: i for i, label in enumerate(sorted(labels, key=float))}
    by_task = sorted(reports, key=lambda report: report.task)
    tasks, ranks = (
        np.array([r.task for r in by_task]),
        np.array([rank[r.label or ""] for r in by_task]),
    )
    gaps = np.abs(np.diff(ranks))[tasks[1:] == tasks[:-1]]
    if np.count_nonzero(gaps) < _FEWEST_DISAGREEMENTS:
        return False
    by_chance = np.abs(np.diff(np.random.default_rng(0).permutation(ranks)))
    return bool(gaps[gaps > 0].mean() < _NEAR * by_chance[by_chance > 0].mean())


def warning(project: Project) -> str | None:
    classes, is_assumed = project.classes.names, not project.settings.kind
    if is_assumed and project.kind.option == "label" and len(classes) > 2 and are_numbers(classes):
        return f"The labels are all numbers, and are taken as classes with no order. {ADVICE}."
    return None
