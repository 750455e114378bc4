"""A crowd's large snapshot, which is stored in parts before its commit."""

import json
from contextlib import closing

import pytest
import redis

from trueward.agents.crowd import project_store
from trueward.agents.crowd.admin import EraseWorker, GetProject
from trueward.agents.groups import CROWD
from trueward.agents.settings import Pipelines
from trueward.agents.topology import make_router
from trueward.streams.events import Event
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime import write_ahead
from trueward.streams.runtime.owner import Assignment, Owner
from trueward.streams.runtime.state import Table

STEP = 1000
REPORTS = [{"task": n // 3, "worker": f"w{n % 7}", "label": n % 5 // 3} for n in range(600)]


def claim(store):
    def make(store, shards):
        return make_router(Pipelines(), b"", store, shards, groups=[CROWD])

    return Owner(store, make, Assignment(frozenset({0})), "test")


def run(owner, *events):
    answers = owner.process(events, {}, state := owner.begin())
    owner.backlog.mark_delivered(len(owner.backlog.waiting))
    owner.commit(state)
    return json.loads(answers[0])


def test_a_crash_between_any_two_steps_leaves_the_last_snapshot_and_no_stray_part(
    redis_server, monkeypatch
):
    for module in (write_ahead, project_store):
        monkeypatch.setattr(module, "STEP_BYTES", STEP)
    with closing(RedisStore(redis_server.url, "test", shards=1).in_group(CROWD)) as store:
        owner, commit, sizes = claim(store), store.commit, []
        run(owner, *(Event("reports", json.dumps(report).encode(), 1e9) for report in REPORTS))
        run(owner, EraseWorker(worker="w0").event(1e9))
        before = store.get_all(Table("crowd", 0))
        assert len(before) > 3

        def commit_some(fences, writes, **options):
            if len(sizes) == allowed:
                raise redis.ConnectionError
            sizes.append(sum(len(v or b"") for v in writes.get(Table("crowd", 0), {}).values()))
            return commit(fences, writes, **options)

        for allowed in range(100):  # noqa: B007
            sizes.clear()
            with monkeypatch.context() as patch:
                patch.setattr(store, "commit", commit_some)
                try:
                    run(owner, EraseWorker(worker="w1").event(1e9))
                    break
                except redis.ConnectionError:
                    pass
            owner = claim(store)
            assert store.get_all(Table("crowd", 0)) == before
        else:
            pytest.fail("it never committed")
        assert len(sizes) > 4 and max(sizes) <= STEP
        assert store.get_all(Table("crowd", 0)).keys().isdisjoint(before)
        assert run(claim(store), GetProject(project="default").event(1e9))["workers"] == 5
