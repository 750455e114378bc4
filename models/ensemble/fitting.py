"""Fits boosted trees to a sample, with LightGBM. The same sample always gives the same trees."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from trueward.models.ensemble.design import Design, Floats, Matrix
from trueward.models.ensemble.forest import DEPTH, METADATA, MOST_TREES, NODE, NODES, Forest
from trueward.models.ensemble.pooling import log_odds_of
from trueward.models.ensemble.registry import Member
from trueward.models.strategic.losses import LARGEST_LOG_ODDS
from trueward.models.strategic.scaling import SMALLEST_UNIT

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
COPIED_FRAUDS = 2000
COPY_RIDGE = 10.0

_LARGEST = float(np.finfo(np.float32).max)


def fit_forest(
    design: Design,
    score_keys: Sequence[int] = (),
    members: Sequence[tuple[int, Member]] = (),
    rounds: int = MOST_TREES,
) -> Forest:
    """Also fits linear copies of the scores and members."""
    sample, keys, matrix, categories, rates, rate, offsets = design
    metadata = np.array([(logit(rate), rate, *np.bincount(sample.labels))], METADATA)
    if not len(keys):
        return Forest.empty()._replace(metadata=metadata)
    data = lightgbm.Dataset(matrix, sample.labels, weight=sample.weights, init_score=offsets)
    pruning = {"min_gain_to_split": LEAST_GAIN * max(1 - sample.labels.sum() / MANY_FRAUDS, 0)}
    booster = lightgbm.train(PARAMETERS | pruning, data, rounds)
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
