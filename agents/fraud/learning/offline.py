"""The pipeline's model outside the pipeline: it takes tables, and has no store or history."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trueward.agents.fraud.features.encoding import Encoded, RowEncoder, encode_columns
from trueward.agents.fraud.labels import read_label
from trueward.agents.fraud.learning.stored_model import new_model
from trueward.agents.fraud.settings import NEVER_FEATURES, FraudSettings
from trueward.agents.fraud.store.records import NO_LABEL
from trueward.models.features import cells, registry
from trueward.models.features.definitions import Inputs
from trueward.models.features.rows import number_key
from trueward.models.strategic import Examples
from trueward.streams.columnar import Column, read_times


class OfflineModel:
    """`X` is a data frame, a list of dicts, or a matrix whose columns are "x0", "x1" and so on."""

    def __init__(self, settings: FraudSettings) -> None:
        self.settings = settings
        self.ensemble = new_model(settings)

    def score(self, X: Any) -> NDArray[np.float64]:
        """Each row's probability of fraud."""
        encoded = self.encode(X)
        return self.ensemble.score(encoded.rows, encoded.digests).scored.probabilities

    def learn(self, X: Any, y: ArrayLike, scored_by: "OfflineModel | None" = None) -> None:
        """Learn from labelled rows, in order, and refit the trees if that is due."""
        (rows, digests, *_), labels = self.encode(X), _read_labels(y)
        if len(labels) != rows.size:
            raise ValueError(f"X has {rows.size} rows, but y has {len(labels)} labels")
        scored, members = (scored_by or self).ensemble.score(rows, digests)
        unlearned = np.full_like(labels, NO_LABEL)
        examples = Examples(rows, scored.slopes, scored.margins, digests, labels, unlearned)
        self.ensemble.fit(examples, members)

    def encode(self, X: Any) -> Encoded:
        encoded = self._encode_fields(X)
        if not registry.TRANSACTION_FEATURES:
            return encoded
        amounts = cells.column(encoded.rows, number_key(self.settings.amount))
        inputs = Inputs(_times(X), amounts, encoded.rows)
        return encoded._replace(rows=registry.with_transaction_features(inputs))

    def _encode_fields(self, X: Any) -> Encoded:
        left_out, categorical = {*NEVER_FEATURES, *self.settings.ignore}, self.settings.categorical
        if _is_dicts(X):
            encoder = RowEncoder(categorical)
            for row in X:
                encoder.add({str(k): _plain(v) for k, v in row.items() if k not in left_out})
            return encoder.finish()
        if hasattr(X, "columns"):
            columns = {str(name): X[name] for name in X.columns}
        else:
            X = np.asarray(X)
            columns = {f"x{j}": column for j, column in enumerate(X.T)}
        kept = {name: _column(column) for name, column in columns.items() if name not in left_out}
        return encode_columns(kept, len(X), categorical)


def _is_dicts(X: Any) -> bool:
    return isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping))


def _times(X: Any) -> NDArray[np.float64]:
    if _is_dicts(X):
        times = [row.get("time") for row in X]
    else:
        times = list(X["time"]) if "time" in getattr(X, "columns", ()) else [None] * len(X)
    known = (_plain(time) if time is not None and time == time else None for time in times)
    return read_times([t.isoformat() if isinstance(t, date) else t for t in known])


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
