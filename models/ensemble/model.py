"""The ensemble, which ties the modules of this package together."""

import copy
import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from trueward.models.ensemble import guard, pooling
from trueward.models.ensemble.floor import Floor, floored
from trueward.models.ensemble.forest import MOST_SCORES, Forest
from trueward.models.ensemble.pooling import FIRST_SCORE, LINEAR, TREES, Responses
from trueward.models.ensemble.refit import refit
from trueward.models.ensemble.registry import BUILT_IN, MEMBERS, member_names
from trueward.models.ensemble.sample import Sample, Tags
from trueward.models.features import cells
from trueward.models.features.rows import Rows, number_key
from trueward.models.strategic import Examples, Learner, LinearModel, Scored
from trueward.models.strategic.losses import LARGEST_LOG_ODDS
from trueward.models.strategic.state import Floats

AnyLearner = Learner | Literal["mixture"]
Refit = tuple[Forest, Floor]

FEWEST_TO_FIT = 10
"""Of each label."""
SMALLEST_PART = 500
FEWEST_NEW = 100
REFIT_SHARE = 0.2
"""The trees are refitted once either label has gained this share of new rows."""
SURGE_REFIT_SHARE = 0.05
SURGE_RATIO, SURGE_FRAUDS = 1.4, 50.0
"""They are refitted sooner once frauds exceed that ratio of what the scores expected by so many."""


class EnsembleScores(NamedTuple):
    scored: Scored
    members: NDArray[np.float16]
    """Each row's log-odds by `member_names()`, or NaN. `learn` needs them back."""


