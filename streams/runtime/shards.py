"""Which shard, or which partition, each key falls to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple
from zlib import crc32


def shard_of(key: bytes, count: int) -> int:
    return crc32(key) % count


@dataclass(frozen=True)
class Shards:
    """How many shards there are, and which of them this process owns."""

    count: int
    owned: frozenset[int]

    @property
    def owns_all(self) -> bool:
        return len(self.owned) == self.count

    def of(self, key: bytes) -> int:
        return shard_of(key, self.count)

    def foreign(self, keys: Iterable[bytes]) -> dict[int, int]:
        """The position and shard of each key that another process owns."""
        if self.owns_all:
            return {}
        return {i: shard for i, shard in enumerate(map(self.of, keys)) if shard not in self.owned}


class Share(NamedTuple):
    """The keys that fall to one shard or partition."""

    number: int
    keys: Sequence[bytes]
    pick: Callable[[Sequence[Any]], Sequence[Any]]
    """A function that picks these keys' values from a sequence that has one for every key."""


def spread(keys: Iterable[bytes], count: int) -> list[Share]:
    """Deal keys out, as librdkafka's default partitioner does. No share is empty."""
    return _spread(tuple(keys), count)


def whole(number: int, keys: Sequence[bytes]) -> Share:
    return Share(number, keys, itemgetter(slice(None)))


def shares_of(keys: Sequence[bytes], numbers: Iterable[int], count: int) -> list[Share]:
    groups: list[list[int]] = [[] for _ in range(count)]
    for position, number in enumerate(numbers):
        groups[number % count].append(position)
    pickers = {number: _picker(group) for number, group in enumerate(groups) if group}
    return [Share(number, pick(keys), pick) for number, pick in pickers.items()]


@lru_cache(maxsize=4)  # A batch's ids are read, queued, written and published.
def _spread(keys: tuple[bytes, ...], count: int) -> list[Share]:
    if count == 1:
        return [whole(0, keys)] if keys else []
    return shares_of(keys, map(crc32, keys), count)


def _picker(positions: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    first, end = positions[0], positions[-1] + 1
    return (
        itemgetter(slice(first, end)) if end - first == len(positions) else itemgetter(*positions)
    )
