"""The search index as it is stored: each shard's transactions, in compressed segments of columns.

A shard's queue for `retention` lists its ids in order of arrival. A transaction's *position* is its
page and place in that queue, so the index holds no ids. A *segment* covers a run of positions. Its
summary lets most searches pass it by, and its *postings* say which of its rows have an entity.
Everything here can be made again from the records.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import cramjam
import msgspec
import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from trueward.agents.fraud.store.records import Records
from trueward.models.features import cells
from trueward.models.features.rows import number_key
from trueward.streams.runtime.reads import Read, expect
from trueward.streams.runtime.state import State, Store, Table

PLACES = 2**32
"""A position is its page's number times this, plus its place on the page."""
ROW = np.dtype(
    [
        ("position", "<u8"),
        ("time", "<f8"),
        ("score", "<f8"),
        ("amount", "<f4"),
        ("decision", "u1"),
        ("rule", "<u4"),
    ]
)
Rows = NDArray[Any]
Hashes = NDArray[np.uint64]
Postings = NDArray[np.uint64]
"""A segment's sorted entity index. Each has the high half of a hash, and then a row's number."""

_STORED = {name: ROW[name] for name in ROW.names or ()} | {"score": np.dtype("<f2")}
_POSTING = np.dtype("<u8")
_LOW = np.uint64(2**32 - 1)
_POSTINGS_PER_BUCKET = 512
_MOST_INTERVALS = 4


class Segment(msgspec.Struct, array_like=True):
    """The summary of the positions from `first` up to `end`."""

    name: bytes
    """A hash of its content, so that no reader takes a new segment's columns for an old one's."""
    first: int
    end: int
    size: int
    oldest: float
    """When its oldest transaction was stored."""
    entities: tuple[str, ...]
    buckets: int
    times: list[tuple[float, float]]
    """Intervals that cover its transactions' times. A single one would be widened by a late one."""
    scores: tuple[float, float]
    amounts: tuple[float, float]
    decisions: frozenset[int]
    rules: frozenset[int]
    has_erased: bool = False

    def bucket_of(self, entity: int) -> str:
        return str((entity >> 32) * self.buckets >> 32)

    def key(self, part: str) -> bytes:
        return self.name + b":" + part.encode()

    @property
    def parts(self) -> list[str]:
        return [*_STORED, *map(str, range(self.buckets))]


class Replaced(Exception):
    """The shard's owner has replaced a segment since its summary was read."""


def rows_of(records: Records, amount: str) -> Rows:
    """The index's rows for some records. Their positions are left at zero."""
    rows, headers = np.zeros(len(records.ids), ROW), records.headers
    for name in ("time", "score", "decision"):
        rows[name] = headers[name]
    rows["rule"] = headers["override"]
    rows["amount"] = cells.column(records.rows, number_key(amount))
    return rows


def as_stored(column: str, value: float) -> float:
    with np.errstate(over="ignore"):
        return float(_STORED[column].type(value))


def postings_of(entities: Hashes) -> Postings:
    """A segment's postings, from a row of hashes for each transaction, with zeros for gaps."""
    rows, _ = np.nonzero(entities)
    return np.sort(entities[entities != 0] & ~_LOW | rows.astype(np.uint64))


def rows_with(entity: int, postings: Postings) -> NDArray[np.uint64]:
    """The rows that have an entity. Rarely, one has another entity with a similar hash."""
    rows: NDArray[np.uint64] = postings[postings >> 32 == entity >> 32] & _LOW
    return rows


def read_summaries(store: Store, shard: int) -> list[Segment]:
    """A shard's segments, in order of position."""
    stored = store.get_all(_summaries(shard)).values()
    return sorted(map(_decode, stored), key=lambda segment: segment.first)


def expect_summaries(store: Store, shard_count: int) -> None:
    expect(store, (Read(_summaries(shard)) for shard in range(shard_count)))


def expect_parts(store: Store, shard: int, wanted: Iterable[tuple[Segment, str]]) -> None:
    expect(store, [Read(_parts(shard), [segment.key(part) for segment, part in wanted])])


