"""The defence that the pipeline is compared with. Only this module loads LightGBM."""

import lightgbm
import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features import cells
from trueward.models.features.rows import Rows
from trueward.simulation.payments.customers import Payment
from trueward.simulation.payments.defences import NEVER, Pipeline
from trueward.simulation.payments.scenario import CHARGEBACK_FEE, DECLINE_COST, DECLINE_SHARE
from trueward.streams.durations import DAY

_RETRAIN_SECONDS = 7 * DAY
_FEWEST_FRAUDS = 10
_TREES = 200
_BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.05,
    "feature_fraction": 0.7,
    "lambda_l2": 5.0,
    "max_delta_step": 2.0,  # With this and the penalty it does not collapse on rare fraud.
    "max_bin": 63,
    "num_threads": 1,
    "verbose": -1,
}


class RetrainedLightGBM:
    """LightGBM, fitted each week to every approved payment that has matured.

    Its features and its maturity are those of a pipeline, which is told the same chargebacks.
    """

    def __init__(self, settings: FraudSettings, decline_above: float | None) -> None:
        plain = settings.model_copy(update={"learner": "plain"})
        self._pipeline, self._decline_above = Pipeline(plain, {"thresholds": NEVER}), decline_above
        self._rows: list[Rows] = []
        self._approved: list[tuple[str, float]] = []
        self._charged_back: set[str] = set()
        self._codes: dict[int, NDArray[np.float64] | None] = {}
        self._trees: lightgbm.Booster | None = None
        self._trained_at = -np.inf

    def decide(self, payments: list[Payment], now: float) -> list[str]:
        self._pipeline.decide(payments, now)
        rows, scores = self._pipeline.rows_of(payments, now), np.zeros(len(payments))
        if self._trees:
            scores = np.asarray(self._trees.predict(self._matrix(rows), num_threads=1))
        amounts = np.array([payment["amount"] for payment in payments])
        decline_cost = DECLINE_COST + DECLINE_SHARE * amounts
        by_cost = decline_cost / (decline_cost + CHARGEBACK_FEE + amounts)
        declined = scores > (by_cost if self._decline_above is None else self._decline_above)
        self._rows.append(cells.take(rows, kept := np.flatnonzero(~declined)))
        self._approved += [(payments[i]["id"], payments[i]["time"]) for i in kept]
        return np.where(declined, "decline", "approve").tolist()  # type: ignore[no-any-return]

    def label(self, labels: list[Payment], now: float) -> None:
        self._pipeline.label(labels, now)
        self._charged_back.update(label["id"] for label in labels)

    def catch_up(self, now: float) -> None:
        self._pipeline.catch_up(now)
        maturity = self._pipeline.processor.labelling.maturity.wait
        if maturity is None or now < self._trained_at + _RETRAIN_SECONDS:
            return
        mature = np.flatnonzero([time <= now - maturity for _, time in self._approved])
        is_fraud = np.array([self._approved[i][0] in self._charged_back for i in mature], float)
        if is_fraud.sum() < _FEWEST_FRAUDS:
            return
        rows = cells.take(cells.stacked(self._rows), mature)
        self._codes = {  # An odd key is a category's.
            key: np.unique(rows.values[rows.keys == key]).astype(float) if key % 2 else None
            for key in np.unique(rows.keys).tolist()
        }
        categories = [i for i, key in enumerate(self._codes) if key % 2]
        data = lightgbm.Dataset(self._matrix(rows), is_fraud, categorical_feature=categories)
        self._trees, self._trained_at = lightgbm.train(_BOOSTING, data, _TREES), now

    def _matrix(self, rows: Rows) -> NDArray[np.float32]:
        """A column for each known key, with categories numbered from 0, and NaN for gaps."""
        keys = np.array(list(self._codes))
        matrix = np.full((rows.size, len(keys)), np.nan, np.float32)
        known = cells.only(rows, np.isin(rows.keys, keys))
        places = np.arange(rows.size).repeat(known.lengths), keys.searchsorted(known.keys)
        matrix[places] = known.values
        for column, codes in zip(matrix.T, self._codes.values(), strict=True):
            if codes is not None:
                numbers = codes.searchsorted(column).clip(max=len(codes) - 1)
                column[:] = np.where(codes[numbers] == column, numbers, np.nan)
        return matrix
