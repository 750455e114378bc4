"""Counts and locates the rows of a crowd's file that are skipped, such as unanswered ones."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trueward.agents.crowd.kinds.base import said_fields
from trueward.streams.columnar import AnyColumn, as_coded, size_of
from trueward.streams.errors import Refusal
from trueward.streams.events import read_fields
from trueward.streams.files import Chunk, FileError

_PLACES_SHOWN = 10


class LeftOut:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._counts = Counter[str]()
        self._places: dict[str, list[str]] = defaultdict(list)

    def noted(self, kind: str, chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
        """The chunks, less the reports in which a worker gave no answer."""
        has_answers = False
        for chunk in chunks:
            for what, places in chunk.left_out.items():
                self._note(what, places)
            blank = _blank_rows(chunk) if (chunk.kind or kind) == "reports" else np.zeros(0, bool)
            if blank.any():
                self._note(
                    "rows with no answer", [chunk.where(i) for i in np.flatnonzero(blank).tolist()]
                )
            if (kept := chunk.take(np.flatnonzero(~blank).tolist()) if blank.any() else chunk).size:
                has_answers = True
                yield kept
        if self._counts and not has_answers:
            raise FileError(
                f"{self._file}: no row has a {' or a '.join(said_fields())}; name the column of "
                "answers with --label, --value or --probability"
            )

    def lines(self) -> list[str]:
        return [
            f"Left out of {self._file.name}: {what} ({count:,}): {', '.join(self._places[what])}"
            + (f" and {count - _PLACES_SHOWN:,} more" if count > _PLACES_SHOWN else "")
            for what, count in self._counts.items()
        ]

    def _note(self, what: str, places: Sequence[str]) -> None:
        self._counts[what] += len(places)
        self._places[what] += places[: _PLACES_SHOWN - len(self._places[what])]


def _blank_rows(chunk: Chunk) -> NDArray[np.bool_]:
    """Of a table, or of an array, as exports are. JSON Lines are events, and have to be whole."""
    if chunk.columns is None:
        return np.array(list(map(_is_blank, chunk.lines)) if chunk.unit == "item" else [], bool)
    gaps = [_gaps(chunk.columns[name]) for name in said_fields() if name in chunk.columns]
    return np.asarray(np.all(gaps, axis=0)) if gaps else np.zeros(0, bool)


def _gaps(column: AnyColumn) -> NDArray[np.bool_]:
    if isinstance(column, np.ndarray):
        return np.isnan(column)
    values, codes = as_coded(column)
    if all(values):
        return np.zeros(size_of(column), bool)
    return np.array([cell in (None, "") for cell in values])[codes]


def _is_blank(event: bytes) -> bool:
    with suppress(Refusal):
        fields = read_fields(event)
        return all(fields.get(name) in (None, "") for name in said_fields())
    return False
