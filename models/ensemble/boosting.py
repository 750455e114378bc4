"""Gradient boosting of trees on binned inputs, with the logistic loss.

Each tree gets some of the inputs, and picks its splits from some of the rows: those with large
gradients, and a weighted draw of the rest. It grows by its best leaf first, from histograms. All
the rows then set its values, by one step of Newton's method.

References:
    Ke and others (2017). LightGBM: a highly efficient gradient boosting decision tree.
    Ibragimov and Gusev (2019). Minimal variance sampling in stochastic gradient boosting.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, long_kernel
from trueward.models.ensemble.binning import BINS
from trueward.models.ensemble.forest import DEPTH, NODES

Floats = NDArray[np.float64]
Bins = NDArray[np.uint8]

LEAVES = 31
LEARNING_RATE = 0.1
FEWEST_IN_LEAF = 10
RIDGE, LONGEST_STEP = 2.0, 2.0
"""Without these two, a leaf of rare fraud takes an enormous step."""
INPUT_SHARE, FEWEST_INPUTS = 1 / 3, 24
DRAWN_ROWS = 4096

GROWN = np.dtype(
    [
        *((name, "<u4") for name in ("input", "bin", "rows", "start", "end", "histogram")),
        *((name, "<f8") for name in ("gain", "gradient", "hessian", "value")),
    ]
)
"""A node, numbered as in a `Forest`. Rows above its `bin` go right, and a leaf's is `BINS`."""

_FIXED_POINT = 2.0**29


class _Room(NamedTuple):
    """A gradient and its hessian are packed as the halves of an integer, so one sum adds both."""

    gradients: Floats
    hessians: Floats
    reached: NDArray[np.uint32]
    packed: NDArray[np.int64]
    drawn: NDArray[np.uint32]
    """The rows that pick the splits. A node's lie together."""
    histograms: NDArray[np.int64]
    """For each leaf, the packed sums up to each bin, by bin and then input."""
    gains: NDArray[np.float32]
    factors: Floats


def boost(
    bins: Bins,
    labels: NDArray[np.int8],
    weights: Floats,
    offsets: Floats,
    rounds: int,
    least_gain: float,
) -> tuple[NDArray[np.void], Floats]:
    """Each tree's nodes, and what the trees add to each row's log-odds, from `offsets`."""
    size, width = bins.shape
    taken = min(width, max(round(INPUT_SHARE * width), FEWEST_INPUTS))
    shuffled = np.random.default_rng(0).random((rounds, width)).argsort()
    inputs = np.sort(shuffled[:, :taken]).astype(np.uint32)
    cells = (int(bins.max()) + 1) * taken
    room = _Room(
        np.empty(size),
        np.empty(size),
        np.empty(size, np.uint32),
        np.empty(size, np.int64),
        np.empty(size + 1, np.uint32),
        np.empty((LEAVES, cells), np.int64),
        np.empty(cells, np.float32),
        np.empty(NODES),
    )
    trees, odds = np.zeros((rounds, NODES), GROWN), np.exp(offsets)
    trees["bin"] = BINS
    _boost(bins, labels.astype(float), weights, odds, inputs, least_gain, DRAWN_ROWS, room, trees)
    return trees, np.log(odds) - offsets


@helper
def _draw_rows(room: _Room, wanted: int, unit: float, total: float) -> int:
    """Systematic sampling, in proportion to the gradients. Returns how many were drawn."""
    size, count, due, per_gradient = len(room.gradients), 0, 0.5, wanted / total
    least = 1.0 if size <= wanted else 1e-9
    for row in range(size):
        room.drawn[np.uint64(count)] = row
        due += min(abs(room.gradients[row]) * per_gradient + least, 1.0)
        count = int(due)
    for row in room.drawn[:count]:
        gradient = room.gradients[row]
        scale = 1 / (unit * min(abs(gradient) * per_gradient + least, 1.0))
        room.packed[row] = (int(gradient * scale) << 32) + int(room.hessians[row] * scale)
    return count


@helper
def _tally(
    bins: Bins,
    inputs: NDArray[np.uint32],
    rows: NDArray[np.uint32],
    packed: NDArray[np.int64],
    histogram: NDArray[np.int64],
) -> None:
    width = len(inputs)
    for k in range(len(histogram)):
        histogram[k] = 0
    for row in rows:
        own, amount = bins[row], packed[row]
        for j in range(width):
            histogram[np.uint64(own[inputs[j]] * width + j)] += amount
    later = histogram[width:]
    for k in range(len(later)):
        later[k] += histogram[k]


@helper
def _gain(packed: int, unit: np.float32) -> np.float32:
    """Twice the fall in loss from a Newton step, for some packed sums."""
    gradient = abs(np.float32(np.int32(packed >> 32))) * unit
    hessian = np.float32(np.int32(packed)) * unit + np.float32(RIDGE)
    step = gradient / hessian
    step = step if step < np.float32(LONGEST_STEP) else np.float32(LONGEST_STEP)
    return step * (gradient + gradient - hessian * step)