def read_parts(
    source: State | Store, shard: int, wanted: Sequence[tuple[Segment, str]]
) -> list[NDArray[Any]]:
    """Read parts of segments: columns, or buckets of postings. Raises `Replaced` if one is gone."""
    stored = source.get(_parts(shard), [segment.key(part) for segment, part in wanted])
    if None in stored:
        raise Replaced
    types = (_STORED.get(part, _POSTING) for _, part in wanted)
    return list(map(_decompress, filter(None, stored), types))


def write(
    shard: int,
    span: range,
    oldest: float,
    entities: tuple[str, ...],
    columns: Rows | Mapping[str, NDArray[Any]],
    postings: Postings,
    state: State,
) -> Segment:
    stored = {name: columns[name].astype(dtype) for name, dtype in _STORED.items()}
    content = b"%d %d" % (span.start, span.stop) + stored["time"].tobytes() + postings.tobytes()
    segment = Segment(
        name=xxh3_64_hexdigest(content).encode(),
        first=span.start,
        end=span.stop,
        size=len(stored["time"]),
        oldest=oldest,
        entities=entities,
        buckets=len(postings) // _POSTINGS_PER_BUCKET + 1,
        times=_intervals(stored["time"]),
        scores=_bounds(stored["score"]),
        amounts=_bounds(stored["amount"]),
        decisions=frozenset(np.unique(stored["decision"]).tolist()),
        rules=frozenset(np.unique(stored["rule"]).tolist()),
    )
    cuts = np.searchsorted((postings >> 32) * segment.buckets >> 32, range(segment.buckets + 1))
    arrays = *stored.values(), *(postings[a:b] for a, b in pairwise(cuts.tolist()))
    keys = map(segment.key, segment.parts)
    state.put(_parts(shard), zip(keys, map(_compress, arrays), strict=True))
    save_summary(shard, segment, state)
    return segment


def merge(shard: int, neighbours: Sequence[Segment], state: State) -> Segment:
    wanted = [(segment, part) for segment in neighbours for part in segment.parts]
    arrays, size = iter(read_parts(state, shard, wanted)), 0
    columns: dict[str, list[NDArray[Any]]] = {name: [] for name in _STORED}
    postings = []
    for segment in neighbours:
        for column in columns.values():
            column.append(next(arrays))
        postings += [next(arrays) + np.uint64(size) for _ in range(segment.buckets)]
        size += segment.size
    delete(shard, neighbours, state)
    head, joined = neighbours[0], {name: np.concatenate(c) for name, c in columns.items()}
    span, merged = range(head.first, neighbours[-1].end), np.sort(np.concatenate(postings))
    oldest = min(segment.oldest for segment in neighbours)
    return write(shard, span, oldest, head.entities, joined, merged, state)


def save_summary(shard: int, segment: Segment, state: State) -> None:
    state.put(_summaries(shard), [(segment.name, msgpack.encode(segment))])


def delete(shard: int, segments: Iterable[Segment], state: State) -> None:
    for segment in segments:
        state.delete(_summaries(shard), [segment.name])
        state.delete(_parts(shard), map(segment.key, segment.parts))


def _intervals(times: NDArray[np.float64]) -> list[tuple[float, float]]:
    times = np.sort(times)
    widest = np.sort(np.argsort(np.diff(times))[1 - _MOST_INTERVALS :])
    return [_bounds(run) for run in np.split(times, widest + 1) if len(run)]


def _bounds(values: NDArray[Any]) -> tuple[float, float]:
    """The least and greatest of some numbers. With none, the lower bound is above the upper."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    return float(low), float(high)


def _compress(array: NDArray[Any]) -> bytes:
    """Compress an array by byte planes: all first bytes, then all second, since those are alike."""
    planes = array.view(np.uint8).reshape(-1, array.itemsize).T
    return bytes(cramjam.zstd.compress(planes.tobytes(), level=1))


def _decompress(stored: bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    planes = np.frombuffer(bytes(cramjam.zstd.decompress(stored)), np.uint8)
    return planes.reshape(dtype.itemsize, -1).T.ravel().view(dtype)


_decode = msgpack.Decoder(Segment).decode


def _summaries(shard: int) -> Table:
    return Table("search-segments", shard)


def _parts(shard: int) -> Table:
    return Table("search-columns", shard)
