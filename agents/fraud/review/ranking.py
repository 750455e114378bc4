"""Filters and orders the review queue without reading its records.

For each run of tickets, the owner stores the few numbers that a filter or an order can ask for. A
reader takes from the records only what those lack: the latest tickets, and any that came back.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from trueward.agents.fraud.search.searching import Query
from trueward.agents.fraud.search.segments import rows_of
from trueward.agents.fraud.store import transaction_store
from trueward.agents.fraud.store.records import (
    DECISIONS,
    REVIEW,
    SHORT_NUMBERS,
    Records,
    rows_as_bytes,
)
from trueward.agents.fraud.store.review_queue import REVIEWS, RUN, ReviewQueue, ShardQueue
from trueward.streams.errors import Refusal
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

Order = Literal["oldest", "newest", "score", "loss"]

MOST_READ, MOST_RUNS = 20_000, 2048
"""The most records, and runs of tickets, that one request reads."""

_RANK = np.dtype([("added", "<f8"), ("score", "<f4"), ("amount", "<f4"), ("rule", "<u4")])
"""What is stored of each ticket to filter and sort by. `added` is 0 where nothing is known."""
_PROGRESS = b"ranked"
_FEWEST_NEW, _MOST_NOTED = 64, 2**16


class Ranker:
    """Stores the sort keys of new tickets, a step on each timer."""

    def __init__(self, amount: str, queue: ReviewQueue, store: Store, shards: Shards) -> None:
        self._amount, self._queues = amount, queue.by_shard
        stored = {shard: store.get(_table(shard), [_PROGRESS])[0] for shard in shards.owned}
        # By shard and run: how many of its tickets had been given out when it was ranked.
        self._progress: dict[int, dict[int, int]] = {
            shard: msgpack.decode(each) if each else {} for shard, each in stored.items()
        }
        self._noted: dict[tuple[int, int], bytes] = {}  # By shard and shortened ticket.

    def note(self, made: Records, state: State) -> None:
        """Keep the ranks of a large batch's reviews, which saves reading their records again."""
        if len(made.ids) >= _FEWEST_NEW and len(self._noted) < _MOST_NOTED:
            found = made.take(np.flatnonzero(made.headers["decision"] == DECISIONS.index(REVIEW)))
            places = zip(
                map(state.shards.of, found.ids), found.headers["ticket"].tolist(), strict=True
            )
            ranks = _ranks(found, state.now, self._amount)
            self._noted.update(zip(places, rows_as_bytes(ranks), strict=True))

    def step(self, state: State) -> bool:
        """Rank about one run of tickets, and drop runs that have emptied.

        True if more may be due.
        """
        budget = RUN
        for shard, progress in self._progress.items():
            queue, table = self._queues[shard], _table(shard)
            before = dict(progress)
            for emptied in progress.keys() - queue.runs.keys():
                del progress[emptied]
                state.delete(table, [b"%d" % emptied])
            while budget > 0 and (run := _next_due(queue, progress)) is not None:
                progress[run] = min(queue.end - run * RUN, RUN)
                budget -= self._rank(shard, run, progress[run], state) + _FEWEST_NEW
            if progress != before:
                state.put(table, [(_PROGRESS, msgpack.encode(progress) if progress else None)])
        if budget > 0:
            self._noted.clear()
        return budget <= 0

    def _rank(self, shard: int, run: int, size: int, state: State) -> int:
        """Store the ranks of a run's tickets. Returns how many records had to be read."""
        queue, [stored] = self._queues[shard], state.get(_table(shard), [b"%d" % run])
        earlier = np.frombuffer((stored or b"").ljust(size * _RANK.itemsize, b"\0"), _RANK)
        ranks, places = np.zeros(size, _RANK), queue.tickets_in(run) % RUN
        ranks[places] = earlier[places]
        new = places[ranks["added"][places] == 0]
        tickets, blank = ((new + run * RUN) % SHORT_NUMBERS).tolist(), bytes(_RANK.itemsize)
        noted = b"".join([self._noted.pop((shard, ticket), blank) for ticket in tickets])
        ranks[new] = np.frombuffer(noted, _RANK)
        if len(new := new[ranks["added"][new] == 0]):
            ranks[new] = _read_ranks(state, queue, new + run * RUN, self._amount)
        state.put(_table(shard), [(b"%d" % run, ranks.tobytes())])
        return len(new)


class Page(NamedTuple):
    entries: list[tuple[float, bytes]]
    """For each review, when it was added and its id."""
    next: str | None
    total: int
    unranked: int
    """How many reviews were left out, being too many to read."""


