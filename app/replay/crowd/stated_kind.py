"""Makes the reports of a file state their kind, for a service whose settings are out of reach."""

from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import replace

import msgspec

from trueward.agents.crowd.kinds import kind_named
from trueward.agents.crowd.reading import KIND_FIELD
from trueward.streams.errors import Refusal
from trueward.streams.events import read_fields
from trueward.streams.files import Chunk


def stating(kind: str, chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
    kind_named(kind)
    for chunk in chunks:
        if chunk.columns is None:
            yield replace(chunk, lines=[_with_kind(line, kind) for line in chunk.lines])
        else:
            yield replace(chunk, columns=chunk.columns | {KIND_FIELD: [kind] * chunk.size})


def _with_kind(line: bytes, kind: str) -> bytes:
    with suppress(Refusal):  # The service refuses a bad line by itself.
        return msgspec.json.encode({**read_fields(line), KIND_FIELD: kind})
    return line
