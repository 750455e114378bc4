"""The pipeline's model outside the pipeline: it takes tables, and has no store or history."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic_core import to_jsonable_python

from trueward.agents.fraud.features.encoding import Encoded, RowEncoder, encode_columns
from trueward.agents.fraud.features.hashing import Hasher
from trueward.agents.fraud.labels import read_label
from trueward.agents.fraud.learning.stored_model import new_model
from trueward.agents.fraud.learning.warm_up import expect_learning
from trueward.agents.fraud.settings import NEVER_FEATURES, FraudSettings
from trueward.agents.fraud.store.records import NO_LABEL, as_kept
from trueward.models.features import cells, registry
from trueward.models.features.definitions import Inputs
from trueward.models.features.rows import number_key
from trueward.models.strategic import Examples
from trueward.streams.amounts import read_amount, read_amounts
from trueward.streams.columnar import AnyColumn, Coded, read_times

_KEY = b"offline"  # A model keeps only 24 bits of any hash.


class OfflineModel:
    """`X` is a data frame, a list of dicts, or a matrix whose columns are "x0", "x1" and so on."""

    def __init__(self, settings: FraudSettings) -> None:
        self.settings = settings
        self.ensemble = new_model(settings)
        self._names: set[str] = set()

    @property
    def gamed(self) -> list[str]:
        names = {number_key(name): name for name in self._names}
        keys = np.sort(self.ensemble.floor.gamed, order="z")["key"][::-1].tolist()
        return list(dict.fromkeys(names[key & ~1] for key in keys if key & ~1 in names))

    def score(self, X: Any) -> NDArray[np.float64]:
        """Each row's probability of fraud."""
        encoded = self.encode(X)
        return self.ensemble.score(encoded.rows, encoded.digests).scored.probabilities

    def learn(self, X: Any, y: ArrayLike, scored_by: "OfflineModel | None" = None) -> None:
        """Learn from labelled rows, in order, and refit the trees if that is due."""
        expect_learning()
        (rows, digests, names, _), labels = self.encode(X), _read_labels(y)
        if len(labels) != rows.size:
            raise ValueError(f"X has {rows.size} rows, but y has {len(labels)} labels")
        scored, members = (scored_by or self).ensemble.score(rows, digests)
        unlearned = np.full_like(labels, NO_LABEL)
        slopes = as_kept(scored.slopes)  # So that it learns just what the service would.
        examples = Examples(rows, slopes, scored.margins, digests, labels, unlearned)
        self._names |= names
        self.ensemble.fit(examples, members)

    def encode(self, X: Any) -> Encoded:
        encoded = self._encode_fields(X)
        if not registry.TRANSACTION_FEATURES:
            return encoded
        amounts = cells.column(encoded.rows, number_key(self.settings.amount))
        inputs = Inputs(_times(X), amounts, encoded.rows)
        return encoded._replace(rows=registry.with_transaction_features(inputs))

    def _encode_fields(self, X: Any) -> Encoded:
        hasher = _hasher(self.settings.amount, self.settings.categorical, self.settings.ignore)
        roles, readers = hasher.roles, hasher.fields
        if _is_dicts(X):
            encoder = RowEncoder(readers)
            for row in X:
                roles.split(fields := roles.nesting.flatten(_plain(row)))
                if roles.amount in fields:
                    fields[roles.amount] = read_amount(roles.amount, fields[roles.amount])
                encoder.add(fields)
            return encoder.finish()
        if hasattr(X, "columns"):
            columns = {str(name): X[name] for name in X.columns}
        else:
            X = np.asarray(X)
            columns = {f"x{j}": column for j, column in enumerate(X.T)}
        kept = {n: _column(column) for n, column in columns.items() if n not in NEVER_FEATURES}
        roles.split(flat := roles.nesting.flatten_columns(kept))
        read_amounts(flat, roles.amount)
        return encode_columns(flat, len(X), readers)


@lru_cache(maxsize=4)
def _hasher(amount: str, categorical: frozenset[str], ignore: frozenset[str]) -> Hasher:
    """It is no part of a model, which would then be saved with the values that it remembers."""
    return Hasher(FraudSettings(amount=amount, categorical=categorical, ignore=ignore), _KEY)


def _is_dicts(X: Any) -> bool:
    return isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping))


def _times(X: Any) -> NDArray[np.float64]:
    if _is_dicts(X):
        times = [row.get("time") for row in X]
    else:
        times = list(X["time"]) if "time" in getattr(X, "columns", ()) else [None] * len(X)
    known = (_plain(time) if time is not None and time == time else None for time in times)
    return read_times(list(known))


def _column(values: Any) -> AnyColumn:
    if hasattr(values, "factorize") and values.dtype.name in ("str", "string", "category"):
        codes, distinct = values.factorize()  # A gap's code is -1.
        return Coded([*map(_plain, distinct.tolist()), None], codes % (len(distinct) + 1))
    array = np.asarray(values)
    if array.dtype.kind in "fiu":
        return array
    missing = np.asarray(values.isna()) if hasattr(values, "isna") else np.zeros(len(array), bool)
    return [None if gap else _plain(v) for v, gap in zip(array.tolist(), missing, strict=True)]


def _plain(value: object) -> Any:
    """As JSON would have it."""
    if type(value) in (str, float, int, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_plain, value))
    if isinstance(value, date | Decimal | UUID):
        return to_jsonable_python(value) if value == value else None  # NaT is a date.
    return value.item() if isinstance(value, np.generic) else value


def _read_labels(y: ArrayLike) -> NDArray[np.int8]:
    values = np.ravel(y).tolist()
    meanings = {value: read_label(value) for value in set(values)}
    return np.fromiter(map(meanings.__getitem__, values), np.int8, len(values))
