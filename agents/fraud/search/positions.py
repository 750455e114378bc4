"""Maps positions in a shard's queue for `retention` to the ids that stand there."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from trueward.agents.fraud.search.segments import PLACES
from trueward.agents.fraud.store.transaction_store import RETAINED
from trueward.streams.runtime import timers
from trueward.streams.runtime.queue_pages import FULL
from trueward.streams.runtime.state import State, Store, Table

_FIRST_READ, _LARGEST_READ = 4, 256


class Run(NamedTuple):
    """Ids at neighbouring positions on one page of the queue."""

    first: int
    ids: list[bytes]
    end: int


def held(source: State | Store, shard: int) -> range:
    return on_pages(timers.pages(source, RETAINED, shard))


def on_pages(pages: range) -> range:
    return range(pages.start * PLACES, pages.stop * PLACES)


def end_of(page: int, size: int) -> int:
    """The position after a page's last id. After a full page, that is on the next one."""
    return page * PLACES + (PLACES if size >= FULL else size)


def runs(source: State | Store, shard: int, span: range, *, backwards: bool) -> Iterator[Run]:
    """The ids in a span of positions. Pages are read only a little ahead of the caller."""
    numbers = range(span.start // PLACES, -(-span.stop // PLACES))[:: -1 if backwards else 1]
    count = _FIRST_READ
    while numbers:
        pages = timers.read_numbered(source, RETAINED, shard, numbers[:count])
        for number, (_, ids) in pages.items():
            start = number * PLACES
            first = max(span.start, start)
            if inside := ids[first - start : span.stop - start]:
                yield Run(first, inside, min(end_of(number, len(ids)), span.stop))
        numbers, count = numbers[count:], min(2 * count, _LARGEST_READ)


def ids_at(store: Store, shard: int, positions: Collection[int]) -> dict[int, tuple[bytes, float]]:
    """By position, the id there and when it was queued. Expired ones are left out."""
    numbers = list({p // PLACES for p in positions})
    pages = timers.pages_by_number(store, Table(RETAINED, shard), numbers)
    found = ((p, pages.get(p // PLACES), p % PLACES) for p in positions)
    return {p: (page.keys[i], page.added[i]) for p, page, i in found if page and page.keys[i]}
