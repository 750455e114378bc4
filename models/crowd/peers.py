"""A fold's peers: all other workers, whose reports its own are scored against."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trueward.models.crowd.arrays import Floats, Indices
from trueward.models.crowd.channel import FEWEST_TASKS
from trueward.models.crowd.sampling import sample_of
from trueward.models.crowd.votes import Votes

_REPORTS_IN_A_SAMPLE = 60_000


@dataclass(frozen=True)
class Peers:
    everyone: Votes
    is_peer: NDArray[np.bool_]
    """By worker."""
    counts: Floats
    """Of the peers' reports, by task and class."""
    sampled_tasks: Indices
    sample: Votes
    """The peers' reports on those tasks, which are enough to estimate rates from."""

    @classmethod
    def of(cls, votes: Votes) -> Self:
        size = votes.tasks * _REPORTS_IN_A_SAMPLE / max(len(votes), 1)
        in_sample = np.zeros(votes.tasks, bool)
        in_sample[sample_of(votes.tasks, max(size, 2 * FEWEST_TASKS * votes.width))] = True
        everyone = np.ones(votes.workers, bool)
        return cls(votes, everyone, votes.by_task(), np.flatnonzero(in_sample), votes.on(in_sample))

    def without(self, workers: NDArray[np.bool_], their_votes: Votes) -> Self:
        counts = self.counts - their_votes.by_task()
        sample = self.sample[np.flatnonzero(~workers[self.sample.worker])]
        return type(self)(self.everyone, ~workers, counts, self.sampled_tasks, sample)

    def of_workers(self, workers: NDArray[np.bool_]) -> Votes:
        return self.everyone[np.flatnonzero((workers & self.is_peer)[self.everyone.worker])]
