"""Brings stored data up to this release's format, before anything else writes to it."""

from contextlib import suppress

from trueward.streams.errors import Fenced, OperatorError
from trueward.streams.redis.store import FIRST_GROUP, SECOND_GROUP, RedisStore
from trueward.streams.redis.tables import FORMAT
from trueward.streams.runtime.progress import runtime

SETTINGS_KEY = "pipelines"
"""In the metadata, the settings that each group last ran with."""


def migrate(store: RedisStore) -> None:
    """In format 1 all pipelines shared settings, offsets and outboxes. Each group gets a copy.

    Pipelines read their own tables in either format. This may be cut off and run again, or be run
    by several processes at once.
    """
    first, second = store.in_group(FIRST_GROUP), store.in_group(SECOND_GROUP)
    if first.is_served() and _is_old(store):
        raise OperatorError(
            "An earlier release is running on this data. Stop every process of it, and start again."
        )
    shards = range(store.shard_count)
    while _is_old(store):
        store.require_whole()
        with suppress(Fenced):
            fences = second.claim(shards, "migration", again=False)
            if not any(store.get_all(runtime(second, shard)) for shard in shards):
                copies = {runtime(second, s): store.get_all(runtime(first, s)) for s in shards}
                second.commit(fences, copies, past_limit=True)
            if settings := store.metadata().get(SETTINGS_KEY):
                store.settle(second.named(SETTINGS_KEY), settings)
            store.record("format", str(FORMAT))


def _is_old(store: RedisStore) -> bool:
    return int(store.metadata()["format"]) < FORMAT
