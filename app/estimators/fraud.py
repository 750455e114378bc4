"""The service's fraud model, for use from Python."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from trueward.agents.fraud.labels import read_label
from trueward.agents.fraud.learning.offline import OfflineModel
from trueward.agents.fraud.settings import FraudSettings
from trueward.estimators.base import BinaryClassifier
from trueward.models.ensemble import AnyLearner
from trueward.models.strategic import Loss, Optimiser
from trueward.streams.errors import Refusal


class FraudModel(BinaryClassifier):
    """An online fraud classifier that anticipates being gamed.

    This is the service's model, without entity history. It pools the log-odds `m[i]` of a linear
    learner, boosted trees and any scores of your own:

        P(fraud) = sigmoid(gain * sum(w[i] * m[i]) + offset)

    A fraudster who faces the slopes `b` is taken to send `x - M @ b` in place of the true features
    `x`. The response matrix `M` is estimated from confirmed frauds. The linear learner and the
    weights `w` then learn from each fraud as it would have been sent to today's model.

    Other fraudsters see only the decision, and retry with numbers or categories changed until they
    pass. Once the labels show which columns those are (`gamed_`), a second model without them sets
    a floor under the score.

    `X` is a data frame, a list of dicts, or a matrix whose columns are named "x0", "x1" and so on.
    It may hold numbers on any scale, text, booleans and gaps. Columns are matched by name, and may
    come and go. `y` is 1 for fraud and 0 for honest.

    Args:
        learner: "mixture" for the ensemble, or one linear learner: "response-aware", "plain" or
            "mixture-feedback".
        loss: The linear learner's, "logistic" or "hinge".
        optimiser: What sets the linear learner's steps, "bayesian" or "erfi".
        scores: Columns that hold other models' probabilities, each of which becomes a member.
        categorical: Columns that are categories even where they look like numbers.
        ignore: Columns to leave out, as "id", "time" and "label" always are.
        fixed: Columns that fraudsters cannot change.
        cheap: Columns that they can change at will, if you know. The model finds others.
        costs: Column to `c`, where moving it by `d` costs a fraudster `c * d**2 / 2` in log-odds.

    Examples:
        >>> model = FraudModel().fit([{"amount": 20}, {"amount": 900}] * 50, [0, 1] * 50)
        >>> model.predict([{"amount": 25}, {"amount": 850}]).tolist()
        [0, 1]
        >>> model.partial_fit([{"amount": 870, "country": "NZ"}], [1])
        FraudModel()

    References:
        Dong, Roth, Schutzman, Waggoner and Wu (2018). Strategic Classification from Revealed
            Preferences. The model of fraudsters and mixture feedback are theirs. The response-aware
            learner and the ensemble are this project's own, and have no proof.
    """

    def __init__(
        self,
        *,
        learner: AnyLearner = "mixture",
        loss: Loss = "logistic",
        optimiser: Optimiser = "bayesian",
        scores: Collection[str] = (),
        categorical: Collection[str] = (),
        ignore: Collection[str] = (),
        fixed: Collection[str] = (),
        cheap: Collection[str] = (),
        costs: Mapping[str, float] | None = None,
    ) -> None:
        self.learner = learner
        self.loss = loss
        self.optimiser = optimiser
        self.scores = scores
        self.categorical = categorical
        self.ignore = ignore
        self.fixed = fixed
        self.cheap = cheap
        self.costs = costs

    @property
    def weights_(self) -> dict[str, float]:
        """The share that each member of the ensemble has in a score."""
        return self._current()._model.ensemble.weights

    @property
    def in_fallback_(self) -> bool:
        """Whether the pool has failed, so that the linear member scores until it is relearned."""
        return self._current()._model.ensemble.in_fallback

    @property
    def gamed_(self) -> list[str]:
        """The columns that the labels show fraudsters to be changing, the clearest first."""
        return self._current()._model.gamed

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`: by default, honest and then fraud."""
        self._check_table(X)
        return self._both(self._current()._model.score(X))

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        scored_by: Self | None = None,
    ) -> Self:
        """Learn from labelled rows, in order, and refit the trees if that is due.

        If the model has changed since the rows were scored, pass a `snapshot` from that time as
        `scored_by`: those are the weights that fraudsters were responding to.
        """
        y = self._start_learning(X, y, classes)
        self._model.learn(X, y, scored_by._current()._model if scored_by else None)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.dict = True
        return tags

    def _reset(self) -> None:
        settings = FraudSettings.model_validate(self.get_params() | {"costs": self.costs or {}})
        self._model, self.settings_ = OfflineModel(settings), settings

    def _means_yes(self, label: object) -> bool:
        try:
            return read_label(label) == 1 and isinstance(label, str)
        except Refusal:
            return False
