"""A pool's confusion matrix, from agreement between two and three of its workers."""

import numpy as np
from scipy.sparse import issparse
from scipy.special import logsumexp

from trueward.models.crowd.arrays import Floats
from trueward.models.crowd.channel import FEWEST_TASKS, Channel, NoReference, agree_beyond_chance
from trueward.models.crowd.label_switching import best_match
from trueward.models.crowd.sampling import sample_of
from trueward.models.crowd.votes import Counts, as_shares, row_sums

_MOST_CELLS = 40_000
_PASSES = 40
_FEWEST_PASSES, _CLASSES_TIMES_PASSES = 10, 2500
_PRIOR_REPORTS = 0.25  # In each row. More would make the pool look worse, and so raise scores.
WEAKEST_DIRECTION = 0.05  # A smaller singular value would multiply noise by more than 20.


def estimate(counts: Counts) -> Channel:
    """From each task's count of reports of each class."""
    counts = counts[row_sums(counts) >= 3]
    tasks, width = counts.shape
    if tasks < FEWEST_TASKS * width:
        raise NoReference("too-few-reports")
    counts = counts[sample_of(tasks, max(_MOST_CELLS // width, 2 * FEWEST_TASKS * width))]
    if not agree_beyond_chance(counts):
        raise NoReference("uninformative")
    fit = _among_those_reported(counts) if issparse(counts) else _best_of_two_starts(counts)
    if np.linalg.eigvalsh(fit.confusion @ fit.confusion.T)[0] < WEAKEST_DIRECTION**2:
        raise NoReference("uninformative")
    order = best_match(fit.confusion.T)
    return Channel(fit.confusion[order], fit.shares[order], counts.shape[0])


def _best_of_two_starts(counts: Floats) -> Channel:
    width = counts.shape[1]
    spectral = Channel(from_moments(counts), np.full(width, 1 / width), 0)
    # Few patterns of counts occur, so each is visited once, with its weight.
    mixer = np.random.default_rng(0).random(width)
    _, firsts, tasks = np.unique(counts @ mixer, return_index=True, return_counts=True)
    patterns = counts[firsts]
    starts = as_shares(patterns), spectral.beliefs(patterns)
    fits = [_refined(patterns, tasks, beliefs) for beliefs in starts]
    return max(fits, key=lambda channel: tasks @ logsumexp(channel.log_joint(patterns), axis=1))


def _among_those_reported(counts: Counts) -> Channel:
    """EM in which a task's class is one that somebody reported, or else "some other".

    Its cost grows with the reports, and not with tasks times classes. Under "some other", each
    report is drawn from the pool's mistakes as a whole.
    """
    (tasks, width), lengths = counts.shape, np.diff(counts.indptr)
    task, said, times = np.arange(tasks).repeat(lengths), counts.indices, counts.data
    # Each entry of `counts` is a candidate for its task's class, and meets every entry of the task.
    candidate = np.arange(len(task)).repeat(lengths[task])
    other = counts.indptr[task][candidate] + np.arange(len(candidate))
    other -= (lengths[task].cumsum() - lengths[task])[candidate]
    cell = said[candidate] * width + said[other]
    beliefs = times / row_sums(counts)[task]
    of_others = np.zeros(tasks)
    for _ in range(min(_PASSES, max(_FEWEST_PASSES, _CLASSES_TIMES_PASSES // width))):
        shares = as_shares(np.bincount(said, beliefs, width) + 1)
        seen = np.bincount(cell, beliefs[candidate] * times[other], width**2).reshape(width, width)
        seen += np.outer(shares, np.bincount(said, of_others[task] * times, width))
        confusion = as_shares(seen + _PRIOR_REPORTS / width)
        mistakes = shares @ confusion - shares * confusion.diagonal()
        logs = np.bincount(candidate, times[other] * np.log(confusion.ravel()[cell]))
        of_others = np.bincount(task, times * np.log(mistakes / (1 - shares))[said])
        highest = np.maximum(np.maximum.reduceat(logs, counts.indptr[:-1]), of_others)
        beliefs = shares[said] * np.exp(logs - highest[task])
        of_others = (1 - np.bincount(task, shares[said])).clip(0) * np.exp(of_others - highest)
        total = np.bincount(task, beliefs) + of_others
        beliefs, of_others = beliefs / total[task], of_others / total
    return Channel(confusion, shares, 0)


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
