"""The CPU that each of an operator's jobs takes, on a deployment and on one ten times as large.

It counts the command or request's service, and Redis. A command's figure includes its start.
"""

import argparse
import json
import os
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa
from pyarrow import csv

from benchmarks import memory, workload
from benchmarks.payments import ENTITIES, payments
from benchmarks.workspace import scratch
from tests.services import PROGRAM, RedisServer, Service, environment, wait_for

DAYS, BATCH = 20, 5000
RULES = [
    {"name": "rare", "when": [{"field": "amount", "op": ">", "value": 2000}], "then": "challenge"},
    {"name": "large", "when": [{"field": "amount", "op": ">", "value": 150}], "then": "review"},
]
TRIED = {
    "a rule on fields": [{"field": "country", "op": "in", "value": ["GB", "DE"]}],
    "a rule on new history": [{"field": "card.distinct_merchant_3d", "op": ">", "value": 1}],
}
PAGES = {
    "overview": ["fraud/activity?span=month", "fraud/model", "fraud/thresholds", "alarms"],
    "rules": ["fraud/policy", "fraud/rules", "fraud/fields", "fraud/lists"],
    "system": ["system", "incidents", "dead-letters", "audit"],
}


def traffic(count):
    start = time.time() - DAYS * 86400
    for n, (payment, fraud) in enumerate(payments(count, customers=count // 4)):
        yield payment | {"time": round(start + DAYS * 86400 * n / count, 3)}, fraud


def write(path, count):
    """One in five is labelled, so that the rest can wait for a review."""
    rows = (p | {"label": None if n % 5 else int(y)} for n, (p, y) in enumerate(traffic(count)))
    tables = []
    while some := list(islice(rows, BATCH)):
        tables.append(pa.Table.from_struct_array(pa.array(some)))
    csv.write_csv(table := pa.concat_tables(tables, promote_options="default"), path)
    csv.write_csv(table.drop_columns("label"), path.with_name("transactions.csv"))
    csv.write_csv(table.select(["id", "label"]).drop_null(), path.with_name("labels.csv"))
    return table.slice(count // 2, 1).to_pylist()[0]


class Deployment:
    def __init__(self, folder, redis, report):
        self.folder, self.running, self.report = folder, [redis], report
        self.variables = {"redis": redis.url, "entity_key": "for a benchmark only"}

    def cpu_seconds(self):
        return workload.cpu_seconds(*self.running) + sum(os.times()[2:4])

    @contextmanager
    def timed(self, name, repeats=1):
        before = self.cpu_seconds()
        yield
        self.report(name, (self.cpu_seconds() - before) / repeats)

    @contextmanager
    def serving(self, entities, kind=Service):
        chosen = self.variables | {"fraud__entities": json.dumps(entities)}
        with kind(self.folder, **chosen) as self.service:
            self.running.append(self.service)
            yield self.service
            self.running.pop()

    def command(self, name, line):
        quiet = {"env": environment(**self.variables), "stdout": subprocess.DEVNULL}
        with self.timed(name):
            subprocess.run([*PROGRAM, *line.split()], cwd=self.folder, check=True, **quiet)

    def ask(self, path, body=None, method=None):
        status, answer = self.service.request(f"/v1/{path}", body, method=method)
        assert status == 200, (path, answer)
        return answer

    def requests(self, name, *paths, repeats=20):
        with self.timed(name, repeats):
            for path in paths * repeats:
                self.ask(path)

    def settle(self):
        """Until the backfill and the search index are done."""
        self.ask("transactions", {"id": "first"})  # By which a backfill has begun.
        while self.ask("fraud/model")["backfill"]:
            time.sleep(1)
        wait_for(lambda: not self.ask("fraud/transactions?limit=1")["indexing"], 3600)


def reading(on, one):
    on.requests("a look-up", f"transactions/{one['id']}")
    on.requests("search by rule", "fraud/transactions?rule=rare")
    on.requests("search by amount", "fraud/transactions?min_amount=33.33&max_amount=33.33")
    card = f"fraud/entities/card/{one['card']}"
    on.requests("a card's page", card, f"{card}/transactions")
    for order in ("oldest", "loss"):
        on.requests(f"the review queue, by {order}", f"fraud/reviews?order={order}")
    for name, paths in PAGES.items():
        on.requests(f"the console's {name} page", *paths)
    for name, when in TRIED.items():
        with on.timed(f"trying {name}"):
            on.ask("fraud/rules/try", {"rules": [{"name": "new", "when": when, "then": "review"}]})
    for suffix in ("parquet", "csv"):
        on.command(f"export to {suffix}", f"export transactions --out out.{suffix}")


def releases(on, _):
    on.command("budget set", "budget set 100 --delta 1e-6")
    mean = "--person card --column amount --bounds 0 500 --epsilon 1"
    on.command("release mean, stored", f"release mean --stored transactions {mean}")
    on.command("release mean, a file", f"release mean all.csv {mean}")
    signals = " ".join(f"--column signal_{n}=-3:3" for n in range(6))
    on.command("release logistic", f"release logistic all.csv {signals} --epsilon 1")


def erasing(on, one):
    on.command("erase a card", f"erase-entity card {one['card']}")


def upkeep(on, _):
    on.command("backup", "backup data.backup")
    with on.timed("a start"), on.serving(ENTITIES) as service:
        service.ready()
    with on.timed("a start and a backfill"), on.serving([*ENTITIES, "device"]) as service:
        service.ready()
        on.settle()
    on.command("reshard", "reshard --shards 12")
    on.command("restore", "restore data.backup --replace")


def loading(on, _):
    on.variables["name"] = "loaded"
    on.command("init", "init all.csv")
    (on.folder / "trueward.toml").unlink()
    on.command("load", "load all.csv --entity card --entity email --label-delay 1d")


def migration(on, count, python):
    class Released(Service):
        program = python, *PROGRAM[1:]

    on.variables["name"] = "old"
    with on.serving(ENTITIES, Released) as service:
        memory.send(service.ready(), traffic(count), BATCH, labelled=False)
    with on.timed("a start on format 1, and its backfill"), on.serving(ENTITIES) as service:
        service.ready()
        on.settle()


def measure(count, released, report):
    with scratch() as folder, RedisServer(folder) as redis:
        on, one = Deployment(folder, redis, report), write(folder / "all.csv", count)
        with on.serving(ENTITIES) as service:
            service.ready()
            on.ask("fraud/policy", {"rules": RULES}, "PATCH")
            for kind in ("transactions", "labels"):
                on.command(f"send {kind}", f"send {kind} {kind}.csv --url {service.url}")
                on.settle()
            for jobs in (reading, releases, erasing):
                jobs(on, one)
        for jobs in (upkeep, loading):
            jobs(on, one)
        if released:
            migration(on, count, released)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--released", metavar="PYTHON", help="one with the first release installed")
    given, found = parser.parse_args(), defaultdict(list)

    def report(name, seconds):
        found[name].append(seconds)
        print(f"{name:40}", *(f"{each:9.3f} s" for each in found[name]), flush=True)

    for count in given.counts:
        print(f"{count:,} transactions")
        measure(count, given.released, report)


if __name__ == "__main__":
    main()
