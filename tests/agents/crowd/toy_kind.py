"""A kind of task in one module: workers guess a number, and the consensus is their median."""

from typing import ClassVar

import numpy as np

from trueward.agents.crowd.kinds import Kind
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.reputation import Reputations
from trueward.models.crowd.scores import FOLDS, Scores
from trueward.streams.errors import Refusal


class Median(Consensus):
    def _learn(self, tasks):
        view = self.view
        for task in tasks:
            if len(guesses := view.reports["value"][view.reports["task"] == task]):
                view.belief[task] = np.median(guesses), np.ptp(guesses)
                view.tasks["confidence"][task] = 1 / (1 + np.ptp(guesses))

    def estimates(self, tasks):
        found, outcomes = self.arrays.belief[tasks], self.arrays.tasks["outcome"][tasks]
        found[outcomes > 0] = np.reshape(
            [(float(self.classes[k - 1]), 0) for k in outcomes if k > 0], (-1, 2)
        )
        return found

    def score(self, rule, folds, *, trust_majority):
        reports = self.view.reports
        errors = reports["value"] - self.estimates(reports["task"])[:, 0]
        return Scores(-np.abs(errors), ["scored"] * FOLDS)

    def blind_score(self, rule):
        return 0.0

    def reputations(self):
        count = self.view.workers["reports"]
        scores = self.score(None, None, trust_majority=False).of_reports
        mean = np.bincount(self.view.reports["worker"], scores, len(count)) / count
        return Reputations(mean, mean, mean, mean, count, np.zeros_like(count))


class Guesses(Kind):
    name = "guesses"
    fields = ("guess",)
    model = Median
    rule = "absolute-error"
    columns = ("median", "range")
    example: ClassVar = {"guess": 1}

    def read(self, fields):
        return None if fields.get("guess") is None else _number("guess", fields["guess"])

    def check_outcome(self, label, validation):
        _number("label", label)


def _number(field, value):
    try:
        return float(value)
    except (TypeError, ValueError):
        raise Refusal(field, "must be a number") from None
