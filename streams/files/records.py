"""Read files of nested records, such as Avro's, as if they were JSON Lines."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import BufferedReader
from itertools import islice

import msgspec

from trueward.streams.files.chunks import Chunk
from trueward.streams.files.json_lines import as_chunk
from trueward.streams.files.layout import FileError, Layout

AVRO_START = b"Obj\x01"

_AVRO_ROWS = 1024
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


def read_records(batches: Iterable[list[object]], total: int, layout: Layout) -> Iterator[Chunk]:
    done = 0
    for batch in batches:
        rows, events = range(done + 1, done + len(batch) + 1), list(map(_encode, batch))
        yield as_chunk(rows, events, rows[-1] / total, layout, "row", is_first=not done)
        done = rows[-1]
    if not done:
        raise FileError("the file has no rows")


def read_avro(file: BufferedReader, size: int, layout: Layout) -> Iterator[Chunk]:
    for chunk in read_records(_avro_batches(file), 1, layout):
        yield replace(chunk, progress=file.tell() / size if size else 0.0)


def _avro_batches(file: BufferedReader) -> Iterator[list[object]]:
    try:
        import fastavro
    except ImportError:
        raise FileError("reading Avro needs Trueward's extra `avro`") from None
    try:
        records = fastavro.reader(file)
        while batch := list[object](islice(records, _AVRO_ROWS)):
            yield batch
    except Exception as error:  # fastavro's have no common base.
        raise FileError(f"cannot be read as Avro ({error})") from None
