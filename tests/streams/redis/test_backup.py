import gzip
import stat

import numpy as np
import pytest

from tests.crowd import votes
from tests.pipeline import traffic
from tests.services import Service, trueward
from trueward.agents.privacy.aggregator import series_table
from trueward.streams.errors import OperatorError
from trueward.streams.redis import backup
from trueward.streams.redis import store as redis_store
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime import resharding, scanning
from trueward.streams.runtime.state import Table


class Churn:
    """Commits random changes, and remembers what the data was after each."""

    def __init__(self, url, seed=0, tags=1):
        self.store, self.random = RedisStore(url, "live", 2, tags), np.random.default_rng(seed)
        self.fences = self.store.claim([0, 1], "writer", again=False)
        self.moments = []
        self.commit(2000)

    def commit(self, size=50):
        writes = {}
        for name in ("a", "b:c", f"new-{len(self.moments) // 5}"):
            keys = [b"%d" % key for key in self.random.integers(1500, size=size)]
            values = [
                self.random.bytes(n) if n < 90 else None
                for n in self.random.integers(120, size=size)
            ]
            writes[Table(name)] = dict(zip(keys, values, strict=True))
        self.fences = self.store.commit(self.fences, writes)
        self.moments.append(contents(self.store))


def contents(store):
    return {table: store.get_all(table) for table in store.tables()}


def restored(url, file):
    store = RedisStore(url, "copy", 8, 3)
    backup.restore(store, file, backup.verify(file))
    assert store.shard_count == 2
    return contents(store)


@pytest.mark.parametrize("seed", range(3))
def test_a_backup_is_of_one_moment_though_commits_go_on(store_server, tmp_path, monkeypatch, seed):
    churn, file = Churn(store_server.url, seed, tags=1 + seed % 2), tmp_path / "backup"
    reader = RedisStore(store_server.url, "live", None)
    monkeypatch.setattr(scanning, "_MOST_ENTRIES", 200)
    monkeypatch.setattr(reader, "scan", lambda *at: churn.commit() or churn.store.scan(*at))
    backup.back_up(reader, file)
    assert len(churn.moments) > 10
    assert restored(store_server.url, file) == churn.moments[-1]
    assert not reader.client.exists(reader.journal)


def test_a_commit_under_way_as_the_backup_begins_is_not_missed(store_server, monkeypatch, tmp_path):
    churn, check, file = Churn(store_server.url), redis_store._check, tmp_path / "backup"
    frames = backup._frames(RedisStore(store_server.url, "live", None))
    early = []
    monkeypatch.setattr(redis_store, "_check", lambda *_: early.append(next(frames)))
    churn.commit(500)
    monkeypatch.setattr(redis_store, "_check", check)
    with pytest.raises(OperatorError, match="Another backup"):
        backup.back_up(churn.store, file)
    monkeypatch.setattr(backup, "_frames", lambda _: [*early, *frames])
    backup.back_up(churn.store, file)
    assert restored(store_server.url, file) == churn.moments[-1]


def test_a_restore_brings_the_ledger_and_never_sets_it_back(store_server, tmp_path):
    store, file = Churn(store_server.url).store, tmp_path / "backup"
    store.client.set(store.ledger_key("budget"), "spent 1")
    store.client.rpush(store.ledger_key("entries"), "first")
    store.client.rpush(store.ledger_key("decisions", "releases"), "one")
    store.client.set(store.ledger_key("lock", "releases"), "passing", ex=60)
    backup.back_up(store, file)
    restored(store_server.url, file)
    copy = RedisStore(store_server.url, "copy", None)
    assert backup._read_ledgers(copy)["ledger"] == {"budget": b"spent 1", "entries": [b"first"]}
    assert backup._read_ledgers(copy)["releases"] == {"decisions": [b"one"]}
    copy.client.set(copy.ledger_key("budget"), "spent 2")
    copy.client.rpush(copy.ledger_key("entries"), "second")
    restored(store_server.url, file)
    assert backup._read_ledgers(copy)["ledger"] == {
        "budget": b"spent 2",
        "entries": [b"first", b"second"],
    }


