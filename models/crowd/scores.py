"""Scores every report against outcomes or, failing those, against other workers only."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from trueward.models.crowd.arrays import VOID, Floats, Indices
from trueward.models.crowd.channel import Status, agree_beyond_chance
from trueward.models.crowd.peers import Peers
from trueward.models.crowd.pool import SideInformation, naming_status
from trueward.models.crowd.reference import Reference
from trueward.models.crowd.rules import ProperRule, Rule, scores_by_truth
from trueward.models.crowd.threads import in_parallel
from trueward.models.crowd.votes import Votes, as_shares, row_sums, with_outcomes

FOLDS = 16


class Scores(NamedTuple):
    of_reports: Floats
    """NaN where there is nothing to score against."""
    statuses: list[Status]
    """By fold, whether its reference could be used."""


def score(votes: Votes, folds: Indices, rule: Rule, side: SideInformation) -> Scores:
    """Score each report, by a surrogate scoring rule or by agreement with peers.

    A proper rule S(report, y) needs the truth y. Without it, other workers give a noisy reference
    z, whose confusion matrix C[y, z] is estimated from how often they agree. The surrogate score

        R(report, z) = sum(inverse(C)[z, y] * S(report, y) for each class y)

    has the mean S(report, y) given the truth, so an honest report still earns the most.

    Args:
        votes: The reports.
        folds: Each worker's fold. A fold's reports play no part in its own references or rates.
        rule: A proper rule, or one of two baselines. Output agreement pays for matching a peer.
            Correlated agreement takes off what the same answers would match on other tasks.
        side: Outcomes, which replace the reference where known, and the naming of the classes.

    Examples:
        Six workers are right nine times in ten, and a seventh guesses. Their true Brier scores
        are 0.9 and 0.5, which are found without any outcome.

        >>> from trueward.models.crowd.dawid_skene import DawidSkene
        >>> random = np.random.default_rng(0)
        >>> tasks, workers = np.divmod(np.arange(7 * 2000), 7)
        >>> slips = random.random(len(tasks)) < np.where(workers < 6, 0.1, 0.5)
        >>> labels = (random.random(2000) < 0.3)[tasks] ^ slips
        >>> model = DawidSkene()
        >>> model.make_room(tasks=2000, workers=7, reports=len(tasks), width=2, features=0)
        >>> _ = model.insert(tasks, workers, labels * 1.0, *np.zeros((2, len(tasks))))
        >>> model.fit()
        >>> side = model.side_information(trust_majority=True)
        >>> found = score(Votes.of(model.view), np.arange(7), "brier", side)
        >>> found.of_reports.reshape(-1, 7).mean(axis=0).round(1).tolist()
        [0.9, 0.9, 0.9, 0.9, 0.9, 0.9, 0.5]

    References:
        Y. Liu, J. Wang and Y. Chen. Surrogate scoring rules. EC 2020.

        V. Shnayder, A. Agarwal, R. Frongillo and D. C. Parkes. Informed truthfulness in multi-task
        peer prediction. EC 2016.
    """
    if rule == "output-agreement" or rule == "correlated-agreement":
        found = Scores(np.full(len(votes), np.nan), ["scored"] * FOLDS)
        by_fold = _Folds(Peers.of(votes), folds)
        for inside, own, peers in map(by_fold.part, by_fold.used):
            found.of_reports[inside] = _agreement(own, peers, side, rule == "correlated-agreement")
        found.of_reports[side.outcomes[votes.task] == VOID] = np.nan
        return found
    return against_references(votes, folds, side, partial(_proper, rule))


def against_references(
    votes: Votes, folds: Indices, side: SideInformation, earned: Callable[..., Floats]
) -> Scores:
    """Each fold gets `earned(its votes, their outcomes or surrogate labels, classes' shares)`."""
    found, everyone = Scores(np.full(len(votes), np.nan), ["scored"] * FOLDS), Peers.of(votes)
    status = naming_status(everyone, side)

    by_fold = _Folds(everyone, folds)

    def score_fold(side: SideInformation, fold: int) -> None:
        inside, own, peers = by_fold.part(fold)
        reference = Reference(peers, side, status)
        found.of_reports[inside] = earned(own, *reference.truth(own.task))
        found.statuses[fold] = reference.status

    def score_folds(side: SideInformation, only: Status) -> None:
        due = (fold for fold in by_fold.used if found.statuses[fold] == only)
        in_parallel([partial(score_fold, side, fold) for fold in due], len(votes))

    score_folds(side, "scored")
    # The crowd beats chance if the whole of it, or any fold's peers, clearly agree.
    statuses = {found.statuses[fold] for fold in by_fold.used}
    if (
        side.trust_majority
        and "uninformative" in statuses
        and ("scored" in statuses or agree_beyond_chance(everyone.sample.by_task()))
    ):
        score_folds(replace(side, crowd_agrees=True), "uninformative")
    found.of_reports[side.outcomes[votes.task] == VOID] = np.nan
    return found


class _Folds:
    def __init__(self, everyone: Peers, folds: Indices) -> None:
        self._everyone, self._of_workers = everyone, folds
        self._of_reports = folds.astype(np.uint8)[everyone.everyone.worker]
        self.used: list[int] = np.unique(folds).tolist()

    def part(self, fold: int) -> tuple[Indices, Votes, Peers]:
        """The positions of a fold's votes, those votes, and its peers."""
        own = self._everyone.everyone[inside := np.flatnonzero(self._of_reports == fold)]
        return inside, own, self._everyone.without(self._of_workers == fold, own)


def _proper(rule: ProperRule, own: Votes, truth: Floats, shares: Floats) -> Floats:
    return row_sums(truth * scores_by_truth(rule, own.chances(), shares))


def _agreement(own: Votes, peers: Peers, side: SideInformation, correlated: bool) -> Floats:
    """The mean over all choices of a peer, and for Correlated Agreement, of two other tasks."""
    counts, mine = peers.counts[own.task], own.chances()
    theirs = np.where(row_sums(counts)[:, None] > 0.5, as_shares(counts), np.nan)
    theirs = with_outcomes(theirs, side.outcomes[own.task])
    if not correlated:
        return row_sums(mine * theirs)
    counts, chances = peers.sample.by_task(), peers.sample.chances()
    pairs = counts.T @ counts - chances.T @ chances
    go_together = pairs * pairs.sum() > np.outer(pairs.sum(axis=0), pairs.sum(axis=1))
    mine_elsewhere = own.by_worker()[own.worker] - mine
    penalty = as_shares(mine_elsewhere) @ go_together @ as_shares(counts.sum(axis=0))
    penalty[~mine_elsewhere.any(axis=1)] = np.nan
    return np.asarray(row_sums((mine @ go_together) * theirs) - penalty)
