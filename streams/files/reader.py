"""Open a file and hand it to the reader of its format."""

import gzip
import re
import zlib
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

import pyarrow as pa

from trueward.streams.files import json_array, workbook
from trueward.streams.files.chunks import Chunk
from trueward.streams.files.delimited import read_delimited
from trueward.streams.files.json_lines import read_json_lines
from trueward.streams.files.json_text import JsonText
from trueward.streams.files.label_words import with_meanings
from trueward.streams.files.layout import FileError, Layout
from trueward.streams.files.lines import Lines
from trueward.streams.files.parquet import read_parquet
from trueward.streams.files.records import AVRO_START, read_avro
from trueward.streams.personal import redacted

_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:(?P<array>\[)\s*[{\]]|\{\s*["}])')


def read_chunks(path: Path, layout: Layout) -> Iterator[Chunk]:
    """Stream the rows of CSV, TSV or JSON, plain or gzipped, or of Parquet, Avro or Excel."""
    try:
        with path.open("rb") as file:
            json_text = JsonText(layout)
            for chunk in _read(path, file, layout):
                if layout.expand and not chunk.size:
                    continue
                chunk = json_text.read(chunk) if chunk.lines else chunk
                yield with_meanings(chunk, layout.label_words) if layout.label_words else chunk
    except FileError as error:
        raise FileError(f"{path}: {redacted(str(error))}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
        raise FileError(f"{path}: cut short or damaged ({error}); copy it again") from error
    except OSError as error:
        raise FileError(f"{path}: cannot be read: {error.strerror or error}") from error


def _read(path: Path, file: BufferedReader, layout: Layout) -> Iterator[Chunk]:
    if file.peek().startswith(b"PAR1"):
        return read_parquet(path, layout)
    if file.peek().startswith(AVRO_START):
        return read_avro(file, path.stat().st_size, layout)
    content = gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file
    start = content.peek(4096)
    if start.startswith(workbook.STARTS):
        table = workbook.as_csv(content, lambda row: not layout.missing(row))
        length = table.getbuffer().nbytes
        return read_delimited(Lines(table, lambda: table.tell() / length), layout)
    json = _JSON_START.match(start)
    if json and json["array"]:
        return json_array.read_json_array(content.read(json_array.MAX_BYTES + 1), layout)
    size = path.stat().st_size  # zero for a pipe
    lines = Lines(content, lambda: min(file.tell() / size, 1.0) if size else 0.0)
    if json or {".jsonl", ".ndjson"} & set(path.suffixes):
        return read_json_lines(lines, layout)
    return read_delimited(lines, layout)