def test_a_private_series_ends_at_a_restore(redis_server, tmp_path):
    churn, file = Churn(redis_server.url), tmp_path / "backup"
    churn.store.commit(churn.fences, {series_table(0): {b"name": b"under way"}})
    backup.back_up(churn.store, file)
    result = trueward("restore", file, "--replace", name="live", redis=redis_server.url)
    assert result.returncode == 0
    assert contents(churn.store) == churn.moments[-1]


def test_a_damaged_file_is_refused_and_a_broken_restore_is_never_served(redis_server, tmp_path):
    churn, file, bad = Churn(redis_server.url), tmp_path / "backup", tmp_path / "bad"
    backup.back_up(churn.store, file)
    whole = file.read_bytes()
    for content, message in [
        (b"id,label\n", "not a backup"),
        (gzip.compress(b"id,label\n"), "not a Trueward backup"),
        (gzip.compress(b"trueward backup 2\n"), "Upgrade"),
        (gzip.compress(b"trueward backup 1\n"), "ends early"),
        (whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:], "damaged"),
        (whole[:-100], "damaged"),
    ]:
        bad.write_bytes(content)
        with pytest.raises(OperatorError, match=message):
            backup.verify(bad)
    with pytest.raises(OperatorError, match="damaged"):
        backup.restore(churn.store, bad, backup.verify(file))
    result = trueward("run", "--port", 0, cwd=tmp_path, name="live", redis=redis_server.url)
    assert "restore has not finished" in result.stderr


def test_a_running_service_is_backed_up_and_comes_back_elsewhere(tmp_path, redis_server):
    def command(*arguments, **variables):
        result = trueward(*arguments, cwd=tmp_path, **variables)
        return result.returncode, result.stdout + result.stderr

    transactions, labels = traffic(100)
    with Service(tmp_path) as service:
        decisions = service.ready().post("transactions", transactions)
        service.post("labels", labels)
        service.post("reports", votes([0.8] * 5, tasks=20)[0])
        assert command("backup", "copy")[0] == 0
        assert "is running" in command("restore", "copy", "--replace")[1]
        service.post("transactions", {"id": "later"})
    assert stat.S_IMODE((tmp_path / "copy").stat().st_mode) == 0o600
    assert "--replace" in command("backup", "copy")[1]
    assert "--replace" in command("restore", "copy")[1]
    assert command("restore", "copy", "--replace")[0] == 0
    assert command("backup", "copy", "--replace")[0] == 0
    assert command("restore", "copy", redis=redis_server.url)[0] == 0
    key = (tmp_path / "trueward-data" / "entity.key").read_text()
    with Service(tmp_path, redis=redis_server.url, entity_key=key) as service:
        assert service.ready().post("transactions", transactions) == decisions
        assert service.metric("transactions_total", outcome="scored") == 0
        assert service.request("/v1/projects/default")[1]["reports"] == 100
        assert service.post("transactions", {"id": "later", "amount": 1})[0] == 200


def test_a_backup_that_resharding_overtakes_leaves_no_file(redis_server, monkeypatch, tmp_path):
    store, scan = Churn(redis_server.url).store, RedisStore.scan
    layout = store.layout._replace(generation=1)

    def overtaken(*arguments):
        monkeypatch.undo()
        resharding.begin(other := RedisStore(store.url, store.name), layout, rules, lambda: None)
        resharding.reshard(other, layout, rules)
        return scan(*arguments)

    rules = {"*": resharding.IN_PLACE}
    monkeypatch.setattr(RedisStore, "scan", overtaken)
    with pytest.raises(OperatorError, match="shards have changed"):
        backup.back_up(store, file := tmp_path / "backup")
    assert not file.exists()
