"""A commit that spans hash tags is whole, whenever its writer dies."""

from functools import partial

import pytest
import redis

from trueward.streams.errors import Fenced
from trueward.streams.redis import backup, transactions
from trueward.streams.redis.store import LostWrites, RedisStore
from trueward.streams.runtime.state import Table

SHARDS = range(6)
TABLE = Table("table")


@pytest.fixture
def connect(redis_server):
    return partial(RedisStore, redis_server.url, "test", len(SHARDS), 3)


def batch(value):
    return {TABLE: {b"%d" % key: value for key in range(60)}}


def values(store):
    return set(store.get(TABLE, list(batch(None)[TABLE])))


def commit_but_for_other_tags(store, fences, writes, monkeypatch):
    def die(*_, **__):
        raise redis.ConnectionError

    with monkeypatch.context() as patch, pytest.raises(redis.ConnectionError):
        patch.setattr(store, "_apply", die)
        store.commit(fences, writes)


def test_shards_take_the_tags_in_turn(connect):
    store = connect()
    store.commit(store.claim(SHARDS, "a", again=False), batch(b"x"))
    keys = [key.decode() for key in store.client.scan_iter("*:table")]
    assert sorted(keys) == sorted(f"{{{store.tags[s % 3]}}}:v1:{s}:table" for s in SHARDS)
    assert store.tables() == [Table("table", shard) for shard in SHARDS]
    assert values(store) == {b"x"}
    assert RedisStore(store.url, "usual", None, 3, create=True).shard_count == 9


def test_each_heir_finishes_its_own_shards_of_a_commit(connect, monkeypatch):
    store = connect()
    commit_but_for_other_tags(
        store, store.claim(SHARDS, "a", again=False), batch(b"x"), monkeypatch
    )
    assert values(store) == {b"x", None}
    connect().claim([0, 1, 2], "b", again=False)
    assert all(store.get_all(Table("table", shard)) for shard in (1, 2))
    connect().claim([3, 4, 5], "c", again=False)
    assert values(store) == {b"x"}


def test_a_writer_that_wakes_after_its_commit_overwrites_nothing(connect, monkeypatch):
    zombie, heir = connect(), connect()
    fences, apply = zombie.claim(SHARDS, "a", again=False), zombie._apply

    def sleep_first(*arguments, **options):
        heir.commit(heir.claim(SHARDS, "b", again=False), batch(b"new"))
        return apply(*arguments, **options)

    monkeypatch.setattr(zombie, "_apply", sleep_first)
    fences = zombie.commit(fences, batch(b"old"))
    with pytest.raises(Fenced):
        zombie.commit(fences, batch(b"old"))
    assert values(heir) == {b"new"}


@pytest.mark.parametrize("lost", [1, 2])
def test_a_primary_that_lost_one_commit_is_mended_and_more_is_reported(connect, lost):
    store = connect()
    fences = store.commit(store.claim(SHARDS, "a", again=False), batch(b"first"))
    dumps = {key: store.client.dump(key) for key in store.client.keys(f"{{{store.tags[1]}}}*")}
    for _ in range(lost):
        fences = store.commit(fences, batch(b"later"))
    for key, dump in dumps.items():
        store.client.restore(key, 0, dump, replace=True)
    if lost > 1:
        with pytest.raises(LostWrites, match="shard 1"):
            store.claim(SHARDS, "b", again=False)
        store.claim(SHARDS, "b", again=False, accept_loss=True)
    fences = store.claim(SHARDS, "b", again=False)
    assert values(store) == ({b"later"} if lost == 1 else {b"first", b"later"})
    store.commit(fences, batch(b"last"))
    assert values(store) == {b"last"}


def test_a_backup_has_a_commit_that_was_not_applied(connect, monkeypatch, tmp_path):
    store, file = connect().in_group("crowd"), tmp_path / "backup"
    commit_but_for_other_tags(
        store, store.claim(SHARDS, "a", again=False), batch(b"x"), monkeypatch
    )
    backup.back_up(connect(), file)
    backup.restore(copy := RedisStore(store.url, "copy", 1), file, backup.verify(file))
    assert values(copy) == {b"x"}


def test_groups_do_not_fence_each_other(connect):
    fraud, crowd = connect(), connect().in_group("crowd")
    fences = fraud.claim(SHARDS, "a", again=False)
    crowd.commit(crowd.claim(SHARDS, "b", again=False), {Table("other", 1): {b"k": b"v"}})
    fraud.commit(fences, batch(b"x"))
    assert values(crowd) == {b"x"}


def test_a_commit_after_a_commit_takes_one_round_trip(redis_server, monkeypatch):
    store, trips, exchange = RedisStore(redis_server.url, "test", 2), [], transactions.exchange
    fences = store.claim([0, 1], "a", again=False)
    monkeypatch.setattr(transactions, "exchange", lambda *sent: trips.append(1) or exchange(*sent))
    for _ in range(3):
        fences = store.commit(fences, batch(b"x"))
    assert len(trips) == 3
