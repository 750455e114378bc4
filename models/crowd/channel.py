"""A pool of workers as one noisy channel from the truth to a report."""

from typing import Literal, NamedTuple

import numpy as np

from trueward.models.crowd.arrays import Floats, Indices
from trueward.models.crowd.votes import Counts, Votes, as_shares, row_sums

Status = Literal[
    "scored", "too-few-reports", "uninformative", "mirror-unresolved", "prior-contradicts-majority"
]

FEWEST_TASKS = 10
STANDARD_ERRORS = 3.0
_LEAST_STANDARD_ERRORS = 2.0


class NoReference(Exception):
    """Other workers' reports cannot stand in for the truth."""

    def __init__(self, status: Status) -> None:
        self.status = status


class Channel(NamedTuple):
    """A confusion matrix and class shares, in the order that makes the pool mostly right."""

    confusion: Floats
    shares: Floats
    tasks_behind_shares: int
    """Zero if the shares are too close to tell apart."""

    def log_joint(self, counts: Floats) -> Floats:
        joint: Floats = counts @ np.log(self.confusion.clip(1e-6)).T + np.log(self.shares)
        return joint

    def beliefs(self, counts: Floats) -> Floats:
        """The chance of each hidden class, from a task's count of reports of each class."""
        logs = np.asfortranarray(self.log_joint(counts))  # Whose maximum by row is far quicker.
        return as_shares(np.exp(logs - logs.max(axis=1, keepdims=True)))


def is_significant(estimate: float, influences: Floats) -> bool:
    """`influences` are the tasks' first-order contributions to the estimate."""
    return bool(estimate > STANDARD_ERRORS * influences.std() / len(influences) ** 0.5 + 1e-9)


def agree_beyond_chance(counts: Counts) -> bool:
    """From each task's count of reports of each class."""
    counts = counts[row_sums(counts) >= 2]
    if counts.shape[0] < FEWEST_TASKS:
        return False
    m = row_sums(counts)
    singles, pairs = (1 / m) @ counts / len(m), (row_sums(counts**2) - m) / (m * (m - 1))
    return is_significant(pairs.mean() - singles @ singles, pairs - 2 * (counts @ singles) / m)


def from_pairs(votes: Votes, classes: Indices, *, is_informative: bool = False) -> Channel:
    """Where few tasks have three reports: each is taken to be right, or else drawn by habit.

    Two reports then agree with a kappa that is the square of the chance of the first case. If they
    are known to be informative, too low a kappa is raised, since scores are divided by its root.
    """
    counts = votes.counts_among(classes)
    own = row_sums(counts)  # How much each report agrees with itself.
    if votes.width == 2:
        own = np.bincount(votes.task, row_sums(votes.chances() ** 2), votes.tasks)
    counts, own = counts[usable := row_sums(counts) > 1.5], own[usable]
    if len(m := row_sums(counts)) < FEWEST_TASKS:
        raise NoReference("too-few-reports")
    shares, pairs = as_shares((1 / m) @ counts + 0.01), (row_sums(counts**2) - own) / (m * (m - 1))
    beyond, influences = pairs.mean() - shares @ shares, pairs - 2 * (counts @ shares) / m
    if is_informative:
        beyond = max(beyond, _LEAST_STANDARD_ERRORS * influences.std() / len(m) ** 0.5)
    if not (beyond > 0 if is_informative else is_significant(beyond, influences)):
        raise NoReference("uninformative")
    right = min(np.sqrt(beyond / (1 - shares @ shares)), 1)
    return Channel(right * np.eye(len(shares)) + (1 - right) * shares, shares, 0)
