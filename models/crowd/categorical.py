"""The base of the models whose truth is one of a few classes, and so can use surrogate scores."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from trueward.models.crowd import LEAST_SHARE, rules, scores
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.label_switching import Naming
from trueward.models.crowd.peers import Peers
from trueward.models.crowd.pool import SideInformation, naming_status
from trueward.models.crowd.rules import Rule
from trueward.models.crowd.votes import Votes, with_outcomes


class CategoricalConsensus(Consensus):
    """`belief` has a column for each class, and a task's `label` is its likeliest class."""

    @abstractmethod
    def naming(self) -> Naming:
        """Which column of the beliefs is which class, by all that is known now.

        It changes nothing. The fit adopts it, and scores follow it, so that the two agree.
        """

    def estimates(self, tasks: Indices) -> Floats:
        """The calibrated chance of each class."""
        chances = self.arrays.chances[tasks].astype(float)
        return with_outcomes(chances, self.arrays.tasks["outcome"][tasks])

    def score(self, rule: Rule, folds: Indices, *, trust_majority: bool) -> scores.Scores:
        votes, counted = self._counted_votes()
        found = scores.score(votes, folds, rule, self.side_information(trust_majority))
        of_reports = np.full(len(counted), np.nan)
        of_reports[counted] = found.of_reports
        return found._replace(of_reports=of_reports)

    def blind_score(self, rule: Rule) -> float:
        return rules.blind_score(rule, self.width, may_hedge=not self.has_text_answers)

    def width_for(self, classes: Sequence[str]) -> int:
        return len(classes)

    def prior_contradicts_majority(self, *, trust_majority: bool) -> bool:
        if self.prior is None:
            return False
        everyone, side = Peers.of(self._counted_votes()[0]), self.side_information(trust_majority)
        return naming_status(everyone, side) == "prior-contradicts-majority"

    def needs_assumption(self) -> bool:
        if self.prior is None and not (self.view.tasks["outcome"] > UNKNOWN).any():
            return True
        everyone = Peers.of(self._counted_votes()[0])
        return naming_status(everyone, self.side_information(trust_majority=False)) != "scored"

    def prior_fits(self) -> bool:
        """Whether there is a prior, and it gives a share to every class that has many tasks."""
        if self.prior is None:
            return False
        counts = self.arrays.classes[0]
        return not (counts[self.prior <= LEAST_SHARE] > 5 + 0.05 * counts.sum()).any()

    def describe_classes(self, classes: Sequence[str], prior: Floats | None) -> None:
        super().describe_classes(classes, prior)
        ranks = self.arrays.classes[1]  # A tie goes to the first by name.
        ranks[:] = np.inf
        ranks[sorted(range(len(classes)), key=classes.__getitem__)] = np.arange(len(classes))

    def renumbered(self, labels: Indices, classes: Indices) -> Indices:
        return np.append(classes, [-1, -1])[labels]  # There are two even before any is named.

    def side_information(self, trust_majority: bool) -> SideInformation:
        view = self.view
        outcomes, groups = (np.ascontiguousarray(view.tasks[name]) for name in ("outcome", "group"))
        named = view.belief, self.naming(), self.prior
        trust_prior = self.trust_prior and self.prior_can_overturn
        return SideInformation(outcomes, groups, view.features, *named, trust_majority, trust_prior)

    def _counted_votes(self) -> tuple[Votes, Indices]:
        votes, counted = Votes.of(self.view), ~self.are_late(self.view.reports)
        counted &= ~np.logical_or(*self.uncounted())
        return votes if counted.all() else votes[counted], counted
