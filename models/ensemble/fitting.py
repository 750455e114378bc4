"""Fits boosted trees to a sample. The same sample always gives the same trees."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from trueward.models.ensemble.binning import BINS, Binned
from trueward.models.ensemble.boosting import Bins, boost
from trueward.models.ensemble.design import Design, Floats, Matrix
from trueward.models.ensemble.forest import METADATA, MOST_TREES, NODE, NODES, Forest
from trueward.models.ensemble.pooling import log_odds_of
from trueward.models.ensemble.registry import Member
from trueward.models.strategic.losses import LARGEST_LOG_ODDS
from trueward.models.strategic.scaling import SMALLEST_UNIT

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
    sample, keys, matrix, binned, categories, rates, rate, offsets = design
    metadata = np.array([(logit(rate), rate, *np.bincount(sample.labels))], METADATA)
    if not len(keys):
        return Forest.empty()._replace(metadata=metadata)
    inputs, bins, thresholds = _as_inputs(binned)
    least_gain = LEAST_GAIN * max(1 - float(sample.labels.sum()) / MANY_FRAUDS, 0)
    grown, fitted = boost(bins, sample.labels, sample.weights, offsets, rounds, least_gain)
    metadata["base"] += grown["value"][:, 1].sum()

    frauds = matrix[sample.labels == 1][-COPIED_FRAUDS:]
    scored = [key for key in score_keys if key in keys]
    margins = [fitted[sample.labels == 1][-COPIED_FRAUDS:]]
    margins += [log_odds_of(frauds[:, np.searchsorted(keys, key)]) for key in scored]
    for key, member in members:
        scored.append(key)
        margin = member.score(sample.rows)[sample.labels == 1][-COPIED_FRAUDS:]
        margins.append(margin.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
    movable = (keys & 1 == 0) & ~np.isin(keys, scored)
    slopes = np.zeros((len(margins), len(keys)))
    slopes[:, movable] = [_linear_copy(frauds[:, movable], margin) for margin in margins]
    nodes = _as_nodes(grown, inputs, thresholds)
    return Forest(metadata, keys, categories, rates, nodes, np.array(scored, np.uint32), slopes)


def _as_inputs(binned: list[Binned]) -> tuple[NDArray[np.intp], Bins, Matrix]:
    """A forest's inputs, their bins in each row, and the threshold above each bin.

    A column's gaps lie above all its values. If it has any, another input has them below.
    """
    inputs, bins = [], []
    thresholds = np.full((2 * len(binned), BINS), -_LARGEST, np.float32)
    for j, column in enumerate(binned):
        below, above = column.highest[:-1], column.lowest[1:]
        middles = np.append(np.where((half := (below + above) / 2) < above, half, below), _LARGEST)
        thresholds[2 * j + 1, : column.gap] = thresholds[2 * j, 1 : column.gap + 1] = middles
        inputs.append(2 * j + 1)
        bins.append(column.bins)
        if column.sizes.sum() < len(column.bins):
            inputs.append(2 * j)
            bins.append((column.bins + 1) * (column.bins < column.gap))
    return np.array(inputs), np.array(bins, np.uint8).T.copy(), thresholds[inputs]


def _as_nodes(
    grown: NDArray[np.void], inputs: NDArray[np.intp], thresholds: Matrix
) -> NDArray[np.void]:
    """Below a leaf the nodes stay zero, and so add nothing."""
    nodes = np.zeros((len(grown), NODES), NODE)
    tree, at = np.nonzero(grown["bin"] < BINS)
    split, left, right = grown[tree, at], grown[tree, 2 * at], grown[tree, 2 * at + 1]
    asked = inputs[split["input"]]
    # Where no gap was ever seen, one goes with the larger child.
    asked -= ~np.isin(asked ^ 1, inputs) & (left["rows"] >= right["rows"])
    nodes["input"][tree, at] = asked
    nodes["threshold"][tree, at] = thresholds[split["input"], split["bin"]]
    nodes["step"][tree, 2 * at] = left["value"] - split["value"]
    nodes["step"][tree, 2 * at + 1] = right["value"] - split["value"]
    return nodes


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
    gram = values.T @ values + COPY_RIDGE * np.eye(len(deviations))
    slopes: Floats = np.linalg.solve(gram, margins @ values) / deviations
    return slopes
