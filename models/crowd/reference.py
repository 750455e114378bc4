"""The reference that a fold is scored against: surrogate labels, from other workers' reports."""

import numpy as np

from trueward.models.crowd import classifier
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.channel import Channel, NoReference, Status
from trueward.models.crowd.peers import Peers
from trueward.models.crowd.pool import Pool, SideInformation
from trueward.models.crowd.rules import surrogate_labels
from trueward.models.crowd.votes import as_shares, row_sums, with_outcomes


class Reference:
    """The surrogate labels that these peers give. `status` is that of the project's naming."""

    def __init__(self, peers: Peers, side: SideInformation, status: Status) -> None:
        self.status, self._side = status, side
        self._counts, self._common = peers.counts, np.arange(peers.sample.width)
        self._channels: dict[int, Channel] = {}
        if status == "prior-contradicts-majority":
            return
        try:
            pool = Pool(peers, side)
            # A fold may be what blurs the evidence, and must not escape its score that way.
            if status != "scored" and pool.naming_status() != "scored":
                raise NoReference("mirror-unresolved")
            self.status, self._channels = "scored", pool.channels()
            self._counts, self._common = pool.counts, pool.common
        except NoReference as reason:
            self.status = reason.status

    def truth(self, tasks: Indices) -> tuple[Floats, Floats]:
        """Each task's outcome or surrogate label (NaN with neither), and its classes' shares."""
        truth, shares = self._from_reports(tasks)
        features = self._side.features
        if features.size and len(lone := np.flatnonzero(np.isnan(truth[:, 0]))):
            lone = lone[features[tasks[lone]].any(axis=1)]
            truth[lone] = self._from_features(tasks[lone])
        return truth, shares

    def _from_features(self, tasks: Indices) -> Floats:
        features, is_gold = self._side.features, self._side.outcomes > UNKNOWN
        reports = row_sums(self._counts)
        known = np.flatnonzero(((reports > 0.5) | is_gold) & features.any(axis=1))
        # Shuffled, since workers who take turns would otherwise fall into one half.
        known = np.random.default_rng(0).permutation(known)[: classifier.MOST_EXAMPLES]
        labels = self._from_reports(known)[0]
        known, labels = known[usable := ~np.isnan(labels[:, 0])], labels[usable]
        # The pool's rates were measured on shared tasks, and may not hold for those who work alone.
        held_out = is_gold[known] | (reports[known] > 1.5)
        held_out[::2] = False
        examples, wanted = features[known].astype(float), features[tasks].astype(float)
        return classifier.surrogate_labels_for(examples, labels, held_out, wanted)

    def _from_reports(self, tasks: Indices) -> tuple[Floats, Floats]:
        side, width = self._side, self._counts.shape[1]
        gold = np.bincount(side.outcomes[side.outcomes > UNKNOWN] - 1, minlength=width)
        usual = as_shares(gold + 5.0) if side.prior is None else side.prior
        truth, shares = np.full((len(tasks), width), np.nan), np.tile(usual, (len(tasks), 1))
        counts = self._counts.take(tasks, axis=0).take(self._common, axis=1)
        for group, channel in self._channels.items():
            is_member, theirs = side.groups[tasks] == group, usual.copy()
            theirs[self._common] = channel.shares
            shares[is_member] = theirs
            rows = np.flatnonzero(is_member & (row_sums(counts) > 0.5))
            truth[rows] = 0
            surrogates = surrogate_labels(as_shares(counts.take(rows, axis=0)), channel.confusion)
            truth[np.ix_(rows, self._common)] = surrogates
        return with_outcomes(truth, side.outcomes[tasks]), shares
