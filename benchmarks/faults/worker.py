"""The real worker, wrapped so that it can die or freeze at a chosen step, and keeps two tallies.

The pipelines ignore a repeated event, which would hide a record that was read twice. So each
record also sends a message to some shard, which counts it; and each commit notes its outputs.
"""

import atexit
import faulthandler
import os
import random
from collections import Counter
from functools import wraps

import xxhash

from trueward.agents.fraud.features import journal
from trueward.agents.resharding import RULES
from trueward.agents.router import Router
from trueward.service import child
from trueward.streams.events import Event
from trueward.streams.kafka.publisher import KafkaPublisher
from trueward.streams.kafka.reader import KafkaReader
from trueward.streams.redis import store, transactions
from trueward.streams.redis.wire import packed
from trueward.streams.runtime.outbox import DEAD_LETTERS, INTERNAL, Outbox
from trueward.streams.runtime.owner import Owner
from trueward.streams.runtime.resharding import BY_KEY, Resharding
from trueward.streams.runtime.state import Table

STEPS = (
    "assigned",
    "claimed",
    "processed",
    "watched",
    "half-sent",
    "committed",
    "half-published",
    "published",
    "committed to the group",
    "resharding",
)
TALLY = Table("harness-tally")
OUTPUTS = "harness-outputs"
POISON = b"poison"


def digest(*parts):
    return xxhash.xxh3_64_hexdigest(b"\0".join(parts)).encode()


def wrap(trap):
    """`trap` is shared with the harness: a step's number, and the signal to get there, or 0."""
    os.setpgid(0, 0)  # With its child, which runs the crowd.
    faulthandler.enable()
    atexit.register(faulthandler.dump_traceback_later, 15)  # If a thread keeps it alive.

    def is_set(step):
        return trap[1] and STEPS[trap[0]] == step

    def reach(step):
        if is_set(step):
            number, trap[1] = trap[1], 0
            os.killpg(0, number)

    _keep_tallies()
    child.main = child_main
    _set_traps(is_set, reach)


def child_main(*arguments, real=child.main):
    """The first child is forked with the tallies and traps. One that replaces it has neither."""
    if "harness-*" not in RULES:
        _keep_tallies()
    real(*arguments)


def _around(holder, name):
    def replace(wrapper):
        real = getattr(holder, name)
        setattr(holder, name, wraps(real)(lambda *a, **k: wrapper(real, *a, **k)))

    return replace


def _keep_tallies():
    RULES["harness-*"] = BY_KEY
    # The rig has few cards. With these limits, a worker that is left alone uses its journal.
    journal.FEWEST_ENTITIES, journal.MOST_CHANGES = 3, 500

    @_around(Owner, "process")
    def announce(process, owner, events, offsets, state):
        for event in events:
            if event.topic and event.kind != INTERNAL:
                key = digest(event.body)
                state.send(state.shards.of(key), Event(TALLY.name, key, event.received))
        return process(owner, events, offsets, state)

    @_around(Router, "process")
    def count(process, router, events, state):
        if counts := Counter(event.body for event in events if event.kind == TALLY.name):
            before = zip(counts, state.get(TALLY, list(counts)), strict=True)
            state.put(TALLY, [(key, b"%d" % (int(n or 0) + counts[key])) for key, n in before])
        answers = iter(process(router, [e for e in events if e.kind != TALLY.name], state))
        if any(POISON in event.body for event in events):
            raise ZeroDivisionError("after the pipelines have changed their memory")
        return [b"" if event.kind == TALLY.name else next(answers) for event in events]

    @_around(Owner, "commit")
    def note(commit, owner, state, **options):
        for topic, records in state.outbox.topics.items():
            if topic != DEAD_LETTERS:
                digests = [digest(topic.encode(), *record) for record in zip(*records, strict=True)]
                state.put(
                    Table(OUTPUTS, min(state.shards.owned)), dict.fromkeys(digests, b"").items()
                )
        return commit(owner, state, **options)


def _set_traps(is_set, reach):
    @_around(store.RedisStore, "claim")
    def claiming(claim, store, shards, *arguments, **options):
        reach("assigned")
        fences = claim(store, shards, *arguments, **options)
        reach("claimed")
        return fences

    @_around(Owner, "process")
    def processing(process, owner, events, *arguments):
        answers = process(owner, events, *arguments)
        if events:
            reach("processed")
        return answers

    @_around(transactions, "exchange")
    def committing(exchange, connection, commands):
        keys = (key for command in commands if command[0] == b"HSET" for key in command[2::2])
        if (b"MULTI",) not in commands[:2] or not any(key.startswith(b"outbox") for key in keys):
            return exchange(connection, commands)
        reach("watched")
        whole = b"".join(map(packed, commands))
        connection.send_packed_command([whole[: len(whole) // 2]])
        reach("half-sent")
        connection.send_packed_command([whole[len(whole) // 2 :]])
        replies = [connection.read_response() for _ in commands]
        reach("committed")
        return replies

    @_around(KafkaPublisher, "publish")
    async def publishing(publish, publisher, outbox):
        if is_set("half-published"):
            halves = {
                t: (k[: len(k) // 2], v[: len(k) // 2]) for t, (k, v) in outbox.topics.items()
            }
            await publish(publisher, Outbox(halves))
            reach("half-published")
        await publish(publisher, outbox)
        reach("published")

    @_around(KafkaReader, "commit_to_group")
    async def committing_to_group(commit, reader, consumer):
        await commit(reader, consumer)
        reach("committed to the group")

    @_around(Resharding, "commit")
    def resharding(commit, job):
        commit(job)
        if random.random() < 0.2 or len(job.new.tables()) > len(job.old.tables()):
            reach("resharding")
