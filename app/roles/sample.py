"""Reads a sample of a file's events, as a table."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trueward.roles.fields import Field
from trueward.streams.columnar import Column, as_list
from trueward.streams.errors import Refusal
from trueward.streams.events import read_fields
from trueward.streams.files import Chunk, Layout, read_chunks

MOST_ROWS = 2**16
ENOUGH_READ = 250_000
RUN_ROWS = 256
"""A sample is made of runs of this many rows, since an entity comes back in nearby rows."""

_Run = tuple[int, dict[str, Column]]


class Sample(NamedTuple):
    fields: dict[str, Field]
    """In the file's order."""
    size: int
    spans_file: bool
    """Whether it was drawn from the whole file, and not only from its start."""


def read_sample(path: Path, layout: Layout) -> Sample:
    """Sample runs of rows at even steps. A file sorted by label is read until the label changes."""
    runs: list[_Run] = []
    count, step, labels, spans_file = 0, 1, set[object](), True
    with closing(chunk for chunk in read_chunks(path, layout)) as chunks:
        for chunk in chunks:
            if count * RUN_ROWS >= ENOUGH_READ and len(labels) != 1:
                spans_file = False
                break
            for start in range(0, chunk.size, RUN_ROWS):
                if count % step == 0:
                    runs.append(_run(chunk, slice(start, start + RUN_ROWS)))
                    labels.update(map(str, as_list(runs[-1][1].get("label", []))))
                    if len(runs) * RUN_ROWS > MOST_ROWS:
                        runs, step = runs[::2], 2 * step
                count += 1
    names = dict.fromkeys(name for _, columns in runs for name in columns)
    fields = {name: Field(name, _joined(runs, name), layout) for name in names}
    return Sample(fields, sum(size for size, _ in runs), spans_file)


def _run(chunk: Chunk, rows: slice) -> _Run:
    if chunk.columns is not None:
        return len(chunk.positions[rows]), {k: v[rows].copy() for k, v in chunk.columns.items()}
    events = list(_events(chunk, rows))
    return len(events), columns_of(events)


def columns_of(events: list[dict[str, object]]) -> dict[str, Column]:
    names = dict.fromkeys(name for event in events for name in event)
    return {name: [_single(event.get(name)) for event in events] for name in names}


def _events(chunk: Chunk, rows: slice) -> Iterator[dict[str, object]]:
    for line in chunk.lines[rows]:
        with suppress(Refusal):  # Whoever uses the row will say what is wrong with it.
            yield read_fields(line)


def _single(value: object) -> object:
    return None if isinstance(value, dict | list) else value


def _joined(runs: list[_Run], name: str) -> Column:
    parts = [columns.get(name, np.full(size, np.nan)) for size, columns in runs]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate([np.asarray(part, np.float64) for part in parts])
    return [cell for part in parts for cell in as_list(part)]
