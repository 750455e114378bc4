"""A pool's two error rates, from how often one, two and three of its workers say yes together."""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from trueward.models.crowd.arrays import Floats
from trueward.models.crowd.channel import FEWEST_TASKS, Channel, NoReference, is_significant
from trueward.models.crowd.votes import Votes

_GRID_STEPS = 40
_MOST_TASKS_FOR_THE_GRID = 2000  # With more, the posterior is narrower than a cell.
_MOST_PATTERNS_FOR_THE_GRID = 256
_CREDIBLE = 0.95
_CONTRARY = 3.0  # Standard errors. The eigenvector of pure noise reaches 2.


def estimate(votes: Votes, prior: Floats | None) -> Channel:
    count = np.bincount(votes.task, minlength=votes.tasks)
    order = 3 if (count >= 3).sum() >= FEWEST_TASKS or prior is None else 2
    usable = count >= order
    if usable.sum() < FEWEST_TASKS:
        raise NoReference("too-few-reports")
    m = count[usable]
    a, b, c = (np.bincount(votes.task, votes.value**n, votes.tasks)[usable] for n in (1, 2, 3))
    s1, s2 = a / m, (a * a - b) / (m * (m - 1))
    c1, c2 = s1.mean(), s2.mean()
    if not is_significant(variance := c2 - c1 * c1, s2 - 2 * c1 * s1):
        raise NoReference("uninformative")
    if order == 2 and prior is not None:  # Pairs are enough, given the prior.
        gap = np.sqrt(variance / prior.prod())
        # They fit it and its mirror image alike, unless one needs an impossible rate.
        fits = [_channel(p, c1 - p * gap, c1 + (1 - p) * gap, 0) for p in prior[::-1]]
        possible = [fit for fit in fits if fit.confusion.min() > -2 / np.sqrt(len(m))]
        return possible[0]._replace(tasks_behind_shares=len(m)) if len(possible) == 1 else fits[0]
    if len(m) <= _MOST_TASKS_FOR_THE_GRID and (a == b).all():
        patterns, tasks = np.unique(m + 1j * a, return_counts=True)
        if len(patterns) <= _MOST_PATTERNS_FOR_THE_GRID:
            return from_posterior(patterns.real, patterns.imag, tasks.astype(float))
    s3 = (a**3 - 3 * a * b + 2 * c) / (m * (m - 1) * (m - 2))
    skew = s3.mean() - 3 * c1 * c2 + 2 * c1**3
    lopsided = is_significant(abs(skew), s3 - 3 * c1 * s2 + (6 * c1 * c1 - 3 * c2) * s1)
    return from_moments(c1, c2, s3.mean(), len(m) * lopsided)


def from_moments(c1: float, c2: float, c3: float, tasks: int) -> Channel:
    """The method of moments, where `cN` is the chance that N workers on one task all say yes.

    If a share p of tasks is of the second class, and a yes has the chance `high` on those and
    `low` on the rest, then cN = (1 - p) * low**N + p * high**N. Three such equations give all three
    unknowns, up to swapping the classes (Liu, Wang and Chen, 2020).

    >>> moments = [0.7 * 0.1**n + 0.3 * 0.8**n for n in (1, 2, 3)]
    >>> from_moments(*moments, tasks=1000).confusion.round(2).tolist()
    [[0.9, 0.1], [0.2, 0.8]]
    """
    variance = c2 - c1 * c1
    tilt = (c3 - 3 * c1 * c2 + 2 * c1**3) / variance
    gap = np.sqrt(tilt * tilt + 4 * variance)
    low = c1 + (tilt - gap) / 2
    return _channel((c1 - low) / gap, low, low + gap, tasks)


def from_posterior(reports: Floats, yeses: Floats, tasks: Floats) -> Channel:
    """Posterior means under a flat prior, from how many tasks had so many reports and yeses."""
    patterns = zip(reports.tolist(), yeses.tolist(), tasks.tolist(), strict=True)
    posterior = softmax(sum(count * _log_likelihood(m, k) for m, k, count in patterns))
    lopsided = abs(posterior[_grid()[0] < 0.5].sum() - 0.5) > _CREDIBLE - 0.5
    share, low, high = _grid() @ posterior
    return _channel(share, low, high, int(tasks.sum()) * lopsided)


def contrary_workers(votes: Votes) -> NDArray[np.bool_]:
    """Whether each worker opposes the rest, and so would cancel them out."""
    return leanings(votes) < -_CONTRARY


def leanings(votes: Votes) -> Floats:
    """Each worker's part in the pool's leading eigenvector, in standard errors. Zeros in noise."""
    count = np.bincount(votes.worker, minlength=votes.workers)
    centred = votes.value - _means(votes, votes.value, count)[votes.worker]
    lean = np.ones(votes.workers)
    for _ in range(8):
        own = centred * lean[votes.worker]
        agreement = centred * (np.bincount(votes.task, own, votes.tasks)[votes.task] - own)
        pull = _means(votes, agreement, count + 10)
        lean = (lean + pull / (np.abs(pull).max(initial=0) + 1e-12)) / 2
    spread = np.sqrt(np.bincount(votes.worker, agreement**2, votes.workers)) + 1e-12
    evidence = pull * (count + 10) / spread
    is_signal = count @ evidence**2 > _CONTRARY**2 * len(votes)
    return np.asarray(evidence * is_signal)


def _means(votes: Votes, values: Floats, count: Floats) -> Floats:
    return np.bincount(votes.worker, values, votes.workers) / np.maximum(count, 1)


def _channel(share: float, low: float, high: float, tasks: int) -> Channel:
    confusion = np.array([[1 - low, low], [1 - high, high]])
    return Channel(confusion, np.array([1 - share, share]), tasks)


@cache
def _grid() -> Floats:
    """Rows: the share of the second class, and the chance of a yes given each class."""
    steps = (np.arange(_GRID_STEPS) + 0.5) / _GRID_STEPS
    cells = np.stack(np.meshgrid(steps, steps, steps)).reshape(3, -1)
    return cells[:, cells[1] < cells[2]]


@lru_cache(maxsize=_MOST_PATTERNS_FOR_THE_GRID)
def _log_likelihood(reports: float, yeses: float) -> Floats:
    share, *rates = _grid()
    no, yes = (yeses * np.log(rate) + (reports - yeses) * np.log1p(-rate) for rate in rates)
    return np.asarray(np.logaddexp(np.log1p(-share) + no, np.log(share) + yes))
