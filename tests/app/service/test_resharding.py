"""`trueward reshard` changes where everything is stored, and nothing else."""

import re
from itertools import count
from pathlib import Path

import pytest
import redis

from tests.crowd import votes
from tests.pipeline import traffic
from tests.services import RedisServer, Service, trueward, wait_for
from trueward import settings
from trueward.agents.resharding import RULES
from trueward.service.resharding import reshard
from trueward.streams.errors import OperatorError
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime import resharding
from trueward.streams.runtime.owner import Assignment, Owner
from trueward.streams.runtime.state import Table

PROJECTS = "cats", "a:b", "ü" * 5, "7:x"
LOOK_UPS = [
    *(f"transactions/t{n}" for n in range(0, 600, 37)),
    *("fraud/policy", "fraud/model", "fraud/lists", "projects", "alarms", "series"),
    *(f"{path}project={p}" for p in ("cats", "a:b", "7:x") for path in ("tasks?", "workers?")),
    *(f"{path}?project=rain" for path in ("experts", "experts/history", "forecasts/399")),
]
REVIEW = {"name": "dear", "then": "review", "when": [{"field": "amount", "op": ">", "value": 40}]}


def fill(service):
    service.request("/v1/fraud/policy", {"rules": [REVIEW], "let_through": 0.2}, method="PATCH")
    service.request("/v1/fraud/lists/block", {"field": "card", "values": ["stolen"]})
    transactions, labels = traffic(600)
    for start in range(0, 600, 100):
        assert service.post("transactions", transactions[start : start + 100])[0] == 200
        service.post("labels", labels[start : start + 30])
    for part in "ab":  # So many cards go to the journal.
        service.post("transactions", [{"id": f"{part}{n}", "card": f"c{n}"} for n in range(150)])
    service.post("labels", {"id": "awaited", "label": 1})
    for project in PROJECTS:
        assert service.post("reports", votes([0.9] * 4, tasks=20, project=project)[0])[0] == 200
    for start in range(0, 400, 20):
        for task in ({"project": "rain", "task": n} for n in range(start, start + 20)):
            said = {"good": 0.9, "fading": 0.95 if start < 300 else 0.02}
            service.post("reports", [task | {"worker": w, "probability": said[w]} for w in said])
            service.post("outcomes", task | {"label": 1})
    service.request("/v1/budget", {"epsilon": 10}, method="PUT")
    series = {"of": "reports", "project": "cats", "every": "1w", "steps": 9, "max_rows": 1}
    series |= {"person": "worker"}
    assert service.request("/v1/series/s", series | {"epsilon": 1}, method="PUT")[0] == 200
    service.post("reports", {"project": "cats", "task": "new", "worker": "w0", "label": "1"})


def queue_of(service):
    return [row["id"] for row in service.request("/v1/fraud/reviews?limit=500")[1]["items"]]


def answers_of(service):
    answers = {path: service.request(f"/v1/{path}") for path in LOOK_UPS}
    assert {status for status, _ in answers.values()} == {200}
    totals = service.request("/v1/fraud/activity?span=month")[1]["totals"]
    rules = service.request("/v1/fraud/rules")[1]
    cards = [service.request(f"/v1/fraud/entities/card/c{n}")[1] for n in range(0, 150, 30)]
    answers["cards"] = [[f for f in card["features"] if "count" in f["name"]] for card in cards]
    assert {each[0]["now"] for each in answers["cards"]} == {2}
    return answers | {"queue": set(queue_of(service)), "totals": totals, "rules": rules}


@pytest.fixture(scope="module")
def stopped(tmp_path_factory, compiled):
    """A way to start the service, the place of its data, its answers, and a review it judged."""
    with RedisServer(folder := tmp_path_factory.mktemp("resharding")) as server:
        place = {"redis": server.url, "entity_key": "a secret for tests only"}

        def start():
            return Service(folder, "--entity", "card", fraud__maturity="30d", **place)

        with start() as service:
            fill(service.ready())
            judged = queue_of(service)[3]
            assert service.post(f"fraud/reviews/{judged}", {"verdict": "fraud"})[0] == 200
            refused = trueward("reshard", "--shards", 3, **place)
            assert "Stop every process" in refused.stderr
        with start() as service:
            answers = answers_of(service.ready())
        assert answers["alarms"][1] and len(answers["queue"]) > 50
        yield start, place, answers, judged


def test_every_answer_stays_through_attempts_that_die_at_each_step(stopped, monkeypatch):
    start, place, answers, judged = stopped
    chosen, commit = settings.load(**place), RedisStore.commit
    sleeper = RedisStore(place["redis"], "trueward")

    def attempt(commits):
        left = count(commits, -1)

        def dying(*arguments, **options):
            if not next(left):
                raise redis.ConnectionError
            return commit(*arguments, **options)

        monkeypatch.setattr(RedisStore, "commit", dying)
        try:
            return not reshard(chosen, RedisStore(place["redis"], "trueward"), 3, 2)
        except redis.ConnectionError:
            return False

    assert not attempt(3)
    assert "reshard` again" in trueward("model", **place).stderr
    assert next(filter(attempt, count(4, 3))) > 30
    monkeypatch.undo()
    with pytest.raises(OperatorError, match="shards have changed"):
        Owner(sleeper, None, Assignment(frozenset({0})), "sleeper")
    for options in (["--hash-tags", 3], ["--shards", 11]):
        done = trueward("reshard", *options, **place)
    assert done.stdout == "'trueward' now has shards = 11 and hash_tags = 3.\n"
    shards = {key.split(b":")[2] for key in sleeper.client.scan_iter("*:v1:[0-9]*")}
    assert shards == {b"%d.3" % shard for shard in range(11)}

    with start() as service:
        assert answers_of(service.ready()) == answers
        service.post("transactions", {"id": "awaited"})
        assert service.request("/v1/transactions/awaited")[1]["label"] == 1
        waiting = queue_of(service)
        service.post("labels", [{"id": id_, "label": 0} for id_ in waiting[::2]])
        assert service.post(f"fraud/undo/{judged}", {})[0] == 200
        assert set(queue_of(service)) == {judged, *waiting[1::2]}
        path = "/v1/fraud/transactions?decision=review&limit=500"
        wait_for(lambda: {row["id"] for row in service.request(path)[1]["items"]} >= {*waiting})


def test_an_unknown_table_stops_it_before_anything_moves(redis_server):
    store = RedisStore(redis_server.url, "trueward", 2)
    store.commit(store.claim([0], "a", again=False), {Table("novel", 0): {b"key": b"value"}})
    with pytest.raises(OperatorError, match="'novel'"):
        reshard(settings.load(redis=store.url), store, 3, None)
    store.require_whole()


def test_every_table_in_the_manual_has_a_rule():
    page = (Path(__file__).parents[3] / "docs/reference/storage.md").read_text()
    cells = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    names = {name for cell in cells for name in re.findall(r"`([a-zA-Z].*?)`", cell)}
    tables = names - {"fence", "redo", "applied"}
    assert len(tables) > 40 and resharding._plan(tables, RULES).keys() == tables
