"""Replace the words that a file has for its labels with what the user says they mean."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import msgspec

from trueward.streams.columnar import as_list
from trueward.streams.errors import Refusal
from trueward.streams.events import parse_json, read_text
from trueward.streams.files.chunks import Chunk
from trueward.streams.files.json_lines import decode_keys


def with_meanings(chunk: Chunk, words: Mapping[str, int | None]) -> Chunk:
    meanings = {_folded(word): meaning for word, meaning in words.items()}
    if chunk.columns is None:
        return replace(chunk, lines=[_relabelled(line, meanings) for line in chunk.lines])
    if "label" not in chunk.columns:
        return chunk
    labels = [meanings.get(_folded(cell), cell) for cell in as_list(chunk.columns["label"])]
    return replace(chunk, columns=chunk.columns | {"label": labels})


def _relabelled(line: bytes, meanings: Mapping[str, int | None]) -> bytes:
    with suppress(msgspec.DecodeError, RecursionError, Refusal, KeyError):
        event = decode_keys(line)
        meaning = meanings[_folded(parse_json(bytes(event.get("label", b"null"))))]
        return msgspec.json.encode(event | {"label": meaning})
    return line


def _folded(label: object) -> str:
    return (read_text("label", label) or "").casefold()
