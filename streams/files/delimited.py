"""Read CSV and its relatives: find the header, and cut the lines below it into cells."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from trueward.streams.files import label_studio_table, mturk
from trueward.streams.files.cells import CellReader
from trueward.streams.files.chunks import CODED_BLOCKS, MAX_ROWS, TARGET_BYTES, Chunk
from trueward.streams.files.json_array import read_export
from trueward.streams.files.layout import HEADER_SEARCH_LINES, FileError, Layout, fold
from trueward.streams.files.lines import Lines

_DELIMITERS = ",;\t|"
_TOTALS = {"total", "totals", "grand total"}

_Block = tuple[pa.RecordBatch, Sequence[int]]  # Rows of cells, and their line numbers.


def read_delimited(lines: Lines, layout: Layout) -> Iterator[Chunk]:
    header, delimiter = _find_header(lines, layout)
    if not _is_export(header, layout):
        return _read_rows(lines, layout, header, delimiter)
    header = [name.strip() for name in header]
    if mturk.is_batch(header):
        layout = mturk.batch_layout(header, layout)
        return mturk.read_batch(_read_rows(lines, layout, header, delimiter), layout)
    chunks = list(_read_rows(lines, label_studio_table.table_layout(header), header, delimiter))
    rows = [dict(zip(c.columns or (), row, strict=True)) for c in chunks for row in c.rows()]
    places = [place for chunk in chunks for place in chunk.positions]
    return read_export(label_studio_table.read_table(rows, places, layout), layout, "line")


def _is_export(header: list[str], layout: Layout) -> bool:
    """Of reports, from a tool whose columns are known, unless someone has added our own."""
    names = {name.strip() for name in header}
    is_known = mturk.is_batch(names) or label_studio_table.is_table(names)
    return is_known and "worker" in layout.required and not {"task", "worker"} <= names


def _read_rows(lines: Lines, layout: Layout, header: list[str], delimiter: str) -> Iterator[Chunk]:
    fields = layout.fields(header)
    reader = CellReader(layout, delimiter)
    used = (p for p, f in fields.items() if layout.uses(f) and not f.startswith(mturk.ANSWER))
    needed = max(used, default=0) + 1
    blocks = _split(lines, header, needed, delimiter)
    while some := list(islice(blocks, CODED_BLOCKS if layout.coded else 1)):
        table, numbers = _joined(some)
        size = max(len(numbers), 1) if layout.coded else MAX_ROWS
        for start in range(0, len(numbers), size):
            rows, places = table.slice(start, size), numbers[start : start + size]
            _refuse_strays(rows, places, header)
            cells = {field: rows.column(position) for position, field in fields.items()}
            yield Chunk(places, lines.progress(), reader.read(cells, places))


def _split(lines: Lines, header: list[str], needed: int, delimiter: str) -> Iterator[_Block]:
    while True:
        first = lines.count + 1
        if not (block := lines.read(TARGET_BYTES)):
            return
        numbers: Sequence[int] = range(first, lines.count + 1)
        columns = _split_plain(block, len(numbers), len(header), delimiter)
        if columns is None:
            columns, numbers = _split_by_row(block, first, lines, header, needed, delimiter)
        yield _without_empty_rows(columns, numbers)


def _joined(blocks: list[_Block]) -> _Block:
    if len(blocks) == 1:
        return blocks[0]
    tables, numbers = zip(*blocks, strict=True)
    if all(isinstance(each, range) for each in numbers):
        return pa.concat_batches(tables), range(numbers[0].start, numbers[-1].stop)
    return pa.concat_batches(tables), list(chain(*numbers))


def _find_header(lines: Lines, layout: Layout) -> tuple[list[str], str]:
    """The first line that has the needed columns or, for the error, the one that comes nearest."""
    candidates = []
    while lines.count < HEADER_SEARCH_LINES and (line := lines.read().decode()):
        if "\0" in line:
            raise FileError(f"line {lines.count} is not UTF-8 text; save as CSV UTF-8")
        # With no column to look for, it is the first line that has several names.
        needs_none = not layout.missing([])
        delimiters = sorted(_DELIMITERS, key=line.count)[-1:] if needs_none else _DELIMITERS
        for delimiter in delimiters if line.strip() else "":
            with suppress(csv.Error):
                header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                candidates.append((header, delimiter))
                fits = sum(map(bool, header)) > 1 if needs_none else not layout.missing(header)
                if fits or _is_export(header, layout):
                    return header, delimiter
    if not candidates:
        raise FileError("the file is empty, or has no header")
    return min(candidates, key=lambda c: (len(layout.missing(c[0])), -len(c[0])))


def _split_plain(block: bytes, rows: int, width: int, delimiter: str) -> list[pa.Array] | None:
    """The block's columns, if each of its lines is exactly one row."""
    if b'"' in block and f'{delimiter} "'.encode() in block:  # Arrow would keep these quotes
        return None
    names = list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block)),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != rows or table.column(width - 1)[-1].as_py().endswith("\n"):
        return None
    return [column.chunk(0) for column in table.combine_chunks().columns]


