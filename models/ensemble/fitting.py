"""Fits boosted trees to a sample, with LightGBM. The same sample always gives the same trees."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from trueward.models.ensemble.forest import (
    DEPTH,
    METADATA,
    MOST_COLUMNS,
    MOST_TREES,
    NODE,
    NODES,
    Forest,
    category_ids,
)
from trueward.models.ensemble.pooling import log_odds_of
from trueward.models.ensemble.registry import Member
from trueward.models.ensemble.sample import Snapshot, Weighted
from trueward.models.ensemble.screening import lasting_columns, periods_of
from trueward.models.strategic.losses import LARGEST_LOG_ODDS
from trueward.models.strategic.scaling import SMALLEST_UNIT

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]

PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "max_depth": DEPTH,
    "num_leaves": 31,
    "min_data_in_leaf": 10,
    "feature_fraction_bynode": 0.5,
    "max_bin": 63,
    # Without these two, a leaf of rare fraud takes an enormous step.
    "lambda_l2": 2.0,
    "max_delta_step": 2.0,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbose": -1,
}
LEAST_GAIN = 2.5
"""What a split must gain while frauds are few, or the trees would learn each one by heart."""
MANY_FRAUDS = 750
"""By this many, any gain will do."""
MOST_CATEGORIES = 1024
"""For each field."""
FEWEST_SIGHTINGS = 10
FEW_CATEGORIES = 32
FOLDS = 5
MOST_PERIODS = 32
FRAUDS_PER_PERIOD = 10
COPIED_FRAUDS = 2000
COPY_RIDGE = 10.0

_LARGEST = float(np.finfo(np.float32).max)


def fit_forest(
    snapshot: Snapshot, score_keys: Sequence[int], *members: tuple[int, Member]
) -> Forest:
    """Also fits linear copies of the scores and members. The sample must hold both labels."""
    sample = snapshot.weighted()
    keys, matrix = _as_matrix(sample)
    lasting = lasting_columns(matrix, keys & 1 == 1, sample)
    keys, matrix = keys[lasting], matrix[:, lasting]
    rate = float(np.average(sample.labels, weights=sample.weights))
    categories, rates = _rate_categories(keys, matrix, sample, rate)
    metadata = np.array([(logit(rate), rate, *np.bincount(sample.labels))], METADATA)
    if not len(keys):
        return Forest.empty()._replace(metadata=metadata)
    data = lightgbm.Dataset(
        matrix, sample.labels, weight=sample.weights, init_score=_period_offsets(sample, rate)
    )
    pruning = {"min_gain_to_split": LEAST_GAIN * max(1 - sample.labels.sum() / MANY_FRAUDS, 0)}
    booster = lightgbm.train(PARAMETERS | pruning, data, MOST_TREES)
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    nodes = np.zeros((len(roots), NODES), NODE)
    for tree, root in zip(nodes, roots, strict=True):
        metadata["base"] += _value(root)
        _flatten(root, tree, 1)

    frauds = matrix[sample.labels == 1][-COPIED_FRAUDS:]
    scored = [key for key in score_keys if key in keys]
    margins = [np.asarray(booster.predict(frauds, raw_score=True, num_threads=1))]
    margins += [log_odds_of(frauds[:, np.searchsorted(keys, key)]) for key in scored]
    for key, member in members:
        scored.append(key)
        margin = member.score(sample.rows)[sample.labels == 1][-COPIED_FRAUDS:]
        margins.append(margin.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    movable = (keys & 1 == 0) & ~np.isin(keys, scored)
    slopes = np.zeros((len(margins), len(keys)))
    slopes[:, movable] = [_linear_copy(frauds[:, movable], margin) for margin in margins]
    return Forest(metadata, keys, categories, rates, nodes, np.array(scored, np.uint32), slopes)


def _as_matrix(sample: Weighted) -> tuple[NDArray[np.uint32], Matrix]:
    rows = sample.rows
    keys, sightings = np.unique(rows.keys, return_counts=True)
    keys = keys[_commonest(sightings, MOST_COLUMNS)]
    kept = np.isin(rows.keys, keys)
    matrix = np.full((rows.size, len(keys)), np.nan, np.float32)
    row_of = np.repeat(np.arange(rows.size), np.diff(rows.starts))
    matrix[row_of[kept], np.searchsorted(keys, rows.keys[kept])] = rows.values[kept]
    return keys, matrix


def _commonest(sightings: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    places = np.argsort(-sightings, kind="stable")[:most]
    return np.sort(places[sightings[places] >= FEWEST_SIGHTINGS])


def _rate_categories(
    keys: NDArray[np.uint32], matrix: Matrix, sample: Weighted, usual: float
) -> tuple[NDArray[np.uint64], NDArray[np.float32]]:
    """Replace each category by its rate of fraud, and return the table of those rates."""
    ids, rates = [np.zeros(0, np.uint64)], [np.zeros(0)]
    for column in np.flatnonzero(keys & 1).tolist():
        rows = np.flatnonzero(~np.isnan(matrix[:, column]))
        codes, which, sightings = np.unique(
            matrix[rows, column], return_inverse=True, return_counts=True
        )
        common = _commonest(sightings, MOST_CATEGORIES)
        frauds, totals = np.zeros((2, len(codes), FOLDS))
        cells = which, periods_of(len(matrix), FOLDS)[rows]
        np.add.at(frauds, cells, sample.weights[rows] * sample.labels[rows])
        np.add.at(totals, cells, sample.weights[rows])
        all_frauds, all_totals = frauds.sum(axis=1), totals.sum(axis=1)
        overall = _shrunk(all_frauds, all_totals, usual)
        seen = overall[which]
        if len(common) > FEW_CATEGORIES:
            # A row's own label would show in its category's rate, as would the rest of its burst.
            seen = _shrunk(
                all_frauds[which] - frauds[cells], all_totals[which] - totals[cells], usual
            )
        matrix[rows, column] = np.where(np.isin(which, common), seen, usual)
        ids.append(category_ids(keys[column : column + 1], codes[common]))
        rates.append(overall[common])
    return np.concatenate(ids), np.concatenate(rates).astype(np.float32)


def _shrunk(frauds: Any, totals: Any, usual: float) -> Floats:
    """A rate, beside as much ordinary traffic as would hold one fraud."""
    rates: Floats = (frauds + 1) / (totals + 1 / usual)
    return rates


def _period_offsets(sample: Weighted, usual: float) -> Floats:
    """The log-odds of fraud in each row's stretch of the stream, for the trees to start from.

    Fraud comes in waves. Left to explain them, trees seize on whatever tells the date, and go on
    predicting the last wave.
    """
    count = int(np.clip(sample.labels.sum() // FRAUDS_PER_PERIOD, 1, MOST_PERIODS))
    period = periods_of(len(sample.labels), count)
    frauds, totals = (np.bincount(period, sample.weights * part) for part in (sample.labels, 1))
    offsets: Floats = logit(_shrunk(frauds, totals, usual))[period]
    return offsets


def _value(node: dict[str, Any]) -> float:
    return float(node["leaf_value" if "leaf_value" in node else "internal_value"])


def _flatten(node: dict[str, Any], tree: NDArray[np.void], at: int) -> None:
    """Below a leaf the nodes stay zero, and so add nothing."""
    if "leaf_value" in node:
        return
    children = left, right = node["left_child"], node["right_child"]
    if node["missing_type"] == "NaN":
        gap_goes_right = not node["default_left"]
    else:  # No gap was ever seen, so one goes with the larger child.
        gap_goes_right = _count(right) > _count(left)
    exact = min(max(node["threshold"], -_LARGEST), _LARGEST)
    threshold = np.float32(exact)
    if float(threshold) > exact:
        threshold = np.nextafter(threshold, np.float32(-np.inf))
    tree["input"][at], tree["threshold"][at] = 2 * node["split_feature"] + gap_goes_right, threshold
    for side, child in enumerate(children):
        tree["step"][2 * at + side] = _value(child) - _value(node)
        _flatten(child, tree, 2 * at + side)


def _count(node: dict[str, Any]) -> int:
    return int(node["leaf_count" if "leaf_count" in node else "internal_count"])


def _linear_copy(frauds: Matrix, margins: Floats) -> Floats:
    """The slopes that fraudsters would find by a ridge regression on their own recent scores."""
    known = ~np.isnan(margins)
    values, margins = frauds[known].astype(np.float64), margins[known]
    if not values.size:
        return np.zeros(values.shape[1])
    values[:, np.isnan(values).all(axis=0)] = 0
    lowest, middle, highest = np.nanquantile(values, [0.01, 0.5, 0.99], axis=0, method="nearest")
    values = np.where(np.isnan(values), middle, values).clip(lowest, highest)
    deviations = np.where(highest - lowest > SMALLEST_UNIT, values.std(axis=0), np.inf)
    values = (values - values.mean(axis=0)) / deviations
    gram = np.einsum("ri,rj->ij", values, values) + COPY_RIDGE * np.eye(len(deviations))
    slopes: Floats = np.linalg.solve(gram, margins @ values) / deviations
    return slopes
