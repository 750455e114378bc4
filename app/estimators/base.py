"""What the models share, on top of scikit-learn's base classes.

scikit-learn is slow to import, so the service and the commands never import this package.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d


class Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    """An online model, which can answer before it has learned anything.

    As scikit-learn requires, `__init__` only stores its arguments. They are checked and take effect
    in `_reset`, which `fit` always calls, and other methods reach through `_started` or `_current`.
    """

    settings_: Any

    @abstractmethod
    def _reset(self) -> None:
        """Check the parameters, keep them as `settings_`, and forget all that was learned."""

    def _started(self) -> Self:
        """For methods that learn: returns this model, after setting up its state if it has none."""
        if not hasattr(self, "settings_"):
            self._reset()
        return self

    def _current(self) -> Self:
        """For methods that only read: this model, or a blank copy if it has no state yet."""
        model: Self = self if hasattr(self, "settings_") else clone(self)._started()
        return model

    def snapshot(self) -> Self:
        """A copy that later learning does not change."""
        return copy.deepcopy(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib may load arrays as read-only maps, which the compiled kernels cannot take.
        arrays = {k: np.array(v) for k, v in state.items() if isinstance(v, np.ndarray)}
        super().__setstate__(state | arrays)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.allow_nan = True
        return tags


class BinaryClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """An online model of the probability of yes, given a table.

    Attributes:
        classes_: 0 and 1, unless `fit` saw two other labels or `partial_fit` was first given them.
        n_features_in_: The number of columns that `fit` saw.
        feature_names_in_: Their names, if they had any.
    """

    classes_: NDArray[Any] = np.array([0, 1])
    _yes = 1
    """The index in `classes_` of the label that means yes."""

    @abstractmethod
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`. A subclass calls `_check_table`, and returns `_both`."""

    @abstractmethod
    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from more rows, in order. A subclass first passes `y` through `_start_learning`."""

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Forget all that was learned, and learn from these rows in order."""
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        labels = column_or_1d(y, warn=True)
        if not len(labels):
            raise ValueError("fit needs at least one row")
        known = labels[labels == labels]  # NaN is no label.
        check_classification_targets(known.tolist())
        classes = np.unique(known)
        for name in [name for name in vars(self) if name.endswith("_") or name == "_yes"]:
            delattr(self, name)
        self.partial_fit(X, labels, classes if len(classes) > 1 else None)
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.array(list(map(str, X.columns)), object)
        elif _has_names(X):
            self.feature_names_in_ = np.array(list({str(k): 0 for row in X for k in row}), object)
        self.n_features_in_ = len(self.feature_names_in_ if _has_names(X) else np.asarray(X)[0])
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The likelier of `classes_`, for each row."""
        labels: NDArray[Any] = self.classes_[self.predict_proba(X).argmax(axis=1)]
        return labels

    def _start_learning(self, X: Any, y: ArrayLike, classes: ArrayLike | None) -> ArrayLike:
        """Start the model if it is new. Returns `y`, with 1 and 0 in place of `classes_`."""
        self._check_table(X)
        if not hasattr(self, "settings_"):
            names = np.array([0, 1]) if classes is None else np.unique(classes)
            if len(names) != 2:
                raise ValueError(
                    f"Only binary classification is supported, and there are {len(names)} classes"
                )
            self._reset()
            self.classes_, self._yes = names, int(not self._means_yes(names.tolist()[0]))
        if self.classes_.tolist() == [0, 1]:
            return y
        meanings = {name: int(i == self._yes) for i, name in enumerate(self.classes_.tolist())}
        labels = np.ravel(y).tolist()
        for label in labels:
            if label not in meanings and label == label:
                raise ValueError(f"the label {label!r} is not among the classes {list(meanings)}")
        return [meanings.get(label, label) for label in labels]

    def _check_table(self, X: Any) -> None:
        """Refuse a matrix whose width is not the one that `fit` saw. Named columns may change."""
        if _has_names(X):
            return
        if issparse(X):
            raise TypeError("X must not be sparse: make it dense, with NaN for a gap")
        if len(shape := np.asarray(X).shape) != 2:
            raise ValueError(
                "X must be a data frame, a list of dicts, or a matrix with two axes. "
                "Reshape your data with X.reshape(1, -1) if it is one row."
            )
        if hasattr(self, "feature_names_in_"):
            raise ValueError("X is a matrix, but the model was fitted on columns with names")
        if shape[1] != getattr(self, "n_features_in_", shape[1]):
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )

    def _means_yes(self, label: object) -> bool:
        """Whether a label is yes although it sorts before the other."""
        return False

    def _both(self, yes: NDArray[np.float64]) -> NDArray[np.float64]:
        both = np.empty((len(yes), 2))
        both[:, self._yes], both[:, 1 - self._yes] = yes, 1 - yes
        return both

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _has_names(X: Any) -> bool:
    is_dicts = isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping))
    return is_dicts or hasattr(X, "columns")
