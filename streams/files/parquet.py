"""Read Parquet, whose columns state their own types."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trueward.streams.columnar import AnyColumn, Coded, Column, as_list
from trueward.streams.files.cells import CellReader
from trueward.streams.files.chunks import (
    CODED_BLOCKS,
    EXACT_INTEGERS,
    MAX_ROWS,
    TARGET_BYTES,
    Chunk,
    as_objects,
    finite,
)
from trueward.streams.files.layout import FileError, Layout
from trueward.streams.files.records import read_records
from trueward.streams.files.times import TimeReader, with_time_joined

_CODED_ROWS = 1 << 20


def read_parquet(path: Path, layout: Layout) -> Iterator[Chunk]:
    # Without these two settings, a whole row group is held in memory, however large.
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        schema, total = file.schema_arrow, file.metadata.num_rows
        size = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        fitting = max(TARGET_BYTES * total // max(size, 1), 1)
        batch_rows = (
            min(CODED_BLOCKS * fitting, _CODED_ROWS) if layout.coded else min(fitting, MAX_ROWS)
        )
        kept = [column for column in schema if column.name not in layout.skip]
        if layout.nested and any(pa.types.is_nested(column.type) for column in kept):
            batches = file.iter_batches(batch_rows, use_threads=False)
            yield from read_records(map(_records, batches), total, layout)
            return
        fields = {schema.names[i]: field for i, field in layout.fields(schema.names).items()}
        for name in fields:
            if pa.types.is_nested(schema.field(name).type):
                raise FileError(f"column {name!r} is nested; flatten it or leave it out")
        times, done = TimeReader(layout), 0
        money = CellReader(replace(layout, time_columns=()), ",")  # for sums and dates as text
        for batch in file.iter_batches(batch_rows, columns=list(fields), use_threads=False):
            rows = range(done + 1, done + batch.num_rows + 1)
            table = with_time_joined({f: batch[name] for name, f in fields.items()}, layout)
            columns = {f: _read(f, cells, layout, times, rows) for f, cells in table.items()}
            for field in (layout.amount, *sorted(layout.dates)):
                if field and isinstance(written := columns.get(field), list):
                    texts = pa.array(["" if c is None else str(c).strip() for c in written])
                    columns |= money.read({field: texts}, rows)
            done += batch.num_rows
            yield Chunk(rows, done / total, columns, unit="row")


def _records(batch: pa.RecordBatch) -> list[object]:
    rows = batch.to_struct_array()
    records: list[object] = rows.cast(_without_times(rows.type)).to_pylist(maps_as_pydicts="lossy")
    return records


def _without_times(kind: pa.DataType) -> pa.DataType:
    """With text for timestamps, since Python's have no room for nanoseconds."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_times(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _read(field: str, cells: pa.Array, layout: Layout, times: TimeReader, rows: range) -> AnyColumn:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    is_name = cells.type in (pa.string(), pa.large_string()) or pa.types.is_integer(cells.type)
    if not (layout.coded and is_name and field in layout.text):
        return _column(field, cells, layout, times, rows)
    encoded = cells.dictionary_encode(null_encoding="encode")
    values = _column(field, encoded.dictionary, layout, times, rows)
    return Coded(as_list(values), encoded.indices.to_numpy().astype(np.intp))


def _column(field: str, cells: pa.Array, layout: Layout, times: TimeReader, rows: range) -> Column:
    if field == "time" and layout.time_zone and _has_no_zone(cells.type):
        cells = cells.cast(pa.string())
    kind, keep_text = cells.type, field in layout.text
    if pa.types.is_timestamp(kind):
        in_utc = cells.cast(pa.timestamp(kind.unit, kind.tz and "UTC"))
        return list(pc.replace_substring(in_utc.cast(pa.string()), " ", "T").to_pylist())
    if pa.types.is_date(kind):
        return list(cells.cast(pa.string()).to_pylist())
    if isinstance(kind, pa.UuidType):
        return [cell and str(cell) for cell in cells.to_pylist()]
    if pa.types.is_duration(kind):
        ticks_per_second = 1000 ** ("s", "ms", "us", "ns").index(kind.unit)
        cells = pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), ticks_per_second)
    if field == "time":
        texts = _texts(field, cells)
        is_missing = pc.is_in(texts, pa.array(["", "nan"]))
        return times.read(pc.if_else(is_missing, None, texts), lambda row: f"row {rows[row]}")
    if pa.types.is_boolean(kind) and not keep_text:
        return list(cells.to_pylist())
    is_exact = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    if pa.types.is_floating(cells.type) or (is_exact and not keep_text):
        # By way of text, a decimal becomes the nearest float, as it would from CSV.
        source = cells.cast(pa.string()) if pa.types.is_decimal(kind) else cells
        numbers = finite(source.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        if keep_text:  # pandas turns whole ids into floats when one is missing
            return [None if cell is None else str(cell) for cell in as_objects(numbers)]
        if is_exact and (large := abs(numbers) >= EXACT_INTEGERS).any():
            values = as_objects(numbers)
            values[large] = _texts(field, cells.filter(large)).to_pylist()
            return list(values)
        return numbers
    return [cell or None for cell in _texts(field, cells).to_pylist()]


def _has_no_zone(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz))


def _texts(field: str, cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        raise FileError(
            f"column {field!r} holds {cells.type}, which is not text; convert it or leave it out"
        ) from None
