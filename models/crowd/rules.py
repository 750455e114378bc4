"""Proper scoring rules, and the surrogate label that makes them surrogate scores."""

from typing import Literal

import numpy as np

from trueward.models.crowd.arrays import Floats
from trueward.models.crowd.votes import as_shares, row_sums

ProperRule = Literal["brier", "log", "spherical", "one-over-prior"]
Rule = Literal[ProperRule, "output-agreement", "correlated-agreement"]

LEAST_CHANCE = 1e-3  # The log rule is proper only above it.


def scores_by_truth(rule: ProperRule, reports: Floats, shares: Floats) -> Floats:
    """For each report, a row of chances, the score that each true class would give it.

    >>> scores_by_truth("brier", np.array([[0.2, 0.8]]), np.array([0.5, 0.5])).round(2).tolist()
    [[0.36, 0.96]]
    """
    match rule:
        case "brier":
            scores = 0.5 + reports - 0.5 * row_sums(reports**2)[:, None]
        case "log":
            scores = np.log(reports.clip(LEAST_CHANCE))
        case "spherical":
            scores = reports / np.linalg.norm(reports, axis=1, keepdims=True)
        case "one-over-prior":
            # A label is certain of one class, and a forecast takes one of two sides or neither.
            chosen = reports >= 1 / reports.shape[1] - 1e-12
            scores = as_shares(1.0 * chosen) / shares.clip(LEAST_CHANCE)
    return np.asarray(scores)


def surrogate_labels(references: Floats, confusion: Floats) -> Floats:
    """Rows whose mean, given the truth, is 1 for the true class and 0 for the others.

    `confusion[y, z]` is the chance of reference `z` given truth `y`. The rows stray outside 0 to
    1, and clipping them would bring the bias back (Liu, Wang and Chen, 2020).

    >>> confusion = np.array([[0.75, 0.25], [0.25, 0.75]])
    >>> surrogate_labels(np.array([[0.0, 1.0]]), confusion).round(2).tolist()
    [[-0.5, 1.5]]
    """
    return np.asarray(references @ np.linalg.inv(confusion))


def blind_score(rule: Rule, classes: int, *, may_hedge: bool) -> float:
    """What a report that cannot be scored is paid: the score of knowing nothing.

    With `may_hedge` that is a report of even chances, and otherwise a label drawn at random.
    """
    if rule == "output-agreement":
        return 1 / classes
    if rule == "correlated-agreement":
        return 0.0
    even = np.full(classes, 1 / classes)
    return float(scores_by_truth(rule, even[None] if may_hedge else np.eye(classes), even).mean())
