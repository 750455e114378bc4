"""A pool's confusion matrix, from agreement between two and three of its workers."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

from trueward.models.crowd.arrays import Floats
from trueward.models.crowd.channel import FEWEST_TASKS, Channel, NoReference, agree_beyond_chance
from trueward.models.crowd.sampling import sample_of
from trueward.models.crowd.votes import as_shares, row_sums

_MOST_CELLS = 40_000
_PASSES = 40
WEAKEST_DIRECTION = 0.05  # A smaller singular value would multiply noise by more than 20.


def estimate(counts: Floats) -> Channel:
    """From each task's count of reports of each class."""
    counts = counts[row_sums(counts) >= 3]
    width = counts.shape[1]
    if len(counts) < FEWEST_TASKS * width:
        raise NoReference("too-few-reports")
    counts = counts[sample_of(len(counts), max(_MOST_CELLS // width, 2 * FEWEST_TASKS * width))]
    if not agree_beyond_chance(counts):
        raise NoReference("uninformative")
    spectral = Channel(from_moments(counts), np.full(width, 1 / width), 0)
    # Few patterns of counts occur, so each is visited once, with its weight.
    mixer = np.random.default_rng(0).random(width)
    _, firsts, tasks = np.unique(counts @ mixer, return_index=True, return_counts=True)
    patterns = counts[firsts]
    starts = as_shares(patterns), spectral.beliefs(patterns)
    fits = [_refined(patterns, tasks, beliefs) for beliefs in starts]
    fit = max(fits, key=lambda channel: tasks @ logsumexp(channel.log_joint(patterns), axis=1))
    if np.linalg.svd(fit.confusion, compute_uv=False)[-1] < WEAKEST_DIRECTION:
        raise NoReference("uninformative")
    order = linear_sum_assignment(fit.confusion.T, maximize=True)[1]
    return Channel(fit.confusion[order], fit.shares[order], len(counts))


def from_moments(counts: Floats) -> Floats:
    """The matrix's rows in some order: eigenvectors of the third moment over the second."""
    m = row_sums(counts)
    direction = np.arange(counts.shape[1], dtype=float)

    def pairs(weights: Floats) -> Floats:
        return np.asarray((counts.T * weights) @ counts - np.diag(weights @ counts))

    # Triples of different workers, with the third's class replaced by its part of `direction`.
    per_triple = 1 / (m * (m - 1) * (m - 2))
    third = pairs(per_triple * (counts @ direction))
    third -= pairs(per_triple) * np.add.outer(direction, direction)
    second = pairs(1 / (m * (m - 1)))
    return as_shares(np.abs(np.linalg.eig(third @ np.linalg.pinv(second)).eigenvectors.T))


def _refined(patterns: Floats, tasks: Floats, beliefs: Floats) -> Channel:
    for _ in range(_PASSES):
        confusion = as_shares((beliefs.T * tasks) @ patterns + 0.01)
        fit = Channel(confusion, as_shares(tasks @ beliefs + 1), 0)
        beliefs = fit.beliefs(patterns)
    return fit
