"""Give a file's rows in order of time, in bounded memory."""

import math
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from trueward.streams.columnar import Column, as_list, read_times
from trueward.streams.errors import Refusal
from trueward.streams.events import read_time
from trueward.streams.files.chunks import MAX_ROWS, TARGET_BYTES, Chunk
from trueward.streams.files.json_text import values
from trueward.streams.files.layout import FileError

T = TypeVar("T")


class Spool:
    """Rows on disk, which SQLite sorts there. Its temporary files have no name, and do not last."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._count = self._bytes = 0
        database.execute("PRAGMA temp_store = FILE")
        database.execute("CREATE TABLE spooled (key REAL, position INTEGER, row BLOB)")

    def add(self, keys: Iterable[float], positions: Iterable[int], rows: Iterable[object]) -> None:
        packed = list(map(msgpack.encode, rows))
        self._count += len(packed)
        self._bytes += sum(map(len, packed))
        entries = zip(keys, positions, packed, strict=True)
        self._database.executemany("INSERT INTO spooled VALUES (?, ?, ?)", entries)

    def sorted(self, *, last_first: bool = False) -> Iterator[tuple[list[int], list[Any], float]]:
        """Positions, rows and the share done, by key. `last_first` is for rows with equal keys."""
        ties = "DESC" if last_first else "ASC"
        found = self._database.execute(
            f"SELECT position, row FROM spooled ORDER BY key, position {ties}"
        )
        size, done = min(TARGET_BYTES * self._count // (self._bytes + 1) + 1, MAX_ROWS), 0
        while batch := found.fetchmany(size):
            done += len(batch)
            positions, rows = zip(*batch, strict=True)
            yield list(positions), list(map(msgpack.decode, rows)), done / self._count


@contextmanager
def spool() -> Iterator[Spool]:
    try:
        with closing(sqlite3.connect("")) as database:
            yield Spool(database)
    except sqlite3.OperationalError as error:
        raise FileError(
            f"the rows cannot be sorted on disk: {error}; set TMPDIR to a folder with more room"
        ) from None


class _OutOfOrder(Exception):
    pass


def in_time_order(
    read: Callable[[], Generator[Chunk, None, None]],
    use: Callable[[Iterator[Chunk], bool], T],
    *,
    can_restart: bool,
) -> T:
    """`use` the chunks in order of time, and tell it whether they went through a sort.

    Most histories are in order, so the file is tried as it is, and `use` is stopped and called
    again at the first row that is not. A row with no time stays behind the row before it.
    """
    if can_restart:
        with suppress(_OutOfOrder), closing(read()) as chunks:
            return use(_while_in_order(chunks), False)
    with closing(read()) as chunks, closing(_sorted(chunks)) as ordered:
        return use(ordered, True)


def _while_in_order(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for chunk, _, steps in _timed(chunks):
        if (steps < 0).any():
            raise _OutOfOrder
        yield chunk


def _sorted(chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
    with spool() as rows:
        chunk, direction, mixed = None, 0, set[str]()
        for chunk, times, steps in _timed(chunks):
            direction += (steps > 0).sum() - (steps < 0).sum()
            mixed.update(f for f, cells in (chunk.columns or {}).items() if isinstance(cells, list))
            rows.add(
                times.tolist(), chunk.positions, chunk.rows() if chunk.columns else chunk.lines
            )
        # A file that has its newest row first has rows of equal time that way round too.
        for positions, batch, progress in rows.sorted(last_first=direction < 0):
            assert chunk
            if chunk.columns is None:
                yield Chunk(positions, progress, lines=batch, unit=chunk.unit)
                continue
            columns: dict[str, Column] = {
                field: list(cells) if field in mixed else np.array(cells, np.float64)
                for field, cells in zip(chunk.columns, zip(*batch, strict=True), strict=True)
            }
            yield Chunk(positions, progress, columns, unit=chunk.unit)


def _timed(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, NDArray[Any], NDArray[Any]]]:
    """Each chunk, the time at which each row belongs, and how far that is from the last row's."""
    last = -np.finfo(np.float64).max
    for chunk in chunks:
        gaps = np.full(chunk.size, np.nan)
        column = values(chunk, "time") if chunk.columns is None else chunk.columns.get("time", gaps)
        try:
            times = read_times(column)
            if chunk.columns and column is not gaps:  # so that they are read only once
                chunk = replace(chunk, columns=chunk.columns | {"time": times})
        except Refusal:
            times = np.array(list(map(_time_or_nan, as_list(column))))
        times = np.r_[last, times]
        times = times[np.maximum.accumulate(np.arange(len(times)) * ~np.isnan(times))]
        steps = np.diff(times)
        yield chunk, times[1:], steps[steps < np.finfo(np.float64).max]
        last = times[-1]


def _time_or_nan(value: object) -> float:
    """Whoever uses the row will say what is wrong with it."""
    try:
        return read_time(value)
    except Refusal:
        return math.nan
