"""Files and Python tables as sources.

No row can get a source refused, since that would leak. Only a bad header or a damaged file can.
"""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader, BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from trueward.releases.columns import Columns, as_cells, from_cells, require
from trueward.streams.errors import Refusal
from trueward.streams.events import parse_json
from trueward.streams.files import workbook
from trueward.streams.files.layout import FileError, fold

"""Columns of stored transactions: the score, and whether each model declined."""

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 50
_TOTALS = [
    case(word)
    for word in (b"total", b"totals", b"grand total")
    for case in (bytes.lower, bytes.upper, bytes.title, bytes.capitalize)
]
_BLANKS = " \t\r\n"
_BLOCK_BYTES = 1 << 22
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*([\[{])\s*[\"{}\]]")
_LONE_MARK = (
    "1,234 and 1.234 were both read as a little over 1; pass --decimal-mark if they are not"
)

Cells = dict[str, pa.Array]


@dataclass(frozen=True)
class InMemory:
    """A data frame, a mapping of columns, or a list of mappings."""

    table: Any
    name: str = "a table"

    def read(self, numbers: Sequence[str], texts: Sequence[str]) -> Columns:
        table, names = self.table, [*numbers, *texts]
        if not hasattr(table, "keys"):
            if not isinstance(table, list | tuple | Iterator):
                raise Refusal(None, "give a data frame, a mapping of columns or a list of mappings")
            rows = [row if isinstance(row, Mapping) else {} for row in table]
            table = {name: [row.get(name) for row in rows] for name in names or [""]}
        require(names, table.keys())
        cells = {name: as_cells(table[name]) for name in names or list(table.keys())[:1]}
        if len(set(map(len, cells.values()))) != 1:
            raise Refusal(None, "a table needs columns, all of one length")
        return from_cells(cells, numbers, texts, ".")


@dataclass(frozen=True)
class File:
    """CSV or JSON, plain or gzipped, or Parquet or a workbook."""

    path: Path
    decimal_mark: Literal[".", ","] | None = None

    @property
    def name(self) -> str:
        return self.path.name

    def version(self) -> tuple[int, int, int] | None:
        """The file's inode and times, which change at each save, even of the same rows."""
        with suppress(OSError):
            if self.path.is_file():
                status = self.path.stat()
                return status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        return None

    def read(self, numbers: Sequence[str], texts: Sequence[str]) -> Columns:
        try:
            with self.path.open("rb") as file:
                return self._read(file, numbers, texts)
        except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException, csv.Error):
            # The library's own message may quote a row.
            raise Refusal(None, f"{self.path} is damaged, or is not a table") from None
        except FileError as error:
            raise Refusal(None, f"{self.path}: {error}") from None
        except OSError as error:
            raise Refusal(None, f"cannot read {self.path}: {error.strerror or 'damaged'}") from None

    def _read(self, file: BufferedReader, numbers: Sequence[str], texts: Sequence[str]) -> Columns:
        names = [*numbers, *texts]
        if file.peek().startswith(b"PAR1"):
            return from_cells(_parquet_cells(self.path, names), numbers, texts, ".")
        is_zipped = file.peek().startswith(b"\x1f\x8b")
        content: Any = gzip.GzipFile(fileobj=file) if is_zipped else file
        if is_workbook := content.peek(4).startswith(workbook.STARTS):
            wanted = set(map(fold, names))
            table = workbook.as_csv(content, lambda row: wanted <= set(map(fold, row))).getvalue()
            content = BufferedReader(BytesIO(table))
        json = None if is_workbook else _JSON_START.match(content.peek(4096))
        lines = TextIOWrapper(content, "utf-8-sig", errors="replace")
        if json or {".jsonl", ".ndjson"} & set(self.path.suffixes):
            rows = _json_array(lines) if json and json[1] == b"[" else _json_lines(lines, names)
            return InMemory(rows).read(numbers, texts)
        skipped, header, delimiter = _find_header(lines, names)
        stream = (
            pa.BufferReader(table)
            if is_workbook
            else pa.input_stream(self.path, compression="gzip" if is_zipped else None)
        )
        is_empty = not any(line != "\n" or len(header) == 1 for line in lines)
        cells, filler = _csv_cells(None if is_empty else stream, skipped, header, delimiter, names)
        mark = "." if is_workbook else self.decimal_mark or ("." if delimiter == "," else None)
        columns = from_cells(cells, numbers, texts, mark)
        columns.filler = filler
        columns.warnings += [_LONE_MARK] * (mark is None and bool(numbers))
        return columns


def _find_header(lines: TextIOWrapper, names: list[str]) -> tuple[int, list[str], str]:
    """The header's line number, names and delimiter.

    Only titles of one cell are passed over, so that no row of data is tried as a header.
    """
    is_first = True
    for number, line in enumerate(islice(lines, _MOST_TITLE_LINES), 1):
        splits = {
            delimiter: list(
                map(fold, *csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            )
            for delimiter in _DELIMITERS
        }
        for delimiter, header in sorted(splits.items(), key=lambda split: -len(split[1])):
            is_row = sum(map(bool, header)) > 1 or (is_first and any(header))
            if is_row and all(header.count(fold(name)) == 1 for name in names):
                return number, header, delimiter
        if any(sum(map(bool, header)) > 1 for header in splits.values()):
            is_first = False
            break
        is_first &= not line.strip()
    if is_first:
        raise Refusal(None, "the file is empty")
    raise Refusal(
        None,
        f"the file must start with a header, in UTF-8, that has {', '.join(map(repr, names))} once",
    )


def _csv_cells(
    stream: Any, skipped: int, header: list[str], delimiter: str, names: list[str]
) -> tuple[Cells, NDArray[np.bool_]]:
    """A CSV file's cells, and which rows are filler: empty, or totals.

    Filler has no values. Nor has a line that does not fit the header, unless it lacks only columns
    that are not used.
    """
    places = {name: header.index(fold(name)) for name in names} or {"": 0}
    columns, last = list(map(str, range(len(header)))), max(places.values())
    delimiter = delimiter if len(header) > 1 else "\x1f"  # A lone 12,5 is one cell.
    odd: dict[str, list[str | None]] = {name: [] for name in places}
    odd_filler: list[bool] = []

    def set_aside(line: Any) -> str:
        row = [""]
        with suppress(csv.Error):
            row = next(csv.reader([line.text], delimiter=delimiter)) or row
        is_filler = not line.text.strip(delimiter + _BLANKS) or row[0].encode() in _TOTALS
        fits = last < len(row) < len(header) and not is_filler
        odd_filler.append(is_filler)
        for name, place in places.items():
            odd[name].append(row[place] if fits else None)
        return "skip"

    batches = stream and arrow_csv.open_csv(
        _as_sound_utf8(stream),
        arrow_csv.ReadOptions(
            use_threads=False, block_size=_BLOCK_BYTES, skip_rows=skipped, column_names=columns
        ),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=len(header) > 1,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_binary())),
    )
    parts: dict[str, list[pa.Array]] = {name: [] for name in places}
    filler = []
    for batch in batches or ():
        is_total = pc.is_in(batch.column(0), pa.array(_TOTALS, pa.large_binary()))
        filler.append(np.array(is_total) | _are_empty(batch))
        for name, place in places.items():
            parts[name].append(pc.if_else(is_total, None, batch.column(place)))
    cells = {n: pa.concat_arrays([*parts[n], pa.array(odd[n], pa.large_binary())]) for n in places}
    return cells, np.concatenate([*filler, np.array(odd_filler, bool)])


