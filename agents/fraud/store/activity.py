"""Counts of what the pipeline did, by stretch of time, in a fixed amount of storage.

A batch writes only its worker's open bucket. When that closes, it is added to a ring for each span.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from trueward.agents.fraud.settings import MAX_SCORES
from trueward.agents.fraud.store.records import CHALLENGE, DECISIONS, Headers
from trueward.models.ensemble.registry import BUILT_IN
from trueward.streams.runtime.reads import Read, expect, keep
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

SPANS = {"quarter-hour": (10, 90), "day": (600, 144), "month": (6 * 3600, 120)}
"""For each span, the seconds in a bucket and the number of buckets."""
MODELS = LIVE, SHADOW, LIVE_BESIDE_SHADOW = range(3)
"""The models that are tallied. The last is the live one, on only what the shadow scored."""

BINS = 64
SCORE_EDGES = np.concatenate([[0], expit(np.linspace(-14, 10, BINS + 1)[1:-1]), [1]])

BUCKET = np.dtype(
    [
        ("start", "<f8"),
        ("decisions", "<f8", len(DECISIONS)),
        ("shadow_decisions", "<f8", len(DECISIONS)),
        ("overridden", "<f8"),
        ("let_through", "<f8"),
        ("scores", "<f8", BINS),
        ("weighings", "<f8"),
        ("weights", "<f8", len(BUILT_IN) + MAX_SCORES),
        # These count by the time of the label. The two with a 2 are by model, then label.
        ("ranked", "<f8", (len(MODELS), 2, BINS)),
        ("outcomes", "<f8", (len(MODELS), 2, len(DECISIONS))),
        ("loss", "<f8", len(MODELS)),
    ]
)
Buckets = NDArray[Any]

_WIDTH = BUCKET.itemsize // 8
_OPEN = b"open"
_OPEN_SECONDS = min(seconds for seconds, _ in SPANS.values())
_SUREST = 1e-9
_INNER_EDGES = SCORE_EDGES[1:-1]


def _in_stored_order() -> NDArray[np.intp]:
    """The order in which a bucket's numbers are stored. Challenges, new since format 1, go last."""
    is_challenge = np.zeros(_WIDTH)
    for name in ("decisions", "shadow_decisions", "outcomes"):
        is_challenge.view(BUCKET)[name][..., DECISIONS.index(CHALLENGE)] = 1
    return np.argsort(is_challenge, kind="stable")


_STORED_ORDER = _in_stored_order()


