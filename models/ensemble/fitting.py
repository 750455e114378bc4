"""Fits boosted trees to a sample, with LightGBM. The same sample always gives the same trees."""

from collections.abc import Iterator, Sequence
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
    metadata["base"] += sum(map(_value, roots))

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
    nodes = _as_nodes(roots)
    return Forest(metadata, keys, categories, rates, nodes, np.array(scored, np.uint32), slopes)


def _value(node: dict[str, Any]) -> float:
    return float(node["leaf_value" if "leaf_value" in node else "internal_value"])


def _as_nodes(roots: list[dict[str, Any]]) -> NDArray[np.void]:
    """Below a leaf the nodes stay zero, and so add nothing."""
    nodes = np.zeros((len(roots), NODES), NODE)
    splits = [(tree, *split) for tree, root in enumerate(roots) for split in _splits(root, 1)]
    if splits:
        tree, at, asked, exact, left, right = map(np.array, zip(*splits, strict=True))
        rounded = exact.clip(-_LARGEST, _LARGEST).astype(np.float32)
        np.nextafter(rounded, -np.inf, out=rounded, where=(rounded > exact) & (exact > -_LARGEST))
        nodes["input"][tree, at], nodes["threshold"][tree, at] = asked, rounded
        nodes["step"][tree, 2 * at], nodes["step"][tree, 2 * at + 1] = left, right
    return nodes


def _splits(node: dict[str, Any], at: int) -> Iterator[tuple[int, int, float, float, float]]:
    """Each one's place, input and threshold, and the steps to its children."""
    if "leaf_value" in node:
        return
    left, right, value = node["left_child"], node["right_child"], _value(node)
    if node["missing_type"] == "NaN":
        gap_goes_right = not node["default_left"]
    else:  # No gap was ever seen, so one goes with the larger child.
        gap_goes_right = _count(right) > _count(left)
    asked = 2 * node["split_feature"] + gap_goes_right
    yield at, asked, float(node["threshold"]), _value(left) - value, _value(right) - value
    yield from _splits(left, 2 * at)
    yield from _splits(right, 2 * at + 1)


def _count(node: dict[str, Any]) -> int:
    return int(node["leaf_count" if "leaf_count" in node else "internal_count"])


def _linear_copy(frauds: Matrix, margins: Floats) -> Floats:
    """The slopes that fraudsters would find by a ridge regression on their own recent scores."""
    known = ~np.isnan(margins)
    values, margins = frauds[known].astype(np.float64), margins[known]
    if not values.size:
        return np.zeros(values.shape[1])
    values[:, np.isnan(values).all(axis=0)] = 0
    # Gaps sort last. `np.nanquantile` would loop over the columns in Python.
    places = np.outer([0.01, 0.5, 0.99], (~np.isnan(values)).sum(axis=0) - 1).round().astype(int)
    lowest, middle, highest = np.take_along_axis(np.sort(values, axis=0), places, axis=0)
    values = np.where(np.isnan(values), middle, values).clip(lowest, highest)
    deviations = np.where(highest - lowest > SMALLEST_UNIT, values.std(axis=0), np.inf)
    values = (values - values.mean(axis=0)) / deviations
    gram = np.einsum("ri,rj->ij", values, values) + COPY_RIDGE * np.eye(len(deviations))
    slopes: Floats = np.linalg.solve(gram, margins @ values) / deviations
    return slopes