def _are_empty(rows: pa.RecordBatch) -> NDArray[np.bool_]:
    """Which rows have no cell filled. In a file of one column, an empty cell is a real row."""
    empty = np.full(rows.num_rows, rows.num_columns > 1)
    for column in rows.columns:
        if empty.any():
            empty &= np.array(pc.binary_length(column)) == 0
    return empty


def _as_sound_utf8(stream: Any) -> Any:
    """The stream with bad UTF-8 replaced, since Arrow would stop at a bad byte."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    return pa.TransformInputStream(stream, lambda block: decode(block, not len(block)).encode())


def _parquet_cells(path: Path, names: list[str]) -> Cells:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        require(names, file.schema_arrow.names)
        table = file.read(list(set(names)) or file.schema_arrow.names[:1], use_threads=False)
    cells = {name: table[name].combine_chunks() for name in table.column_names}
    return {
        n: c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for n, c in cells.items()
    }


def _json_lines(lines: TextIOWrapper, names: list[str]) -> Iterator[object]:
    for line in filter(str.strip, lines):
        row = None
        with suppress(Refusal):
            row = parse_json(line.encode())
        yield {name: row.get(name) for name in names} if isinstance(row, dict) else None


def _json_array(lines: TextIOWrapper) -> Any:
    try:
        return parse_json(lines.read().encode())
    except Refusal:
        raise Refusal(None, "the file starts as a JSON list, but is not one") from None
