"""The service's combination of forecasts, for use from Python."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trueward.agents.experts.leaderboard import Summary, leaderboard, shares
from trueward.agents.experts.settings import ExpertsSettings
from trueward.models.expert_algorithms import Algorithm
from trueward.models.experts.forecasts import (
    EXPERT_SIZE,
    EXPERTS,
    SUMS_SIZE,
    TOTALS_SIZE,
    play_rows,
)
from trueward.models.experts.weighting import Floats


class ExpertsModel:
    """Combines experts' probabilities of yes into one, with scikit-learn's methods.

    `X` has a row for each task and a column for each expert: a data frame, a list of dicts, or a
    matrix whose columns are named "x0", "x1" and so on. A gap is a skipped round, and a new name
    joins. A row with no forecast gets 0.5. The options are the service's settings.

    >>> rows = [{"ann": 0.9, "bob": 0.2}, {"ann": 0.1, "bob": 0.7}]
    >>> model = ExpertsModel().partial_fit(rows * 20, [1, 0] * 20)
    >>> model.predict([{"ann": 0.8, "bob": 0.1}]).tolist()
    [1]
    """

    classes_ = np.array([0, 1])

    def __init__(
        self,
        *,
        algorithm: Algorithm = "backward-heat",
        horizon: int | None = None,
        blend: bool = True,
    ) -> None:
        self.settings = ExpertsSettings(algorithm=algorithm, horizon=horizon, blend=blend)
        self._rules = Summary.new(self.settings).rules
        self._totals = np.zeros(TOTALS_SIZE)
        self._experts = np.zeros((2, EXPERT_SIZE))
        self._rows: dict[Hashable, int] = {}

    def predict_proba(self, X: Any) -> Floats:
        """The probabilities of no and of yes, in two columns."""
        yes = self._play(X, None)
        both = np.empty((len(yes), 2))
        both[:, 0], both[:, 1] = 1 - yes, yes
        return both

    def predict(self, X: Any) -> NDArray[np.intp]:
        predictions: NDArray[np.intp] = self.predict_proba(X).argmax(axis=1)
        return predictions

    def partial_fit(self, X: Any, y: ArrayLike, classes: object = None) -> Self:
        """Learn from tasks, in order. An outcome is 1 or 0, or NaN if there is none."""
        self._play(X, y)
        return self

    def predict_then_fit(self, X: Any, y: ArrayLike) -> Floats:
        """As `partial_fit`, returning each task's probability of yes from before its outcome."""
        return self._play(X, y)

    def snapshot(self) -> Self:
        """A copy that later learning does not change."""
        return copy.deepcopy(self)

    @property
    def weights_(self) -> dict[Hashable, float]:
        weights = shares(self._rules, self._totals, self._experts, np.arange(len(self._rows)))
        return dict(zip(self._rows, weights.tolist(), strict=True))

    def leaderboard(self) -> dict[str, Any]:
        """Brier scores, weights and regrets, beside their bounds where those apply."""
        names, rows = list(self._rows), np.arange(len(self._rows))
        return leaderboard(
            self._rules, self._totals, self._experts, rows, names.__getitem__, len(names)
        )

    def _play(self, X: Any, y: ArrayLike | None) -> Floats:
        names, table = _read_table(X)
        labels = np.full(len(table), np.nan) if y is None else np.array(y, np.float64).ravel()
        if len(labels) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(labels)} outcomes")
        if y is not None and (np.abs(labels - labels * labels) > 0).any():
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
        play_rows(self._rules, totals, experts, columns, table, labels, work)
        return labels


def _read_table(X: Any) -> tuple[list[Hashable], Floats]:
    names: list[Hashable] | None = None
    if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
        names = list(dict.fromkeys(name for row in X for name in row))
        X = [list(map(row.get, names)) for row in X] or np.empty((0, 0))
    elif hasattr(X, "columns"):
        names, X = list(X.columns), X.to_numpy(float, na_value=np.nan) if hasattr(X, "isna") else X
    table = np.require(X, np.float64, ["C", "W", "E"])
    if table.ndim != 2:
        raise ValueError("X must be a data frame, a list of dicts, or a matrix with two axes")
    if ((table < 0) | (table > 1)).any():
        raise ValueError("each forecast must be a probability from 0 to 1, or a gap")
    if names is None:
        return [f"x{j}" for j in range(table.shape[1])], table
    if len(set(names)) < len(names):
        raise ValueError("each expert must have one column")
    return names, table
