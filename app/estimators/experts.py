"""The service's combination of forecasts, for use from Python."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from trueward.agents.experts.leaderboard import Summary, current_weights, leaderboard
from trueward.agents.experts.settings import ExpertsSettings
from trueward.estimators.base import BinaryClassifier
from trueward.models.expert_algorithms import Algorithm
from trueward.models.experts.forecasts import (
    EXPERT_SIZE,
    EXPERTS,
    SUMS_SIZE,
    TOTALS_SIZE,
    forecast_rows,
)
from trueward.models.experts.weighting import Floats


class ExpertsModel(BinaryClassifier):
    """An online combination of experts' probabilities of yes, which learns whom to trust.

    `X` has a row for each task and a column for each expert: a data frame, a list of dicts, or a
    matrix whose columns are named "x0", "x1" and so on. A gap is a skipped round, and a new name
    joins. A row with no forecast gets 0.5.

    Without blending, the forecast is p = sum_i w_i p_i, over the experts who gave a p_i. The
    outcome y then adds (p - y)^2 - (p_i - y)^2 to each one's regret R_i. By default their weight
    in their t-th round is proportional to

        phi(t, R_i - 1) - phi(t, R_i + 1),   phi(t, x) = sqrt(t) 1F1(-1/2; 1/2; max(x, 0)^2 / 2t).

    For n experts, this keeps regret to the k-th best to about sqrt(2 t ln(n / k)), whatever the
    outcomes are, and with nothing to tune.

    Args:
        algorithm: How weights follow regrets. `trueward.models.experts.weights` has each one.
        horizon: The total number of rounds, for "multiplicative-fixed" and "pair-fixed" only.
        blend: Whether to charge experts by the loss's gradient, and to mix the weighted mean with
            two means of log-odds. It is usually more accurate. Its bound is twice as large, plus
            2.2.

    Attributes:
        weights_: Each expert's weight, were all to report on the next task.

    Examples:
        >>> rows = [{"ann": 0.9, "bob": 0.2}, {"ann": 0.1, "bob": 0.7}] * 20
        >>> model = ExpertsModel().fit(rows, [1, 0] * 20)
        >>> {name: round(weight, 2) for name, weight in model.weights_.items()}
        {'ann': 1.0, 'bob': 0.0}
        >>> model.predict([{"ann": 0.8, "bob": 0.1}]).tolist()
        [1]

    References:
        Harvey, Liaw and Portella, "Continuous Prediction with Experts' Advice", 2024.
    """

    def __init__(
        self,
        *,
        algorithm: Algorithm = "backward-heat",
        horizon: int | None = None,
        blend: bool = True,
    ) -> None:
        self.algorithm = algorithm
        self.horizon = horizon
        self.blend = blend

    @property
    def weights_(self) -> dict[Hashable, float]:
        model = self._current()
        rows = np.arange(len(model._rows))
        weights = current_weights(model._method, model._totals, model._experts, rows)
        return dict(zip(model._rows, weights.tolist(), strict=True))

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`: by default, no and then yes."""
        self._check_table(X)
        return self._both(self._current()._forecast(X, None))

    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from tasks, in order. An outcome is one of `classes_`, or NaN if there is none."""
        self._forecast(X, self._start_learning(X, y, classes))
        return self

    def predict_then_fit(self, X: Any, y: ArrayLike) -> Floats:
        """As `partial_fit`, returning each task's probability of yes from before its outcome."""
        return self._forecast(X, self._start_learning(X, y, None))

    def standings(self) -> dict[str, Any]:
        """The leaderboard: Brier scores, weights and regrets, with bounds where those apply."""
        model = self._current()
        names, rows = list(model._rows), np.arange(len(model._rows))
        return leaderboard(
            model._method, model._totals, model._experts, rows, names.__getitem__, len(names)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.dict = tags.input_tags.positive_only = True
        return tags

    def _reset(self) -> None:
        self.settings_ = ExpertsSettings(**self.get_params())
        self._method = Summary.new(self.settings_).method
        self._totals = np.zeros(TOTALS_SIZE)
        self._experts = np.zeros((2, EXPERT_SIZE))
        self._rows: dict[Hashable, int] = {}

    def _forecast(self, X: Any, y: ArrayLike | None) -> Floats:
        """Each row is a whole round, so the service's kernels run with no store of open rounds."""
        names, table = _read_table(X)
        labels = np.full(len(table), np.nan) if y is None else np.array(y, np.float64).ravel()
        if len(labels) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(labels)} outcomes")
        if y is not None and ((labels != 0) & (labels != 1) & ~np.isnan(labels)).any():
            raise ValueError("each outcome must be 1 or 0, or NaN for none")
        rows, totals, experts = self._rows, self._totals, self._experts
        if new := [name for name in names if name not in rows]:
            rows = rows | {name: row for row, name in enumerate(new, len(rows))}
            totals, experts = totals.copy(), np.pad(experts, ((0, len(new)), (0, 0)))
            totals[EXPERTS] = len(rows)
            if y is not None:
                self._rows, self._totals, self._experts = rows, totals, experts
        columns = np.array([rows[name] for name in names], np.int64)
        work = np.empty(SUMS_SIZE + len(names))
        forecast_rows(self._method, totals, experts, columns, table, labels, work)
        return labels


def _read_table(X: Any) -> tuple[list[Hashable], Floats]:
    names: list[Hashable] | None = None
    if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
        names = list(dict.fromkeys(name for row in X for name in row))
        X = [list(map(row.get, names)) for row in X] or np.empty((0, 0))
    elif hasattr(X, "columns"):
        names, X = list(X.columns), X.to_numpy(float, na_value=np.nan) if hasattr(X, "isna") else X
    table = np.require(X, np.float64, ["C", "W", "E"])
    if ((table < 0) | (table > 1)).any():
        raise ValueError("each forecast must be a probability from 0 to 1, or a gap")
    if names is None:
        return [f"x{j}" for j in range(table.shape[1])], table
    if len(set(names)) < len(names):
        raise ValueError("each expert must have one column")
    return names, table
