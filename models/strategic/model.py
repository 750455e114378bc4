"""The online linear classifier, which ties the modules of this package together."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from trueward.models.features.rows import Rows, number_key
from trueward.models.strategic.batches import Examples, FeatureSummary, Scored
from trueward.models.strategic.fields import find_slots
from trueward.models.strategic.learning import STEEPEST_SLOPE, learn_until_estimate
from trueward.models.strategic.losses import PRIOR_GAIN
from trueward.models.strategic.response_matrix import (
    given_ease,
    own_evidence,
    refresh_response_matrix,
)
from trueward.models.strategic.scoring import score_rows
from trueward.models.strategic.state import BLOCK, INTERCEPT, SLOTS, Example, Floats, Method, State

Learner = Literal["response-aware", "plain", "mixture-feedback"]
Loss = Literal["logistic", "hinge"]
Optimiser = Literal["bayesian", "erfi"]
LEARNERS: tuple[Learner, ...] = get_args(Learner)
LOSSES: tuple[Loss, ...] = get_args(Loss)


class Response(NamedTuple):
    """A field that confirmed frauds are seen to move: its ease, and the evidence for that."""

    key: int
    ease: float
    z_score: float


class LinearModel:
    """An online linear classifier of fraud, with no schema and no learning rate.

    The log-odds of fraud are `intercept + b @ x`, plus a weight for each category. A fraudster who
    faces the slopes `b` is taken to send `x - M @ b`, where `M` is the response matrix. The plain
    learner ignores that move. The response-aware learner estimates `M` (see `response`), and
    mixture feedback needs no `M` (see `mixture_feedback`).

    Args:
        learner: How to learn from fraud, which may have responded to the weights.
        loss: What to minimise. Either gives calibrated probabilities.
        optimiser: What sets the steps of the numbers' weights: see `posterior` and `erfi`.
        costs: For the response-aware learner, field name to `c`, where moving the field by `d` of
            its own units costs a fraudster `c * d**2 / 2` in log-odds. `math.inf` marks a field
            as fixed. The cost of any other field is estimated.

    Attributes:
        arrays: The whole state, all zero in a new model. Write into them to restore a saved one.

    Examples:
        A label is learned together with the slopes and margin that its row was scored with.

        >>> rows = Rows.of_numbers(["amount"], np.array([[20.0], [900.0]] * 50))
        >>> model, seeds = LinearModel(), np.arange(100, dtype=np.uint64)
        >>> scored, labels = model.score(rows, seeds), np.int8([0, 1] * 50)
        >>> no_labels = np.full(100, -1, np.int8)
        >>> model.learn(Examples(rows, scored.slopes, scored.margins, seeds, labels, no_labels))
        >>> model.score(rows, seeds).probabilities[:2].round(1).tolist()
        [0.1, 0.8]

    References:
        Dong, Roth, Schutzman, Waggoner and Wu (2018). Strategic Classification from Revealed
            Preferences. The model of fraudsters and mixture feedback are theirs. The response-aware
            learner is this project's own, and has no proof.
    """

    def __init__(
        self,
        *,
        learner: Learner = "response-aware",
        loss: Loss = "logistic",
        optimiser: Optimiser = "bayesian",
        costs: Mapping[str, float] | None = None,
    ) -> None:
        if learner not in LEARNERS:
            raise ValueError(f"learner must be one of {', '.join(LEARNERS)}, not {learner!r}")
        if loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}")
        if optimiser != "bayesian" and (optimiser != "erfi" or learner == "mixture-feedback"):
            raise ValueError(f"the {learner} learner has no optimiser {optimiser!r}")
        self._costs: dict[int, float] = {}
        for field, cost in (costs or {}).items():
            if not cost > 0:
                raise ValueError(f"the cost of {field!r} must be above zero, not {cost}")
            self._costs[number_key(field)] = cost
        self._method = Method(
            anticipates=learner == "response-aware",
            perturbs=learner == "mixture-feedback",
            hinge=loss == "hinge",
            erfi=optimiser == "erfi",
        )
        self._state = State.empty()
        self._example = Example.empty()

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return self._state.plain_arrays()

    def score(self, rows: Rows, seeds: NDArray[np.uint64]) -> Scored:
        """Score rows, changing nothing. A row's seed picks its perturbation in mixture feedback."""
        _check_lengths(rows, per_row=(seeds,), per_cell=(rows.values,))
        scored = Scored(
            probabilities=np.zeros(rows.size),
            margins=np.zeros(rows.size, np.float32),
            slopes=np.zeros(len(rows.keys), np.float32),
            effects=np.zeros(len(rows.keys), np.float32),
        )
        score_rows(self._state, self._method, rows, seeds, scored)
        return scored

    def learn(self, examples: Examples) -> None:
        """Learn in order. How examples are cut into batches makes no difference."""
        rows, slopes, margins, seeds, labels, previous = examples
        _check_lengths(
            rows, per_row=(margins, seeds, labels, previous), per_cell=(rows.values, slopes)
        )
        row = 0
        while row < rows.size:
            row, estimate_is_due = learn_until_estimate(
                self._state, self._method, examples, row, self._example
            )
            if estimate_is_due:
                refresh_response_matrix(self._state, self._costs)

    @property
    def labels_learned(self) -> tuple[int, int]:
        """How many honest and how many fraud."""
        totals = self._state.totals[0]
        return int(totals["honest"]), int(totals["fraud"])

    def describe(self) -> list[FeatureSummary]:
        """A summary of each numeric field. Only the response-aware learner estimates ease."""
        used = int(self._state.totals[0]["slots_used"])
        return [self._summarise(slot) for slot in range(INTERCEPT + 1, used)]

    def responses(self) -> list[Response]:
        """The fields whose estimated ease rests on evidence of their own."""
        z_scores = own_evidence(self._state)
        found = {slot: self._summarise(slot) for slot in np.flatnonzero(z_scores).tolist()}
        return [
            Response(summary.key, summary.ease, float(z_scores[slot]))
            for slot, summary in found.items()
            if not summary.ease_is_given
        ]

    def slopes_and_response_matrix(self, keys: NDArray[np.uint32]) -> tuple[Floats, Floats, Floats]:
        """The slopes, the steepest credible ones and the response matrix, in fields' own units.

        A field that the model lacks has zeros.
        """
        state, slots = self._state, np.empty(len(keys), np.int64)
        find_slots(state, keys, slots)
        per_unit = state.scales["per_unit"][slots] * (slots != INTERCEPT)
        unit = np.divide(1, per_unit, out=np.zeros(len(keys)), where=per_unit > 0)
        same_block = np.equal.outer(slots // BLOCK, slots // BLOCK)
        matrix = state.response_matrix[slots][:, slots % BLOCK] * same_block
        matrix = matrix * np.outer(unit, unit) * self._method.anticipates
        return self._gain * state.weights[slots] * per_unit, STEEPEST_SLOPE * per_unit, matrix

    def check(self) -> None:
        """Raise ValueError unless the arrays, which came from elsewhere, are safe to use."""
        state = self._state
        keys, following = state.fields["key"], state.fields["next"].astype(np.int64)
        used, hand = state.totals[0]["slots_used"], state.totals[0]["eviction_hand"]
        sound = all(np.isfinite(array).all() for array in self.arrays.values())
        sound = sound and 0 <= min(used, hand) <= max(used, hand) <= SLOTS
        sound = sound and max(state.chains.max(), following.max()) < SLOTS
        if sound:
            for _ in range(SLOTS.bit_length()):  # Every chain must end.
                following = following[following]
            slots = np.empty(SLOTS, np.int64)
            if sound := not following.any():
                find_slots(state, keys.copy(), slots)
                sound = bool((slots == np.arange(SLOTS))[: int(used)].all())
        if not sound:
            raise ValueError("the linear model is damaged")

    @property
    def _gain(self) -> float:
        return float(PRIOR_GAIN + self._state.totals[0]["gain"]) if self._method.hinge else 1.0

    def _summarise(self, slot: int) -> FeatureSummary:
        state = self._state
        key, scale = int(state.fields[slot]["key"]), state.scales[slot]
        deviation = math.sqrt(scale["variance"])
        units_per_deviation = deviation * scale["per_unit"]
        if key in self._costs:
            ease = given_ease(self._costs[key], scale["per_unit"])
        else:
            ease = state.response_matrix[slot, slot % BLOCK]
        return FeatureSummary(
            key=key,
            mean=float(scale["mean"]),
            deviation=deviation,
            weight=float(self._gain * state.weights[slot] * units_per_deviation),
            ease=float(ease / units_per_deviation**2) if units_per_deviation else 0.0,
            ease_is_given=key in self._costs,
        )


def _check_lengths(
    rows: Rows, *, per_row: tuple[NDArray[Any], ...], per_cell: tuple[NDArray[Any], ...]
) -> None:
    """Compiled loops do not check their bounds."""
    size, cells = rows.size, len(rows.keys)
    for array in per_row:
        if len(array) != size:
            raise ValueError(f"expected an entry for each of {size} rows, got {len(array)}")
    for array in per_cell:
        if len(array) != cells:
            raise ValueError(f"expected an entry for each of {cells} cells, got {len(array)}")
    if rows.starts[-1] > cells:
        raise ValueError(f"the rows end at cell {rows.starts[-1]}, but there are only {cells}")
