"""Chooses a deployment's hash tags. In a Cluster, keys with one tag are always on one primary."""

from itertools import count, cycle, islice

from redis.crc import key_slot

from trueward.streams.redis.servers import Servers


def choose_tags(servers: Servers, name: str, wanted: int | None) -> list[str]:
    """They fall to the primaries in turn, by default one to each. The first is the name."""
    ranges = servers.slot_ranges()

    def primary_of(tag: str) -> object:
        slot = key_slot(tag.encode())
        return next((primary for first, last, primary in ranges if first <= slot <= last), None)

    primaries = dict.fromkeys([primary_of(name), *(primary for _, _, primary in ranges)])
    candidates = (f"{name}.{number}" for number in count(1))
    others = islice(cycle(primaries), 1, wanted or len(primaries))
    return [name, *(next(t for t in candidates if primary_of(t) == primary) for primary in others)]
