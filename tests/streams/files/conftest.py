"""Readers of a file with given content."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trueward.streams.files import Layout, read_chunks


@pytest.fixture
def chunks(tmp_path):
    def read(content, **options):
        path = tmp_path / "events"
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        layout = Layout(("id",), ("time", "label"), **{"text": frozenset({"id"}), **options})
        return list(read_chunks(path, layout))

    return read


@pytest.fixture
def events(chunks):
    return lambda *args, **options: [
        json.loads(event) for chunk in chunks(*args, **options) for event in chunk.events()
    ]


@pytest.fixture
def column(events):
    def read(cells, name="x", delimiter=",", **options):
        rows = "".join(f'a{delimiter}"{cell}"\n' for cell in cells)
        return [event[name] for event in events(f"id{delimiter}{name}\n{rows}", **options)]

    return read
