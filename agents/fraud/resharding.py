"""Where the fraud pipeline's tables go when the number of shards changes."""

from array import array

import numpy as np

from trueward.agents.fraud.features import gaps, journal
from trueward.agents.fraud.maturity import cohorts, upgrade
from trueward.agents.fraud.maturity.queue import EventTimeQueue, waiting_in
from trueward.agents.fraud.review.cases import CASES
from trueward.agents.fraud.store import activity
from trueward.agents.fraud.store.records import DECISIONS, REVIEW
from trueward.agents.fraud.store.review_queue import REVIEWS, RUN, ReviewQueue, ShardQueue
from trueward.agents.fraud.store.transaction_store import PackedStore
from trueward.streams.errors import OperatorError
from trueward.streams.runtime.queue_pages import Page
from trueward.streams.runtime.resharding import (
    BY_KEY,
    IN_PLACE,
    Resharding,
    Rules,
    dropped,
    merged,
    timer_queue,
)
from trueward.streams.runtime.shards import spread
from trueward.streams.runtime.state import Store, Table


def require_ready(store: Store, shard_count: int) -> None:
    """Work that is part of the way through a shard cannot go on in another."""
    if gaps.progress(store, shard_count) or upgrade.is_under_way(store, shard_count):
        raise OperatorError(
            "The service is part of the way through its stored transactions, for a backfill or an "
            "upgrade. Let it run until that is done."
        )


def _in_every_shard(job: Resharding, name: str) -> None:
    notes = {k: v for table in job.tables(name)[::-1] for k, v in job.old.get_all(table).items()}
    for shard in job.shards.owned:
        job.state.put(Table(name, shard), notes.items())


def _backfill(job: Resharding, _: str) -> None:
    gaps.carry_over(job.old, job.state)


def _activity(job: Resharding, name: str) -> None:
    for table in job.tables(name):
        activity.Activity(job.new, job.shards).absorb(job.old.get_all(table), job.state)


def _immature(job: Resharding, _: str) -> None:
    queue = EventTimeQueue(job.new, job.shards)
    for start, page in waiting_in(job.old, job.old.shard_count):
        for shard, keys, pick in spread(page.keys, job.shards.count):
            share = Page(list(keys), array("d", pick(page.added)), array("d", pick(page.times)))
            queue.push((start, shard), share, job.state)
        job.commit_if_due()


def _tickets(job: Resharding, name: str) -> None:
    """New tickets are above all the old, which records that have left the queue still hold."""
    name, state = name.removesuffix("-index"), job.state
    old = [ShardQueue(name, shard, job.old) for shard in range(job.old.shard_count)]
    queue, records = ReviewQueue(name, job.new, job.shards), PackedStore(job.new, job.shards)
    end = max(each.end for each in old)
    for of_shard in queue.by_shard.values():
        of_shard.start_at(end, state)
    waiting = {i: added for each in old for added, _, i in each.read(job.old, 0, len(each))}
    judged = _judged(job, records) if name == REVIEWS else {}
    in_order = sorted((added, id_) for id_, added in (judged | waiting).items())
    for first in range(0, len(in_order), RUN):
        tickets = {}
        for added, id_ in in_order[first : first + RUN]:
            state.now = added
            [tickets[id_]] = queue.add([id_], state)
        left = [id_ for id_ in tickets if id_ not in waiting]
        queue.remove(left, [tickets[id_] for id_ in left], state)
        if (found := records.find(list(tickets), state)).ids:
            found.headers["ticket"] = [tickets[id_] for id_ in found.ids]
            records.save(found, state)
        job.commit()


def _judged(job: Resharding, records: PackedStore) -> dict[bytes, float]:
    """Reviews that an undo could put back in the queue, each with its time."""
    judged = {}
    for shard in job.shards.owned:
        for cases in job.scan(Table(CASES.name, shard), job.new):
            found = records.find(list(cases), job.state)
            for id_, header in zip(found.ids, found.headers, strict=True):
                if header["decision"] == DECISIONS.index(REVIEW):
                    judged[id_] = float(header["scored_at"])
    return judged


def _added(one: bytes, other: bytes) -> bytes:
    return bytes((np.frombuffer(one) + np.frombuffer(other)).tobytes())


RULES: Rules = {
    # Records come first, since the queues' rules change them where they now are.
    **dict.fromkeys(("transactions", "layouts", "open-layouts"), BY_KEY),
    **dict.fromkeys(("review-cases", "review-claims", "entities*", "entity-snapshots"), BY_KEY),
    **dict.fromkeys(("model*", "shadow*", "version*", "policy*", "lists"), IN_PLACE),
    **dict.fromkeys(("override-names", "retries"), IN_PLACE),
    **dict.fromkeys(("retained*", "maturing", "early-labels", "held-verdicts"), timer_queue),
    **dict.fromkeys(("reviews-index", "let-through-index"), _tickets),
    "entity-journal*": journal.reshard,
    "immature": _immature,
    "backfill": _backfill,
    "activity": _activity,
    "cohorts": merged(cohorts.added_as_stored),
    "rule-activity": merged(_added),
    **dict.fromkeys(("fields", "entity-notes*", "entity-orders", "drift-medians"), merged()),
    **dict.fromkeys(("transaction-notes", "maturity-notes"), _in_every_shard),
    # The rules above build the first three anew, and their owners build the rest.
    **dict.fromkeys(("reviews", "let-through", "immature-index"), dropped),
    **dict.fromkeys(("review-ranks", "search-*"), dropped),
}
