"""Boosted trees as plain arrays, and the loop that scores with them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.features.rows import Rows

DEPTH = 6
NODES = 2 ** (DEPTH + 1)
"""Each tree is complete: node 1 is its root, and node n has the children 2n and 2n + 1."""
NO_COLUMN = -1
MOST_TREES = 100
MOST_COLUMNS = 384
MOST_SCORES = 8

NODE = np.dtype([("input", "<u4"), ("threshold", "<f4"), ("step", "<f4")])
"""Column c is input 2c if a gap goes left, and 2c + 1 if right. Reaching a node adds its step."""
METADATA = np.dtype([(name, "<f8") for name in ("base", "usual_rate", "honest", "fraud")])

_BLOCK_ROWS, _KEY_SLOTS = 32, 1024


class Forest(NamedTuple):
    metadata: NDArray[np.void]
    """The margin before any step, the rate of an unknown category, and the sample's counts."""
    keys: NDArray[np.uint32]
    """Of the columns, rising."""
    categories: NDArray[np.uint64]
    """Each is a key and a code, rising. The trees see a category as its rate of fraud."""
    rates: NDArray[np.float32]
    nodes: NDArray[np.void]
    score_keys: NDArray[np.uint32]
    slopes: NDArray[np.float64]
    """Linear copies, by column: of the trees, and then of each score or member in `score_keys`."""

    @classmethod
    def of_bytes(cls, parts: list[bytes]) -> Self:
        """Raises ValueError unless the parts are safe to score with."""
        types: list[Any] = [METADATA, "<u4", "<u8", "<f4", NODE, "<u4", "<f8"]
        metadata, keys, categories, rates, nodes, score_keys, slopes = (
            np.frombuffer(part, dtype).copy() for part, dtype in zip(parts, types, strict=True)
        )
        numbers = metadata.view("<f8"), rates, nodes["threshold"], nodes["step"], slopes
        if (
            len(metadata) != 1
            or len(nodes) > MOST_TREES * NODES
            or len(keys) > MOST_COLUMNS
            or len(score_keys) > MOST_SCORES
            or len(rates) != len(categories)
            or (nodes["input"] >= 2 * len(keys)).any()
            or not all(np.isfinite(array).all() for array in numbers)
        ):
            raise ValueError("the trees are damaged")
        slopes = slopes.reshape(1 + len(score_keys), len(keys))
        return cls(metadata, keys, categories, rates, nodes.reshape(-1, NODES), score_keys, slopes)

    @classmethod
    def empty(cls) -> Self:
        return cls.of_bytes([bytes(METADATA.itemsize), *[b""] * 6])

    def as_bytes(self) -> list[bytes]:
        return [array.tobytes() for array in self]

    def score(self, rows: Rows) -> "TreeScores":
        cells, width = len(rows.keys), 2 * len(self.keys)
        trees = TreeScores(
            np.empty(rows.size), np.zeros(cells, np.float32), np.empty(cells, np.int32)
        )
        inputs, effects = np.empty((2, min(rows.size, _BLOCK_ROWS), width), np.float32)
        _walk(self, rows, inputs, effects, np.zeros(_KEY_SLOTS + _BLOCK_ROWS, np.uint32), trees)
        return trees


class TreeScores(NamedTuple):
    """The trees' log-odds for each row, and each cell's effect and column."""

    margins: NDArray[np.float64]
    effects: NDArray[np.float32]
    """For each cell, the sum of the steps that were taken on its value."""
    columns: NDArray[np.int32]


def category_ids(keys: NDArray[np.uint32], codes: NDArray[np.float32]) -> NDArray[np.uint64]:
    ids: NDArray[np.uint64] = keys.astype(np.uint64) << np.uint64(32) | codes.astype(np.uint64)
    return ids


@helper
def place_of(ordered: NDArray[Any], value: Any) -> int:
    """Where a value is in a rising array, or -1."""
    low, size = 0, len(ordered)
    while size > 1:
        half = size >> 1
        is_beyond = np.int64(ordered[np.uint64(low + half)] <= value).item()
        low, size = low + (half & -is_beyond), size - half  # No branch to mispredict.
    return low if size and ordered[low] == value else -1


@helper
def _densify(
    forest: Forest,
    rows: Rows,
    row: int,
    columns: NDArray[np.int32],
    latest: NDArray[np.uint32],
    inputs: NDArray[np.float32],
) -> None:
    """`latest` has, by a key's hash, a cell that may have that key, and so its column."""
    for column in range(len(forest.keys)):
        inputs[2 * column], inputs[2 * column + 1] = -np.inf, np.inf
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        key, value = rows.keys[cell], rows.values[cell]
        other, latest[key % _KEY_SLOTS] = latest[key % _KEY_SLOTS], cell
        as_before = other < cell and rows.keys[other] == key
        column = columns[cell] = columns[other] if as_before else place_of(forest.keys, key)
        if column != NO_COLUMN:
            if key & 1:
                place = place_of(
                    forest.categories, np.uint64(key) << np.uint64(32) | np.uint64(value)
                )
                value = forest.rates[place] if place >= 0 else forest.metadata[0]["usual_rate"]
            inputs[2 * column] = inputs[2 * column + 1] = value


@kernel
def _walk(
    forest: Forest,
    rows: Rows,
    inputs: NDArray[np.float32],
    effects: NDArray[np.float32],
    room: NDArray[np.uint32],
    trees: TreeScores,
) -> None:
    """A block of rows takes each step together, so that none waits for its own last step."""
    size, latest, reached = len(trees.margins), room[:_KEY_SLOTS], room[_KEY_SLOTS:]
    for first in range(0, size, _BLOCK_ROWS):
        count = min(size - first, _BLOCK_ROWS)
        for i in range(count):
            _densify(forest, rows, first + i, trees.columns, latest, inputs[i])
            effects[i] = 0
        for tree in range(len(forest.nodes)):
            nodes = forest.nodes[tree]
            for i in range(count):
                reached[i] = 1
            for _ in range(DEPTH):
                for i in range(count):
                    at = np.uint64(reached[i])
                    asked = nodes[at]["input"]
                    at += at + np.uint64(inputs[i, asked] > nodes[at]["threshold"])
                    reached[i] = at
                    effects[i, asked] += nodes[at]["step"]
        for i in range(count):
            margin = forest.metadata[0]["base"]
            for effect in effects[i]:
                margin += effect
            trees.margins[first + i] = margin
            for cell in range(rows.starts[first + i], rows.starts[first + i + 1]):
                column = trees.columns[cell]
                if column != NO_COLUMN:
                    trees.effects[cell] = effects[i, 2 * column] + effects[i, 2 * column + 1]
