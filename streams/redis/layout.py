"""A deployment's shards and hash tags. In a Cluster, keys with one tag are on one primary."""

import json
import math
from collections.abc import Mapping
from itertools import count, cycle, islice
from typing import NamedTuple

from redis.crc import key_slot

from trueward.streams.redis.servers import Servers

NEXT_LAYOUT, FORMER_LAYOUT = "next-layout", "former-layout"
"""Metadata keys: the layout that resharding moves data to, and the one left to delete."""

_USUAL_SHARDS = 8


class Layout(NamedTuple):
    """A number of shards, and the tags that they take in turn.

    The first is the deployment's name.
    """

    shards: int
    tags: list[str]
    generation: int = 0
    """Rises with each resharding, so that the new keys have names of their own."""

    @classmethod
    def choose(cls, servers: Servers, name: str, shards: int | None, tags: int | None) -> "Layout":
        """A new layout. By default each primary has a tag, and each tag as many shards."""
        chosen = _choose_tags(servers, name, tags)[:shards]
        return cls(shards or len(chosen) * math.ceil(_USUAL_SHARDS / len(chosen)), chosen)

    @classmethod
    def of(cls, metadata: Mapping[str, str], name: str) -> "Layout":
        tags = json.loads(metadata.get("hash-tags", "[]")) or [name]
        return cls(int(metadata["shards"]), tags, int(metadata.get("generation", 0)))

    def as_metadata(self) -> dict[str, str]:
        shards, tags, generation = map(json.dumps, self)
        return {"hash-tags": tags, "generation": generation, "shards": shards}


def _choose_tags(servers: Servers, name: str, wanted: int | None) -> list[str]:
    """Hash tags that fall to the Cluster's primaries in turn."""
    ranges = servers.slot_ranges()

    def primary_of(tag: str) -> object:
        slot = key_slot(tag.encode())
        return next((primary for first, last, primary in ranges if first <= slot <= last), None)

    primaries = dict.fromkeys([primary_of(name), *(primary for _, _, primary in ranges)])
    candidates = (f"{name}.{number}" for number in count(1))
    others = islice(cycle(primaries), 1, wanted or len(primaries))
    return [name, *(next(t for t in candidates if primary_of(t) == primary) for primary in others)]
