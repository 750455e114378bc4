"""Fills every table of format 1, and notes what the release that wrote it answered.

It is run once, by the Python of a checkout of 339a725, in that checkout:

    PYTHONPATH=. .venv/bin/python path/to/tests/format_1/make.py
"""

import json
import tarfile
import tempfile
import time
import urllib.request
from pathlib import Path

from tests.crowd import votes
from tests.pipeline import traffic
from tests.secured import Certificates, SecuredBroker
from tests.services import RedisServer, Service, Topics, trueward, wait_for
from tests.workers import Deployment
from trueward import deployment, settings

HERE = Path(__file__).parent
SETTINGS = """
shards = 2
[fraud]
entities = ["card"]
"""
LOOK_UPS = """
transactions/t0 transactions/t299 transactions/late0 transactions/blocked transactions/held
fraud/policy fraud/lists fraud/reviews?limit=3 fraud/let-through?limit=3 fraud/versions fraud/model
fraud/activity?span=month projects projects/default tasks/t99 tasks/t0?project=small
payments?period=january experts?project=weather experts/history?project=weather
forecasts/open?project=weather alarms budget series choices
"""
RULE = {"name": "huge", "then": "review", "when": [{"field": "amount", "op": ">", "value": 9000}]}


def call(service, method, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    asked = urllib.request.Request(f"{service.url}/v1/{path}", data, method=method)
    with urllib.request.urlopen(asked) as response:
        return json.load(response)


def fill_fraud(service):
    call(service, "PATCH", "fraud/policy", {"rules": [RULE], "let_through": 0.3, "shadow": {}})
    transactions, labels = traffic(300)
    decisions = []
    for start in range(0, 300, 100):
        decisions += call(service, "POST", "transactions", transactions[start : start + 100])
        call(service, "POST", "labels", labels[start : start + 100])
        time.sleep(1)
    call(service, "POST", "transactions", traffic(100, seed=1, prefix="late")[0])
    call(service, "POST", "fraud/lists/block", {"field": "card", "values": ["stolen"]})
    call(service, "POST", "transactions", {"id": "blocked", "card": "stolen", "amount": 5})
    call(service, "POST", "transactions", {"id": "erased", "card": "gone"})
    call(service, "POST", "fraud/erase-entity", {"field": "card", "value": "gone"})
    call(service, "POST", "labels", {"id": "awaited", "label": 1})
    return list(zip(transactions, decisions, strict=True))[::30]


def fill_crowd(service):
    reports, truth = votes([0.9, 0.9, 0.8, 0.8, 0.7, 0.5], tasks=100)
    call(service, "POST", "reports", reports)
    call(service, "POST", "outcomes", [{"task": t, "label": truth[t]} for t in list(truth)[:30]])
    call(service, "POST", "payments", {"period": "january"})
    call(service, "POST", "reports", {"task": "new", "worker": "w0", "label": "1"})
    call(service, "POST", "assignments", {"worker": "w1"})
    call(service, "PATCH", "projects/small", {"max_reports": 100})
    call(service, "POST", "reports", votes([0.9] * 5, tasks=30, project="small")[0])


def fill_experts(service):
    for task in range(400):
        opinions = {"good": 0.9, "fading": 0.95 if task < 300 else 0.02}
        about = {"project": "weather", "task": task}
        forecasts = [about | {"worker": w, "probability": p} for w, p in opinions.items()]
        call(service, "POST", "reports", forecasts)
        call(service, "POST", "outcomes", about | {"label": 1})
    many = [about | {"task": "open", "worker": n, "probability": n / 99} for n in range(70)]
    call(service, "POST", "reports", many)


def fill_releases(service):
    call(service, "PUT", "budget", {"epsilon": 10})
    call(service, "POST", "releases/counts", {"rows": [{}, {}], "epsilon": 1})
    series = {"of": "transactions", "every": "1w", "steps": 500, "person": "card", "max_rows": 1}
    call(service, "PUT", "series/sales", series | {"epsilon": 2})
    call(service, "POST", "choices/threshold", {"stored": "transactions", "party": "country"})


def back_up_a_worker(folder):
    """Only a Kafka worker keeps offsets."""
    with (
        SecuredBroker(folder, Certificates(folder)) as broker,
        RedisServer(folder) as redis,
        Deployment(Topics(broker.address), redis, folder) as workers,
    ):
        workers.worker().ready()
        workers.produce("transactions", traffic(20)[0])
        workers.settle()
        place = {"name": workers.topics.cluster.name, "redis": redis.url}
        assert trueward("backup", HERE / "worker.backup", "--replace", **place).returncode == 0


def main(folder):
    file, data = folder / "trueward.toml", folder / "trueward-data"
    file.write_text(SETTINGS)
    with Service(folder) as service:
        retries = fill_fraud(service.ready())
        fill_crowd(service)
        fill_experts(service)
        fill_releases(service)
    file.write_text(SETTINGS + 'maturity = "30d"\n')
    with Service(folder) as service:
        call(service.ready(), "POST", "transactions", {"id": "held", "card": "1", "amount": 3})
        call(service, "POST", "labels", {"id": "held", "label": 0})
        call(service, "GET", "tasks")
        time.sleep(12)
        answers = {path: call(service, "GET", path) for path in LOOK_UPS.split()}
    with deployment.attach(settings.load(data_dir=data)) as store:
        print(*sorted({table.name for table in store.tables()}))
        store.client.bgrewriteaof()
        wait_for(lambda: not store.client.info()["aof_rewrite_in_progress"])
    assert trueward("backup", HERE / "data.backup", "--replace", cwd=folder).returncode == 0
    (data / "redis.log").unlink()
    with tarfile.open(HERE / "folder.tar.gz", "w:gz") as archive:
        for path in (file, data):
            archive.add(path, path.name)
    made_at = time.time()
    with Service(folder) as service:
        unseen = traffic(10, seed=2, prefix="unseen")[0]
        scores = [d["score"] for d in call(service.ready(), "POST", "transactions", unseen)]
        history = call(service, "GET", "transactions/unseen0")["history"]
    noted = {"made_at": made_at, "look_ups": answers, "retries": retries}
    noted["unseen"] = {"transactions": unseen, "scores": scores, "history": history}
    del answers["fraud/activity?span=month"]["series"]
    (HERE / "answers.json").write_text(json.dumps(noted) + "\n")


if __name__ == "__main__":
    for step in (main, back_up_a_worker):
        with tempfile.TemporaryDirectory() as scratch:
            step(Path(scratch))
