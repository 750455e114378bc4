"""Scores every report against outcomes or, failing those, against other workers only."""

from typing import NamedTuple

import numpy as np

from trueward.models.crowd.arrays import VOID, Floats, Indices
from trueward.models.crowd.channel import Status
from trueward.models.crowd.consensus import with_outcomes
from trueward.models.crowd.peers import Peers
from trueward.models.crowd.pool import Setting, naming_status
from trueward.models.crowd.reference import Reference
from trueward.models.crowd.rules import Rule, scores_by_truth
from trueward.models.crowd.votes import Votes, as_shares, row_sums

FOLDS = 16


class Scores(NamedTuple):
    of_reports: Floats
    """NaN where there is nothing to score against."""
    statuses: list[Status]
    """By fold, whether its reference could be used."""


def score(votes: Votes, folds: Indices, rule: Rule, setting: Setting) -> Scores:
    """Each worker is in a fold, whose reports play no part in the references for that fold."""
    scores = np.full(len(votes), np.nan)
    statuses: list[Status] = ["scored"] * FOLDS
    everyone = Peers.of(votes)
    is_proper = rule not in ("output-agreement", "correlated-agreement")
    status = naming_status(everyone, setting) if is_proper else "scored"
    fold_of_report = folds.astype(np.uint8)[votes.worker]
    for fold in np.unique(folds).tolist():
        inside = np.flatnonzero(fold_of_report == fold)
        own = votes[inside]
        peers = everyone.without(folds == fold, own)
        if rule == "output-agreement" or rule == "correlated-agreement":
            scores[inside] = _agreement(own, peers, setting, rule == "correlated-agreement")
        else:
            reference = Reference(peers, setting, status)
            truth, shares = reference.truth(own.task)
            scores[inside] = row_sums(truth * scores_by_truth(rule, own.chances(), shares))
            statuses[fold] = reference.status
    scores[setting.outcomes[votes.task] == VOID] = np.nan
    return Scores(scores, statuses)


def _agreement(own: Votes, peers: Peers, setting: Setting, correlated: bool) -> Floats:
    """The mean over all choices of a peer, and for Correlated Agreement, of two other tasks."""
    counts, mine = peers.counts[own.task], own.chances()
    theirs = np.where(row_sums(counts)[:, None] > 0.5, as_shares(counts), np.nan)
    theirs = with_outcomes(theirs, setting.outcomes[own.task])
    if not correlated:
        return row_sums(mine * theirs)
    counts, chances = peers.sample.by_task(), peers.sample.chances()
    pairs = counts.T @ counts - chances.T @ chances
    go_together = pairs * pairs.sum() > np.outer(pairs.sum(axis=0), pairs.sum(axis=1))
    mine_elsewhere = own.by_worker()[own.worker] - mine
    penalty = as_shares(mine_elsewhere) @ go_together @ as_shares(counts.sum(axis=0))
    penalty[~mine_elsewhere.any(axis=1)] = np.nan
    return np.asarray(row_sums((mine @ go_together) * theirs) - penalty)
