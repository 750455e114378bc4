"""The service's fraud model, for use from Python."""

import copy
from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trueward.agents.fraud.features.encoding import Encoded, RowEncoder, encode_columns
from trueward.agents.fraud.labels import read_label
from trueward.agents.fraud.learning.stored_model import new_model
from trueward.agents.fraud.settings import NEVER_FEATURES, FraudSettings
from trueward.agents.fraud.store.records import NO_LABEL
from trueward.models.ensemble import AnyLearner
from trueward.models.strategic import Examples, Loss, Optimiser
from trueward.streams.columnar import Column


class FraudModel:
    """An online fraud classifier that anticipates being gamed, with scikit-learn's methods.

    `X` is a data frame, a list of dicts, or a matrix whose columns are named "x0", "x1" and so on.
    It may hold what a transaction may: numbers on any scale, text, booleans and gaps. The options
    are the service's settings of the same names.

    >>> model = FraudModel().partial_fit([{"amount": 20}, {"amount": 900}] * 50, [0, 1] * 50)
    >>> model.predict([{"amount": 25}, {"amount": 850}]).tolist()
    [0, 1]
    """

    classes_ = np.array([0, 1])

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
        costs: Mapping[str, float] | None = None,
    ) -> None:
        roles = {"categorical": categorical, "ignore": ignore, "fixed": fixed, "costs": costs or {}}
        method = {"learner": learner, "loss": loss, "optimiser": optimiser, "scores": scores}
        self.settings = FraudSettings.model_validate(method | roles)
        self._model = new_model(self.settings)

    @property
    def weights_(self) -> dict[str, float]:
        """The share that each member of the mixture has in a score."""
        return self._model.weights

    @property
    def in_fallback_(self) -> bool:
        """Whether the pool has failed, so that the linear member scores until it is relearned."""
        return self._model.in_fallback

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probabilities of honest and of fraud, in two columns."""
        encoded = self._encode(X)
        fraud = self._model.score(encoded.rows, encoded.digests).scored.probabilities
        return np.column_stack([1 - fraud, fraud])

    def predict(self, X: Any) -> NDArray[np.intp]:
        predictions: NDArray[np.intp] = self.predict_proba(X).argmax(axis=1)
        return predictions

    def partial_fit(
        self, X: Any, y: ArrayLike, classes: object = None, *, scored_by: Self | None = None
    ) -> Self:
        """Learn from labelled rows, in order, and refit the trees if that is due.

        If the model has changed since the rows were scored, pass a `snapshot` from that time as
        `scored_by`: those are the weights that fraudsters were responding to.
        """
        encoded, labels = self._encode(X), _read_labels(y)
        if len(labels) != encoded.rows.size:
            raise ValueError(f"X has {encoded.rows.size} rows, but y has {len(labels)} labels")
        scored, members = (scored_by or self)._model.score(encoded.rows, encoded.digests)
        unlearned = np.full_like(labels, NO_LABEL)
        self._model.fit(
            Examples(
                encoded.rows, scored.slopes, scored.margins, encoded.digests, labels, unlearned
            ),
            members,
        )
        return self

    def snapshot(self) -> Self:
        """A copy that later learning does not change."""
        return copy.deepcopy(self)

    def _encode(self, X: Any) -> Encoded:
        left_out, categorical = {*NEVER_FEATURES, *self.settings.ignore}, self.settings.categorical
        if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
            encoder = RowEncoder(categorical)
            for row in X:
                encoder.add({str(k): _plain(v) for k, v in row.items() if k not in left_out})
            return encoder.finish()
        if hasattr(X, "columns"):
            columns = {str(name): X[name] for name in X.columns}
        elif (X := np.asarray(X)).ndim == 2:
            columns = {f"x{j}": column for j, column in enumerate(X.T)}
        else:
            raise ValueError("X must be a data frame, a list of dicts, or a matrix with two axes")
        kept = {name: _column(column) for name, column in columns.items() if name not in left_out}
        return encode_columns(kept, len(X), categorical)


def _column(values: Any) -> Column:
    array = np.asarray(values)
    if array.dtype.kind in "fiu":
        return array
    missing = np.asarray(values.isna()) if hasattr(values, "isna") else np.zeros(len(array), bool)
    return [None if gap else _plain(v) for v, gap in zip(array.tolist(), missing, strict=True)]


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _read_labels(y: ArrayLike) -> NDArray[np.int8]:
    values = np.ravel(y).tolist()
    meanings = {value: read_label(value) for value in set(values)}
    return np.fromiter(map(meanings.__getitem__, values), np.int8, len(values))