def page(
    store: Store,
    shard_count: int,
    amount: str,
    query: Query,
    claimed: tuple[Collection[bytes], bool],
    order: Order,
    after: str,
    limit: int,
) -> Page:
    """One page of the review queue, filtered and in order.

    `claimed` is some ids, and whether to take only those or all but those.
    """
    queues = [ShardQueue(REVIEWS, shard, store) for shard in range(shard_count)]
    marked = transaction_store.read(list(claimed[0]), store)
    shards, parts, unranked = Shards(shard_count, frozenset()), [], 0
    for shard, queue in enumerate(queues):
        tickets, ranks, left_out = _ranks_of(store, queue, shard, shard_count, amount)
        unranked += left_out
        is_known = ranks["added"] > 0
        theirs = [shards.of(id_) == shard for id_ in marked.ids]
        shorts = marked.headers["ticket"][np.array(theirs, np.bool_)].tolist()
        is_marked = np.isin(tickets, list(map(queue.in_full, shorts)))
        met = is_known & query.matches(ranks, len(ranks)) & (is_marked == claimed[1])
        # A place breaks ties, and is the ticket and the shard in one number.
        parts.append((_sort_keys(ranks[met], order), tickets[met] * shard_count + shard))
    keys, places = map(np.concatenate, zip(*parts, strict=True))
    total, sign = len(keys), -1 if order == "newest" else 1
    if after:
        key, place = _read_cursor(after)
        is_later = (keys > key) | ((keys == key) & (sign * places > sign * place))
        keys, places = keys[is_later], places[is_later]
    has_more = len(keys) > limit
    near = np.flatnonzero(keys <= (np.partition(keys, limit)[limit] if has_more else math.inf))
    chosen = near[np.lexsort((sign * places[near], keys[near]))[:limit]]
    wanted = [divmod(place, shard_count) for place in places[chosen].tolist()]
    found = [q.entries_of(store, [t for t, s in wanted if s == n]) for n, q in enumerate(queues)]
    last = f"{keys[chosen[-1]]}_{places[chosen[-1]]}".replace("+", "") if has_more else None
    return Page([found[s][t] for t, s in wanted if t in found[s]], last, total, unranked)


def _sort_keys(ranks: NDArray[Any], order: Order) -> NDArray[np.float64]:
    """Keys that sort the reviews, lowest first. By loss, those with no amount go last."""
    if order in ("oldest", "newest"):
        return ranks["added"].astype(np.float64) * (1 if order == "oldest" else -1)
    scores = ranks["score"].astype(np.float64)
    return -scores if order == "score" else np.nan_to_num(-scores * abs(ranks["amount"]), nan=1)


def _read_cursor(text: str) -> tuple[float, int]:
    with suppress(ValueError):
        key, place = text.split("_")
        if math.isfinite(float(key)) and 0 <= int(place) < 2**62:
            return float(key), int(place)
    raise Refusal("after", "must be the `next` of an earlier page with the same order")


def _ranks_of(
    store: Store, queue: ShardQueue, shard: int, shard_count: int, amount: str
) -> tuple[NDArray[np.int64], NDArray[Any], int]:
    """A shard's waiting tickets, their ranks, and how many were too many to read."""
    runs = list(queue.runs)[: MOST_RUNS // shard_count]
    stored = store.get(_table(shard), [b"%d" % run for run in runs]) if runs else []
    padded = b"".join((each or b"").ljust(RUN * _RANK.itemsize, b"\0") for each in stored)
    by_run = [queue.tickets_in(run) for run in runs] or [np.zeros(0, np.int64)]
    tickets = np.concatenate(by_run)
    places = np.concatenate([i * RUN + theirs % RUN for i, theirs in enumerate(by_run)])
    ranks = np.frombuffer(padded, f"V{_RANK.itemsize}")[places].view(_RANK)
    unknown, unread = np.split(np.flatnonzero(ranks["added"] == 0), [MOST_READ // shard_count])
    ranks[unknown] = _read_ranks(store, queue, tickets[unknown], amount)
    return tickets, ranks, len(queue) - len(tickets) + len(unread)


def _read_ranks(
    source: State | Store, queue: ShardQueue, tickets: NDArray[np.int64], amount: str
) -> NDArray[Any]:
    entries = queue.entries_of(source, tickets.tolist())
    places = {entries[t][1]: i for i, t in enumerate(tickets.tolist()) if t in entries}
    found = transaction_store.read(list(places), source)
    ranks, at = np.zeros(len(tickets), _RANK), [places[id_] for id_ in found.ids]
    ranks[at] = _ranks(found, [entries[ticket][0] for ticket in tickets[at].tolist()], amount)
    return ranks


def _ranks(records: Records, added: list[float] | float, amount: str) -> NDArray[Any]:
    ranks, rows = np.zeros(len(records.ids), _RANK), rows_of(records, amount)
    ranks["added"] = added
    for name in ("score", "amount", "rule"):
        ranks[name] = rows[name]
    return ranks


def _next_due(queue: ShardQueue, progress: dict[int, int]) -> int | None:
    for run in queue.runs:
        done, given = progress.get(run, 0), min(queue.end - run * RUN, RUN)
        if given - done >= _FEWEST_NEW or done < given == RUN:
            return run
    return None


def _table(shard: int) -> Table:
    return Table("review-ranks", shard)
