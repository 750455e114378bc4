"""Finds labels in a crowd's tables that may be one class, typed in two ways."""

from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from unicodedata import normalize

from trueward.streams.columnar import Coded, as_list
from trueward.streams.events import read_text, read_yes_or_no
from trueward.streams.files import Chunk, FileError


class Spellings:
    """`Cat` beside `cat` is mostly a slip, but `A` beside `a` may be meant."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def checked(
        self, kind: str, file: Path, chunks: Iterable[Chunk]
    ) -> Generator[Chunk, None, None]:
        for chunk in chunks:
            columns = chunk.columns or {}
            if "left" in columns and "right" in columns:
                columns = {}  # Its labels are the names of items.
            labels = columns.get("label", columns.get("labels", []))
            cells = labels.values if isinstance(labels, Coded) else as_list(labels)
            for cell, label in _each_label(cells, are_sets="label" not in columns):
                if not label or (kind == "outcomes" and read_yes_or_no(label) is not None):
                    continue  # An outcome's yes or no is understood in any spelling.
                gist = normalize("NFKC", label).casefold().removesuffix(".")
                if (first := self._first.setdefault(gist, label)) != label:
                    place = chunk.where(as_list(labels).index(cell))
                    raise FileError(
                        f"{file}: {place}: the label {label!r} is nearly "
                        f"{first!r}; spell them alike, or pass --exact-labels if they differ"
                    )
            yield chunk


def _each_label(cells: list[object], *, are_sets: bool) -> Iterator[tuple[object, str | None]]:
    """With its cell. Sets that are lists come from a program, and are left alone."""
    if are_sets:
        texts = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
        return ((text, read_text("labels", part)) for text in texts for part in text.split("|"))
    return ((cell, read_text("label", cell)) for cell in dict.fromkeys(cells))
