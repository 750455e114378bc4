"""Resolves label switching: which of a fitted model's hidden classes is which label.

Reports look the same if a crowd is mostly right as if it is mostly wrong and the classes are
swapped. Only evidence from outside can tell: a few outcomes, or the prior. A prior that
contradicts the majority is more often a slip than a discovery, so it overturns nothing by default.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from trueward.models.crowd.arrays import Floats, Indices
from trueward.models.crowd.channel import Status

# Log likelihood ratios, in nats.
_FOR_THE_MAJORITY = 2.25  # For each class: about 100 to 1 that a crowd is not inverted.
_CONVINCING = 3.0
_DECISIVE = 6.0  # Three clear outcomes, which then outrank the prior.
_TRICK_QUESTIONS = 0.2
_RARE_CLASS = 0.02  # Of the commonest.
# A prior is only roughly right, so its evidence has heavy tails and does not grow for ever.
_PRIOR_TAIL, _PRIOR_TASKS = 4.0, 200.0


class Evidence(NamedTuple):
    """What tells the classes apart: the user's prior, and outcomes with the beliefs about them."""

    prior: Floats | None
    outcomes: Indices
    beliefs: Floats
    """Of the tasks that have those outcomes."""

    @classmethod
    def among(
        cls,
        common: Indices,
        prior: Floats | None,
        outcomes: Indices,
        believed: Callable[[Indices], Floats],
    ) -> "Evidence":
        """With the other classes left out. `believed` takes positions in `outcomes`."""
        gold = np.flatnonzero(np.isin(outcomes, common))
        shares = None if prior is None else prior[common] / prior[common].sum()
        return cls(shares, np.searchsorted(common, outcomes[gold]), believed(gold))


class Naming(NamedTuple):
    """A matching of the hidden classes to the labels."""

    source: Indices
    """Class `k` is the hidden class `source[k]`."""
    overturns: bool
    """Whether it differs from the matching under which the majority is right."""
    disputed: bool
    """The prior would overturn the majority, were it trusted, and no outcomes settle it."""


def rarity(reports: Floats) -> Floats:
    """0 for two classes at least, and near 1 for a mistyped label, which is no class of tasks."""
    enough = max(min(_RARE_CLASS * reports.max(), np.sort(reports)[-2]), 1e-9)
    return np.asarray(np.clip(1 - reports / enough, 0, 0.99))


def common_classes(reports: Floats) -> Indices:
    return np.union1d(np.flatnonzero(rarity(reports) == 0), np.argsort(reports)[-2:])


class NamingLikelihood:
    """How well each way of naming the hidden classes fits the outcomes and the prior, in nats.

    `confusion[j, k]` is how often hidden class `j`, of share `shares[j]`, is reported as `k`.
    """

    def __init__(self, confusion: Floats, shares: Floats, tasks: float, evidence: Evidence) -> None:
        width = len(shares)
        self._shares, self._prior, self._classes = shares, evidence.prior, np.arange(width)
        self._gold = gold = np.zeros((width, width))
        doubt = _TRICK_QUESTIONS / width
        np.add.at(
            gold, evidence.outcomes, np.log((1 - _TRICK_QUESTIONS) * evidence.beliefs + doubt)
        )
        self._weight = tasks * _PRIOR_TASKS / (tasks + _PRIOR_TASKS)
        self._majority = majority = best_match(confusion.T + 1e-9 * np.eye(width))
        self._majority_bonus = _FOR_THE_MAJORITY * (self._classes == majority[:, None])
        self._by_outcomes = best_match(gold + self._majority_bonus)
        self._candidates = [majority, self._by_outcomes, *(np.roll(majority, n) for n in (1, -1))]
        if evidence.prior is not None:
            fit = self._weight * np.outer(np.log(evidence.prior), shares)
            self._candidates += [best_match(fit), best_match(gold + fit + self._majority_bonus)]

    def naming(self, *, trust_prior: bool) -> Naming:
        """Unless it is trusted, the prior may defend the majority but not overturn it."""
        best = likeliest = max(
            self._candidates,
            key=lambda source: (
                self._of_both(source) + self._majority_bonus[self._classes, source].sum()
            ),
        )
        if not trust_prior and (best != self._majority).any():
            best = self._by_outcomes
        disputed = (likeliest != best).all() and self._lead(best, self._of_outcomes) < _DECISIVE
        return Naming(best, bool((best != self._majority).any()), bool(disputed))

    def status(self, naming: Naming, *, trust_majority: bool, trust_prior: bool) -> Status:
        """Whether this evidence is enough to pay by a naming that was chosen elsewhere."""
        by_outcomes, by_prior, by_both = (
            self._lead(naming.source, fit)
            for fit in (self._of_outcomes, self._of_prior, self._of_both)
        )
        if abs(by_outcomes) >= _DECISIVE:
            return "scored" if by_outcomes > 0 else "mirror-unresolved"
        if trust_majority or (trust_prior and naming.overturns):
            return "scored"
        if naming.disputed or (by_prior <= -_CONVINCING and not naming.overturns):
            return "prior-contradicts-majority"
        if by_both >= _CONVINCING:
            return "scored"
        # A prior far from every naming is weak evidence for any, yet it may point the wrong way.
        opposed = self._lead(naming.source, self._of_exact_prior) <= -_DECISIVE
        return (
            "prior-contradicts-majority"
            if opposed and not naming.overturns
            else "mirror-unresolved"
        )

    def _of_outcomes(self, source: Indices) -> float:
        return float(self._gold[self._classes, source].sum())

    def _of_prior(self, source: Indices) -> float:
        return float(-_PRIOR_TAIL * np.log1p(-self._of_exact_prior(source) / _PRIOR_TAIL))

    def _of_exact_prior(self, source: Indices) -> float:
        if self._prior is None:
            return 0.0
        # A rough prior may rank two classes wrongly, which is no reason to swap just those.
        judged = source if (source != self._majority).all() else self._majority
        distance = max(rel_entr(self._shares[judged], self._prior).sum(), 0)
        return float(-self._weight * distance)

    def _of_both(self, source: Indices) -> float:
        return self._of_outcomes(source) + self._of_prior(source)

    def _lead(self, source: Indices, fit: Callable[[Indices], float]) -> float:
        """Over the best naming that differs in every class."""
        rivals = [np.roll(source, 1), *(s for s in self._candidates if (s != source).all())]
        return fit(source) - max(map(fit, rivals))


def best_match(gains: Floats) -> Indices:
    """A different column for each row, with the greatest total."""
    source: Indices = gains.argmax(axis=1)
    if len(set(source.tolist())) < len(source):
        from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

        source = linear_sum_assignment(gains, maximize=True)[1]
    return source