class Activity:
    """Adds one worker's decisions, labels and weights to its buckets."""

    def __init__(self, store: Store, shards: Shards) -> None:
        self._table = _table(min(shards.owned, default=0))
        self._numbers = _unpack(store.get(self._table, [_OPEN])[0])
        self._open = self._numbers.view(BUCKET)[0]

    def note_decisions(self, headers: Headers, state: State) -> None:
        bucket = self._current(state)
        np.add.at(bucket["decisions"], headers["decision"], 1.0)
        np.add.at(bucket["scores"], _bins(headers["score"]), 1.0)
        for counter, field in (("overridden", "override"), ("let_through", "let_through")):
            if count := len(headers[field].nonzero()[0]):
                bucket[counter] += count
        if headers["shadow"][0]:
            np.add.at(bucket["shadow_decisions"], headers["shadow_decision"], 1.0)
        self._save(state)

    def note_weights(self, weights: list[float], state: State) -> None:
        bucket = self._current(state)
        bucket["weighings"] += 1
        bucket["weights"][: len(weights)] += weights
        self._save(state)

    def note_labels(self, headers: Headers, state: State) -> None:
        _judge(self._current(state), headers, headers["label"], 1)
        self._save(state)

    def take_back(self, headers: Headers, counted_at: NDArray[np.float64], state: State) -> None:
        """Take each `learned` label from the bucket of the time at which it was counted.

        Another worker may have counted it. This one's count then falls below zero, and their sum
        is right.
        """
        for span, (size, count) in SPANS.items():
            starts = np.minimum(counted_at, state.now) // size * size
            for start in np.unique(starts[starts > state.now - size * count]).tolist():
                numbers, same = np.zeros(_WIDTH), headers[starts == start]
                _judge(numbers.view(BUCKET)[0], same, same["learned"], -1)
                self._add({span: start}, numbers, state)

    def absorb(self, stored: Mapping[bytes, bytes], state: State) -> None:
        """Add the buckets of another table to this one's rings."""
        for key, numbers in zip(stored, map(_unpack, stored.values()), strict=True):
            spans = SPANS if key == _OPEN else [key.decode().partition("/")[0]]
            self._add({s: numbers[0] // SPANS[s][0] * SPANS[s][0] for s in spans}, numbers, state)

    def _current(self, state: State) -> Any:
        start = state.now // _OPEN_SECONDS * _OPEN_SECONDS
        if start != self._open["start"]:
            if self._numbers[1:].any():
                self._close(state)
            self._numbers[:], self._open["start"] = 0, start
        return self._open

    def _close(self, state: State) -> None:
        starts = {span: self._open["start"] // size * size for span, (size, _) in SPANS.items()}
        self._add(starts, self._numbers, state)

    def _add(self, starts: dict[str, float], numbers: NDArray[np.float64], state: State) -> None:
        """Add to a bucket of each of some spans, unless a later one has taken its place."""
        keys = [_key(span, start) for span, start in starts.items()]
        keep(state.store, self._table)
        stored = state.get(self._table, keys)
        for key, start, earlier in zip(keys, starts.values(), map(_unpack, stored), strict=True):
            if earlier[0] <= start:
                total = numbers + earlier * (earlier[0] == start)
                total[0] = start
                state.put(self._table, [(key, _pack(total))])

    def _save(self, state: State) -> None:
        state.put(self._table, [(_OPEN, _pack(self._numbers))])


def read(store: Store, shard_count: int, span: str, now: float) -> Buckets:
    """The span's buckets, oldest first, added up over the deployment."""
    seconds, count = SPANS[span]
    starts = (now // seconds + np.arange(1 - count, 1)) * seconds
    keys = [_OPEN, *(_key(span, start) for start in starts.tolist())]
    totals = np.zeros((count, _WIDTH))
    expect(store, [Read(_table(shard), keys) for shard in range(shard_count)])
    for shard in range(shard_count):
        for numbers in map(_unpack, filter(None, store.get(_table(shard), keys))):
            if 0 <= (place := int((numbers[0] - starts[0]) // seconds)) < count:
                totals[place] += numbers
    totals[:, 0] = starts
    return totals.view(BUCKET)[:, 0]


def _judge(bucket: Any, headers: Headers, labels: NDArray[np.int8], sign: int) -> None:
    judged = [(LIVE, headers["score"], headers["decision"], labels)]
    if (shadowed := headers["shadow"] > 0).any():
        headers, labels = headers[shadowed], labels[shadowed]
        judged.append((LIVE_BESIDE_SHADOW, headers["score"], headers["decision"], labels))
        judged.append(
            (SHADOW, headers["shadow_score"].astype(float), headers["shadow_decision"], labels)
        )
    for model, scores, decisions, truth in judged:
        for name, columns in (("ranked", _bins(scores)), ("outcomes", decisions)):
            table = bucket[name][model]
            cells = truth.astype(np.intp) * table.shape[1] + columns
            table += sign * np.bincount(cells, minlength=table.size).reshape(table.shape)
        bucket["loss"][model] -= sign * np.log(np.abs(1 - truth - scores) + _SUREST).sum()


def _bins(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    return _INNER_EDGES.searchsorted(scores)


def _pack(numbers: NDArray[np.float64]) -> bytes:
    """A bucket as it is stored: its numbers that are not zero, and then their places."""
    places = (numbers := numbers[_STORED_ORDER]).nonzero()[0]
    return numbers[places].tobytes() + places.astype("<u2").tobytes()


def _unpack(stored: bytes | None) -> NDArray[np.float64]:
    numbers = np.zeros(_WIDTH)
    if stored:
        count = len(stored) // 10
        places = np.frombuffer(stored, "<u2", count, 8 * count)
        numbers[_STORED_ORDER[places]] = np.frombuffer(stored, "<f8", count)
    return numbers


def _key(span: str, start: float) -> bytes:
    seconds, count = SPANS[span]
    return f"{span}/{int(start // seconds) % count}".encode()


def _table(shard: int) -> Table:
    return Table("activity", shard)
