"""Numbers and texts in as few bits as they need. Nothing is lost.

`at` counts bits. A `put` returns where it ended, and a `get` its value and where that ended.
"""

from collections.abc import Sequence
from io import BytesIO
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.values import TEXT_END
from trueward.models.compiled import helper
from trueward.models.features.rows import starts_of
from trueward.models.features.runs import Places

Bytes = NDArray[np.uint8]

END = TEXT_END[0]

_ALPHABETS = [
    f"{digits}abcdef".encode(),
    f"{digits}*.-:+ ".encode(),
    f"{ascii_lowercase} _-.*@".encode(),
    f"{ascii_uppercase} _-.*&".encode(),
    f"{ascii_letters}{digits} _".encode(),
    bytes(range(128)),
    bytes(range(256)),
]
_WIDTHS = np.array([(len(each) - 1).bit_length() for each in _ALPHABETS])
_CHARACTERS = np.array([list(each.ljust(256)) for each in _ALPHABETS])
_CODES = np.array([[each.find(byte) for byte in range(256)] for each in _ALPHABETS])
_ONE, _LAST_BIT = np.uint64(1), np.uint64(63)
_MASKS = np.array([(1 << width) - 1 for width in range(65)], np.uint64)
_LACKED_BY = (_CODES < 0).T @ (1 << np.arange(len(_ALPHABETS)))


class Buffer(NamedTuple):
    """The same memory as bytes and as words, with a spare word at its end."""

    data: Bytes
    words: NDArray[np.uint64]


def zeros(size: int) -> Buffer:
    words = np.zeros(size // 8 + 2, np.uint64)
    return Buffer(words.view(np.uint8), words)


def joined(parts: Sequence[bytes]) -> tuple[Buffer, Places]:
    """The parts end to end, and where each starts."""
    starts = starts_of(np.fromiter(map(len, parts), np.int64, len(parts)))
    return padded(parts, int(starts[-1])), starts


def padded(parts: Sequence[Any], size: int) -> Buffer:
    """A copy of some parts, which have `size` bytes in all."""
    data = bytearray().join([*parts, bytes(16 - size % 8)])
    return Buffer(np.frombuffer(data, np.uint8), np.frombuffer(data, np.uint64))


def split(data: Bytes, starts: Places) -> list[bytes]:
    lengths = (starts[1:] - starts[:-1]).tolist()
    return list(map(BytesIO(data[: starts[-1]].data).read, lengths))


def as_array(data: bytes) -> Bytes:
    """Writable, or Numba would compile a second time."""
    return np.frombuffer(bytearray(data), np.uint8)


@helper
def put(out: Buffer, at: int, value: int, width: int) -> int:
    """The lowest bits of a value."""
    word, shift = np.uint64(at >> 6), np.uint64(at & 63)
    kept = np.uint64(value) & _MASKS[np.uint64(width)]
    out.words[word] |= kept << shift
    out.words[word + _ONE] |= kept >> _ONE >> (shift ^ _LAST_BIT)
    return at + width


@helper
def get(source: Buffer, at: int, width: int) -> tuple[int, int]:
    word, shift = np.uint64(at >> 6), np.uint64(at & 63)
    both = source.words[word] >> shift | source.words[word + _ONE] << _ONE << (shift ^ _LAST_BIT)
    return int(np.int64(both & _MASKS[np.uint64(width)])), at + width


@helper
def put_whole(out: Buffer, at: int, value: int, prefix: int) -> int:
    """One bit for zero. Otherwise the place of its highest bit, in `prefix` bits, and the rest."""
    if value == 0:
        return at + 1
    high = value >> 32 & 0xFFFFFFFF
    exponent = int(np.float64(high if high else value).view(np.int64) >> 52) - 1023
    top = exponent + (32 if high else 0)
    return put(out, put(out, at, top << 1 | 1, prefix + 1), value, top)


@helper
def get_whole(source: Buffer, at: int, prefix: int) -> tuple[int, int]:
    start, after = get(source, at, prefix + 1)
    if not start & 1:
        return 0, at + 1
    rest, at = get(source, after, start >> 1)
    return 1 << (start >> 1) | rest, at


@helper
def zigzag(value: int) -> int:
    """0, -1, 1, -2 and so on become 0, 1, 2, 3."""
    return value << 1 ^ value >> 63


@helper
def unzigzag(value: int) -> int:
    return value >> 1 ^ -(value & 1)


@helper
def end_of_text(texts: Bytes, start: int) -> int:
    while start < len(texts) and texts[start] != END:
        start += 1
    return start


@helper
def put_text(out: Buffer, at: int, texts: Bytes, start: int, end: int) -> int:
    """Its length, the narrowest alphabet that has all its characters, and those."""
    at = put_whole(out, at, end - start, 4)
    if end == start:
        return at
    lacked_by, alphabet = 0, 0
    for i in range(start, end):
        lacked_by |= _LACKED_BY[texts[i]]
    while lacked_by >> alphabet & 1:
        alphabet += 1
    at = put(out, at, alphabet, 3)
    for i in range(start, end):
        at = put(out, at, _CODES[alphabet, texts[i]], _WIDTHS[alphabet])
    return at


@helper
def get_text(source: Buffer, at: int, texts: Bytes, start: int) -> tuple[int, int]:
    """Write it into `texts`, with its end mark. The value is the place after that."""
    length, at = get_whole(source, at, 4)
    alphabet, at = get(source, at, 3 if length else 0)
    for i in range(start, start + length):
        code, at = get(source, at, _WIDTHS[alphabet])
        texts[i] = _CHARACTERS[alphabet, code]
    texts[start + length] = END
    return start + length + 1, at


@helper
def copy(target: Bytes, at: int, source: Bytes, start: int, end: int) -> int:
    """Here `at` counts bytes."""
    for i in range(end - start):
        target[np.uint64(at + i)] = source[np.uint64(start + i)]  # Unsigned, it is vectorised.
    return at + end - start
