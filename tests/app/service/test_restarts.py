"""Starting a deployment again with other settings."""

import time

import pytest

from tests.crowd import Crowd, votes
from tests.pipeline import Pipeline, traffic
from tests.services import Service, trueward, wait_for
from trueward.agents.deletion import would_delete
from trueward.agents.settings import Pipelines
from trueward.streams.durations import DAY
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.state import Table


def test_a_retry_keeps_its_decision_through_two_changes_of_roles(tmp_path, compiled):
    sent, decisions = [], []
    for run, roles in enumerate([[], ["--entity", "card"], ["--ignore", "card"]]):
        with Service(tmp_path, *roles) as service:
            transactions, _ = traffic(5, prefix=f"{run}-")
            decisions += service.ready().post("transactions", transactions)[1]
            sent += transactions
            assert service.post("transactions", sent) == (200, decisions)
            assert service.post("transactions", sent[0] | {"amount": 1})[0] == 409


def test_a_shorter_retention_says_what_would_go_and_waits_to_be_accepted(tmp_path, compiled):
    with Service(tmp_path) as service:
        service.ready().post("transactions", traffic(30)[0])
    time.sleep(1)
    for _ in range(2):
        refused = trueward("run", "--port", 0, cwd=tmp_path, fraud__retention="1s")
        assert refused.returncode == 1
        assert "about 30 transactions" in " ".join(refused.stderr.split())
    with Service(tmp_path, fraud__retention="30d") as service:  # Shorter, but nothing is as old.
        assert service.ready().request("/v1/transactions/t0")[0] == 200
    with Service(tmp_path, "--accept-deletion", fraud__retention="1s") as service:
        wait_for(lambda: service.ready().request("/v1/transactions/t0")[0] == 404)


@pytest.mark.parametrize(("retention", "count"), [("200d", 0), ("120d", 0), ("45d", 3), ("5d", 7)])
def test_only_what_the_change_itself_would_delete_is_counted(retention, count):
    pipeline = Pipeline()
    for size, days in [(2, 80), (3, 40), (4, 10), (5, 0)]:
        pipeline.send("transactions", *traffic(size, prefix=f"{size}-")[0])
        pipeline.now += days * DAY
    after = Pipelines(fraud={"retention": retention})
    said = would_delete(Pipelines(), after, pipeline.store, 1, pipeline.now)
    assert f"about {count} transactions" in said[0] if count else not said


def test_shorter_limits_of_the_crowd_and_the_experts_are_counted_too():
    crowd = Crowd()
    crowd.send("reports", *votes([0.8] * 5, tasks=20)[0])
    crowd.send("reports", {"project": "f", "task": "q", "worker": "w", "probability": 0.4})
    crowd.wait(10 * DAY)
    after = Pipelines(crowd={"retire_after": "7d"}, experts={"outcome_wait": "7d"})
    of_crowd, of_experts = would_delete(Pipelines(), after, crowd.store, 1, crowd.now)
    assert "21 crowd tasks" in of_crowd and "1 open forecast tasks" in of_experts


def test_an_infinite_cost_survives_a_restart_in_the_settings_and_in_a_shadow(tmp_path, compiled):
    (tmp_path / "trueward.toml").write_text("[fraud]\ncosts = {amount = inf}")
    with Service(tmp_path) as service:
        service.ready()
        assert trueward("shadow", "learner=plain", cwd=tmp_path).returncode == 0
    with Service(tmp_path) as service:
        status, policy = service.ready().request("/v1/fraud/policy")
        assert (status, policy["shadow"]["costs"]) == (200, {"amount": None})


def test_a_service_that_cannot_load_its_data_can_still_be_stopped(tmp_path, redis_server):
    store = RedisStore(redis_server.url, "trueward", 8)
    fences = store.claim(range(8), "damage", again=False)
    store.commit(fences, {Table("projects", 0): {b"damaged": b"not a header"}})
    with Service(tmp_path, redis=redis_server.url) as service:
        wait_for(lambda: "will retry" in service.log)
        assert service.stop() == 0