def _split_by_row(
    block: bytes, first: int, lines: Lines, header: list[str], needed: int, delimiter: str
) -> tuple[list[pa.Array], list[int]]:
    """Follow quoted cells across lines, past the block if need be, and name any line at fault."""
    own = block.splitlines(keepends=True)
    texts = (line.decode() for line in chain(own, iter(lines.read, b"")))
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, numbers, width = [], [], len(header)
    while reader.line_num < len(own):
        number = first + reader.line_num
        try:
            row = next(reader)
        except csv.Error as error:
            raise FileError(f"line {number}: {error}; check the quotes on this line") from None
        # Some exports stop a row at its last value, which is safe if nothing that is used follows.
        if needed <= len(row) <= width:
            rows.append(row + [""] * (width - len(row)))
            numbers.append(number)
        elif any(map(str.strip, row)):
            advice = (
                f"quote cells that hold {delimiter!r}"
                if len(row) > width
                else f"it lacks {header[needed - 1]!r}, so complete or remove it"
            )
            raise FileError(
                f"line {number} has {len(row)} cell(s), starting with {row[0][:40]!r}, and the "
                f"header has {width}; {advice}"
            )
    return [pa.array([row[i] for row in rows], pa.string()) for i in range(width)], numbers


def _without_empty_rows(columns: list[pa.Array], numbers: Sequence[int]) -> _Block:
    cells, size = pc.utf8_trim_whitespace(pa.concat_arrays(columns)), len(numbers)
    trimmed = [cells.slice(position * size, size) for position in range(len(columns))]
    table = pa.record_batch(trimmed, names=list(map(str, range(len(columns)))))
    if pc.min(pc.binary_length(trimmed[0])).as_py():
        return table, numbers
    filled = reduce(np.logical_or, (pc.binary_length(c).to_numpy() for c in trimmed), False)
    return table.filter(pa.array(filled)), np.asarray(numbers)[filled].tolist()


def _refuse_strays(rows: pa.RecordBatch, numbers: Sequence[int], header: list[str]) -> None:
    """Refuse what would otherwise pass for an event, or be dropped unseen."""
    names = set(map(fold, header))
    for position, (name, cells) in enumerate(zip(header, rows.columns, strict=True)):
        if position and not name.strip() and pc.max(pc.binary_length(cells)).as_py():
            raise FileError(f"column {position + 1} has values and no name; name or remove it")
    leading = pc.utf8_lower(rows.column(0))
    suspects = pc.is_in(leading, pa.array(names | _TOTALS))
    for row in pc.indices_nonzero(suspects).to_pylist():
        texts = [fold(cells[row].as_py()) for cells in rows.columns]
        if set(texts) == names:
            raise FileError(f"line {numbers[row]} repeats the header; remove it")
        if texts[0] in _TOTALS and row == len(numbers) - 1:
            raise FileError(f"line {numbers[row]} is a row of totals; remove it")
