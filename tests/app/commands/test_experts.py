import json
from functools import partial
from urllib.parse import quote

import pytest

from tests.services import Service, trueward
from trueward.agents.domain_events import ForecastsAccepted, ForecastsResolved
from trueward.agents.experts.processor import ExpertsProcessor
from trueward.agents.experts.settings import ExpertsSettings
from trueward.agents.reports.events import Outcome, Report
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.owner import Assignment, Owner

PROJECT, TURNCOAT = "a {b}/c", "\x1b[31m[bold]ann"


def fill(url):
    """Tasks on which one expert is right at first and then wrong."""
    store = RedisStore(url, "trueward", 8)
    owner = Owner(
        store, partial(ExpertsProcessor, ExpertsSettings()), Assignment(frozenset(range(8))), "test"
    )
    for n in range(150):
        state, task = owner.begin(), f"t/{n}"
        forecasts = {TURNCOAT: 0.95 if n < 100 else 0.05, "bob": 0.6}
        reports = [Report(task, name, 0.0, probability=p) for name, p in forecasts.items()]
        owner.processor.forecast(ForecastsAccepted(PROJECT, reports), state)
        owner.processor.resolve(ForecastsResolved(PROJECT, [Outcome(task, "1", 0.0)]), state)
        owner.commit(state)


def test_operators_read_weights_history_forecasts_and_alarms(redis_server, tmp_path):
    fill(redis_server.url)
    with Service(tmp_path, redis=redis_server.url, entity_key="only for this test") as service:
        service.ready()

        def get(path, query=""):
            return service.request(f"/v1/{path}?project={quote(PROJECT)}{query}")

        status, leaderboard = get("experts", "&limit=1")
        assert (status, leaderboard["expert_count"]) == (200, 2)
        assert [row["expert"] for row in leaderboard["experts"]] == ["bob"]
        assert leaderboard["regret"] < leaderboard["bound"]
        assert len(get("experts/history")[1]) == 150
        assert get("forecasts/t%2F0")[1]["probability"] == pytest.approx(0.8, abs=0.03)
        assert [alarm["stream"] for alarm in get("alarms")[1]] == [TURNCOAT]
        assert get("experts", "&limit=x")[0] == 400
        assert get("forecasts/unknown")[0] == service.request("/v1/experts")[0] == 404

    for command in (["alarms"], ["experts", "--project", PROJECT]):
        shown = trueward(*command, "--redis", redis_server.url).stdout
        assert r"\x1b[31m[bold]ann" in shown
    task = trueward("experts", "--project", PROJECT, "--task", "t/0", "--redis", redis_server.url)
    assert json.loads(task.stdout)["label"] == 1