@helper
def _find_split(node: np.void, room: _Room, unit: np.float32) -> None:
    """Leaves the best in `gain`, and its place in the histogram in `input`."""
    histogram, gains = room.histograms[node["histogram"]], room.gains
    whole = histogram[-1]
    # A side's number of rows is judged by its share of the hessian.
    least = np.int32(np.int32(whole) * FEWEST_IN_LEAF // (node["end"] - node["start"]) + 1)
    most, unsplit = np.int32(np.int32(whole) - least), _gain(whole, unit)
    for k in range(len(histogram)):
        left = histogram[k]
        gain = _gain(left, unit) + _gain(whole - left, unit) - unsplit
        gains[k] = gain if (np.int32(left) >= least) & (np.int32(left) <= most) else np.float32(0)
    best = np.float32(0)
    for k in range(len(gains)):
        if gains[k] > best:
            best = node["gain"] = gains[k]
            node["input"] = k


@helper
def _partition(bins: Bins, node: np.void, rows: NDArray[np.uint32]) -> int:
    """Move the rows that go left to the front. Returns how many they are."""
    count, asked, highest = np.uint64(0), node["input"], node["bin"]
    for i in range(len(rows)):
        row = rows[i]
        rows[i] = rows[count]
        rows[count] = row
        count += np.uint64(bins[row, asked] <= highest)
    return np.int64(count).item()


@helper
def _grow(
    bins: Bins,
    inputs: NDArray[np.uint32],
    least_gain: float,
    unit: np.float32,
    room: _Room,
    nodes: NDArray[np.void],
) -> None:
    smaller = larger = 1
    for leaves in range(1, LEAVES):
        if smaller < NODES // 2:
            # Only the smaller child is tallied. The larger has what is left of their parent's.
            new, rest = room.histograms[leaves - 1], room.histograms[nodes[larger]["histogram"]]
            nodes[smaller]["histogram"] = leaves - 1
            rows = room.drawn[nodes[smaller]["start"] : nodes[smaller]["end"]]
            _tally(bins, inputs, rows, room.packed, new)
            for k in range(len(new) * (leaves > 1)):
                rest[k] -= new[k]
            for at in range(min(smaller, larger), max(smaller, larger) + 1):
                if nodes[at]["end"] - nodes[at]["start"] >= 2 * FEWEST_IN_LEAF:
                    _find_split(nodes[at], room, unit)
        best = 0
        for at in range(NODES // 2):
            best = at if nodes[at]["gain"] > nodes[best]["gain"] else best
        node, left, right = nodes[best], nodes[2 * best], nodes[2 * best + 1]
        if node["gain"] <= least_gain:
            break
        node["gain"], node["bin"] = 0, node["input"] // len(inputs)
        node["input"] = inputs[node["input"] % len(inputs)]
        left["start"], right["end"] = start, end = node["start"], node["end"]
        left["end"] = right["start"] = start + _partition(bins, node, room.drawn[start:end])
        left["histogram"] = right["histogram"] = node["histogram"]
        smaller = 2 * best + (2 * left["end"] > start + end)
        larger = smaller ^ 1


@helper
def _set_values(bins: Bins, room: _Room, nodes: NDArray[np.void]) -> None:
    """Below a leaf all rows go left, so the node that they reach has the leaf's value."""
    for k in range(NODES):
        nodes[k]["input"] *= nodes[k]["bin"] < BINS
    for row in range(len(bins)):
        at = np.uint64(1)
        for _ in range(DEPTH):
            at += at + np.uint64(bins[row, nodes[at]["input"]] > nodes[at]["bin"])
        room.reached[row] = at
        nodes[at]["gradient"] += room.gradients[row]
        nodes[at]["hessian"] += room.hessians[row]
        nodes[at]["rows"] += 1
    for k in range(NODES - 1, 0, -1):
        node, parent = nodes[k], nodes[k >> 1]
        step = node["gradient"] / (node["hessian"] + RIDGE)
        node["value"] = -LEARNING_RATE * max(-LONGEST_STEP, min(step, LONGEST_STEP))
        room.factors[k] = math.exp(node["value"])
        parent["gradient"] += node["gradient"]
        parent["hessian"] += node["hessian"]
        parent["rows"] += node["rows"]


@long_kernel
def _boost(
    bins: Bins,
    labels: Floats,
    weights: Floats,
    odds: Floats,
    inputs: NDArray[np.uint32],
    least_gain: float,
    wanted: int,
    room: _Room,
    trees: NDArray[np.void],
) -> None:
    gradients, hessians = room.gradients, room.hessians
    for tree in range(len(trees)):
        total = 1e-30
        for row in range(len(odds)):
            honest = 1 / (1 + odds[row])
            gradients[row] = weights[row] * (1 - honest - labels[row])
            hessians[row] = weights[row] * (1 - honest) * honest
            total += abs(gradients[row])
        unit = total / _FIXED_POINT  # No hessian exceeds its gradient, so their sum fits too.
        trees[tree, 1]["end"] = _draw_rows(room, wanted, unit, total)
        _grow(bins, inputs[tree], least_gain, np.float32(unit), room, trees[tree])
        _set_values(bins, room, trees[tree])
        for row in range(len(odds)):
            odds[row] *= room.factors[room.reached[row]]