class Ensemble:
    """Pools a linear model, boosted trees and any other members into one probability of fraud.

    With `m[i]` the log-odds of member `i`, and weights `w` that sum to 1 over those that answer,

        probability = sigmoid(gain * sum(w[i] * m[i]) + offset)

    The weights come from each member's regret (see `pooling`), and the gain and offset from an
    online logistic regression. If the pool fails, the linear member scores alone (see `guard`).
    Once fraudsters are seen to change some fields, a model without those sets a `floor`.

    Args:
        learner: "mixture" for the ensemble. With any other, this is only that linear model.
        scores: Fields that hold other models' probabilities, each of which becomes a member.
        cheap: Fields that are known to be cheap to change. Refits find others (see `refit`).
        options: Those of `LinearModel`.

    Attributes:
        arrays: With `forest` and `floor`, all that scoring needs. They are zero in a new model.
        cheap: The number keys of the fields that the next refit takes to be cheap, unless fixed.

    Examples:
        The trees have no weight until they have been fitted. `FraudModel` shows learning.

        >>> Ensemble(scores=["vendor"]).weights
        {'linear': 0.5, 'trees': 0.0, 'vendor': 0.5}
    """

    def __init__(
        self,
        learner: AnyLearner = "mixture",
        scores: Sequence[str] = (),
        cheap: Collection[str] = (),
        **options: Any,
    ):
        if len(scores) > (most := MOST_SCORES - len(MEMBERS)):
            raise ValueError(f"there may be at most {most} scores, not {len(scores)}")
        for name in MEMBERS.keys() & scores:
            raise ValueError(f"a score cannot be called {name!r}, which is a member's name")
        self.linear_only = learner != "mixture"
        self.linear = LinearModel(
            learner="response-aware" if learner == "mixture" else learner, **options
        )
        self.forest, self.floor = Forest.empty(), Floor.empty()
        self.cheap = frozenset(map(number_key, cheap))
        costs = options.get("costs") or {}
        self._fixed = {number_key(field) for field, cost in costs.items() if cost == math.inf}
        self.sample = Sample()
        self._names = member_names(scores)
        self._registered = {f"member:{name}": make() for name, make in MEMBERS.items()}
        self._score_keys = list(map(number_key, scores))
        self._keys = [0, 0, *self._score_keys, *map(number_key, self._registered)]
        self._members = np.zeros(FIRST_SCORE + MOST_SCORES, pooling.MEMBER)
        self._calibration = np.zeros(1, pooling.CALIBRATION)
        self._guard = np.zeros(1, guard.GUARD)
        self._surge = np.zeros(1)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        own = {"members": self._members, "calibration": self._calibration, "guard": self._guard}
        arrays = self.linear.arrays | {name: array.view(np.float64) for name, array in own.items()}
        arrays["surge"] = self._surge
        for prefix, member in self._registered.items():
            arrays |= {f"{prefix}:{name}": array for name, array in member.arrays.items()}
        return arrays

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share of a row that has every score."""
        if self.linear_only or self.in_fallback:
            return dict.fromkeys(self._names, 0.0) | {BUILT_IN[LINEAR]: 1.0}
        margins, shares = np.zeros((2, 1, len(self._names)))
        if not len(self.forest.nodes):
            margins[0, TREES] = np.nan
        pooling.fill_weights(self._current_members(), margins, shares)
        return dict(zip(self._names, shares[0].tolist(), strict=True))

    @property
    def in_fallback(self) -> bool:
        """Whether the pool has failed, so that the linear member scores by itself for now."""
        return not self.linear_only and guard.in_fallback(
            self._guard, self._calibration, self._members
        )

    @property
    def failures(self) -> int:
        """How often the pool has been taken out of service."""
        return int(self._guard[0]["failures"])

    def restart_failed_pool(self) -> None:
        """Learning does this too. A pool that was loaded in a failed state need not wait for it."""
        if not self.linear_only:
            guard.restart_if_failed(self._guard, self._calibration, self._members)

    def score(self, rows: Rows, seeds: NDArray[np.uint64]) -> EnsembleScores:
        """Score rows, changing nothing."""
        scored = self.linear.score(rows, seeds)
        own = np.full((rows.size, FIRST_SCORE + len(self._registered)), np.nan)
        if not self.linear_only:
            own[:, LINEAR] = logit(scored.probabilities)
            trees = self.forest.score(rows)
            if len(self.forest.nodes):
                own[:, TREES] = trees.margins
            for i, member in enumerate(self._registered.values(), FIRST_SCORE):
                own[:, i] = member.score(rows).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
        if not self.linear_only and not self.in_fallback:
            members, margins = self._current_members(), self._with_scores(own, rows)
            shares, slopes = np.empty_like(margins), self._copied_slopes()
            pooling.fill_weights(members, margins, shares)
            pooling.pool(self._calibration, members, margins, shares, rows, trees, slopes, scored)
        self.floor.apply(rows, scored)
        return EnsembleScores(scored, own.astype(np.float16))

    def learn(
        self,
        examples: Examples,
        members: NDArray[np.float16],
        now: float = 0.0,
        tags: Tags = lambda row: b"",
    ) -> None:
        """Learn in order. The trees stay as they are."""
        self.linear.learn(examples)
        if self.linear_only:
            return
        for member in self._registered.values():
            member.learn(examples)
        margins = self._with_scores(members.astype(np.float64), examples.rows)
        scores = np.nan_to_num(expit(np.fmax(margins[:, LINEAR], margins[:, TREES])))
        # A correction is weighed as one more label: no member's regret can be taken back.
        self._members[:] = self._current_members()
        self.restart_failed_pool()
        responses, room = self._responses(examples), np.empty((2, len(self._names)))
        pool, given = (self._guard, self._calibration, self._members), np.full(len(scores), np.nan)
        pooling.update_weights(*pool, margins, examples.labels, responses, room, given)
        if self.floor.is_set:
            given = floored(self.floor.forest.score(examples.rows).margins, given)
        self.sample.add(examples, scores, given, now, tags)
        # A cumulative sum test, which never falls below zero.
        steps = np.nan_to_num(examples.labels - SURGE_RATIO * expit(given))
        sums = np.append(self._surge, steps).cumsum()
        self._surge[0] = sums[-1] - min(sums.min(), 0)

    def fit(self, examples: Examples, members: NDArray[np.float16]) -> None:
        """Learn, and refit the trees here and now if that is due.

        A batch that outweighs all before it goes in growing parts. Each tests the members as the
        parts before left them, since what they were when it was scored says little.
        """
        start, size = 0, examples.rows.size
        while start < size:
            end = min(size, start + max(sum(self.linear.labels_learned), SMALLEST_PART))
            part = examples if end - start == size else _part(examples, np.arange(start, end))
            self.learn(part, self.score(part.rows, part.seeds).members if start else members[:end])
            if self.refit_is_due:
                self.take_refit(*self.start_refit()())
            start = end

    @property
    def refit_is_due(self) -> bool:
        added, metadata = self.sample.totals[0]["added"], self.forest.metadata[0]
        fitted = np.array([metadata["honest"], metadata["fraud"]])
        share = SURGE_REFIT_SHARE if self._surge[0] > SURGE_FRAUDS else REFIT_SHARE
        if self.linear_only:
            return False
        has_grown = added.sum() >= FEWEST_NEW and (added > share * fitted).any()
        if not has_grown and self.floor.suits(self.forest, self.cheap, self._fixed):
            return False
        counts = self.sample.counts
        # Trees that came without their sample stay until this one is nearly as good.
        return bool(
            counts.min() >= FEWEST_TO_FIT and 2 * max(sum(counts), sum(added)) > sum(fitted)
        )

    def start_refit(self) -> Callable[[], Refit]:
        """A job that fits trees, sharing nothing with the model. `take_refit` takes its result."""
        members = [(number_key(name), copy.deepcopy(m)) for name, m in self._registered.items()]
        known = self.floor.gamed["key"]
        # Against those who answer the weights by moving numbers, the linear learner does better
        # than a floor. So while it sees them, a floor has to prove itself afresh at each refit.
        if not (known & 1).any() and self.linear.responses():
            known = known[:0]
        fields = sorted(self.cheap - self._fixed), sorted(self._fixed), known
        return partial(refit, self.sample.snapshot(), self._score_keys, members, *fields)

    def take_refit(self, forest: Forest, floor: Floor) -> None:
        self.forest, self.floor = forest, floor
        self.sample.totals["added"] = self._surge[0] = 0

    def _current_members(self) -> NDArray[np.void]:
        """The records in the order of today's members. A new one starts from nothing."""
        count = len(self._keys)
        if self._members["key"][:count].tolist() == self._keys:
            return self._members
        members = np.zeros_like(self._members)
        members[:FIRST_SCORE], members["key"][:count] = self._members[:FIRST_SCORE], self._keys
        for old in self._members[FIRST_SCORE:]:
            if old["key"] in self._keys[FIRST_SCORE:]:
                members[self._keys.index(old["key"], FIRST_SCORE)] = old
        return members

    def _with_scores(self, own: Floats, rows: Rows) -> Floats:
        scores = [pooling.log_odds_of(cells.column(rows, key)) for key in self._score_keys]
        built_in, registered = own[:, :FIRST_SCORE], own[:, FIRST_SCORE:]
        return np.column_stack([built_in, *scores, registered]) if scores else own

    def _copied_slopes(self) -> Floats:
        """By member and the forest's column. The linear member's are left at zero."""
        forest = self.forest
        slopes = np.zeros((len(self._keys), len(forest.keys)))
        slopes[TREES] = forest.slopes[0]
        for key, copied in zip(forest.score_keys.tolist(), forest.slopes[1:], strict=True):
            if key in self._keys:
                slopes[self._keys.index(key)] = copied
        return slopes

    def _responses(self, examples: Examples) -> Responses:
        count, keys = len(self._keys), self.forest.keys
        faced = np.zeros((examples.rows.size, count))
        if not examples.labels.any():
            return Responses(np.zeros((count, count)), faced)
        slopes = self._copied_slopes()
        slopes[LINEAR], steepest, matrix = self.linear.slopes_and_response_matrix(keys)
        # Over a field that has hardly varied, a slope is huge and holds for no real move.
        slopes = slopes.clip(-steepest, steepest)
        moves = slopes @ matrix
        rows, labels = examples.rows, examples.labels
        pooling.add_faced(rows, examples.slopes, labels, keys, steepest, moves, faced)
        return Responses(moves @ slopes.T, faced)


def _part(examples: Examples, chosen: NDArray[np.intp]) -> Examples:
    rows, slopes, *_ = examples
    per_row: list[NDArray[Any]] = list(examples[2:])
    slopes = cells.of_rows(slopes, rows.starts, chosen)
    return Examples(cells.take(rows, chosen), slopes, *(a[chosen] for a in per_row))
