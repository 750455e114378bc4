"""The CPU time of each kind of crowd task, through each way in and each page's requests.

A project has five reports a task, by 2,000 workers, and three of them are a ring. The service's
processors run in memory, so the times leave out Redis, Kafka and HTTP, which all kinds share.
"""

import argparse
import io
import json
import time
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.workspace import scratch
from trueward import CrowdModel
from trueward.agents.crowd import admin, browsing, pay_periods, rings
from trueward.agents.settings import Pipelines
from trueward.agents.topology import make_router
from trueward.cli import program
from trueward.streams.events import Event
from trueward.streams.runtime.state import MemoryStore, State

KINDS = "label", "multi-label", "number", "rating", "pair", "probability", "choice"
PER_TASK, WORKERS, ROWS, BATCH, SINGLES = 5, 2000, 25, 1000, 100
TASK = "https://example.test/{:08x}.jpg"


def simulate(kind, count):
    """Reports, in no order, and outcomes for a hundredth of the tasks, or half of the forecasts."""
    random, tasks = np.random.default_rng(0), count // PER_TASK
    task = np.arange(tasks).repeat(PER_TASK)
    worker = (random.integers(WORKERS, size=tasks)[task] + 37 * np.arange(len(task))) % WORKERS
    sides = random.integers(items := tasks // 2, size=tasks)
    sides = np.c_[sides, (sides + random.integers(1, items, tasks)) % items]
    truth = random.normal(size=(tasks, 4))
    if kind == "pair":
        truth[:, 0] = -np.diff(random.normal(size=items)[sides])[:, 0]
    seen = (
        truth[task]
        + random.normal(size=(len(task), 4)) * random.uniform(0.3, 1, (WORKERS, 1))[worker]
    )
    copied = np.flatnonzero((task % 10 == 0) & (np.arange(len(task)) % PER_TASK < 3))
    worker[copied], seen[copied] = (
        WORKERS + copied % PER_TASK,
        random.normal(size=(tasks, 4))[task[copied]],
    )

    def fields(task, values, kind):
        odds = np.exp(2 * values)
        answers = {
            "label": lambda: {"label": np.array([*"abcd"])[values.argmax(axis=1)]},
            "multi-label": lambda: {
                "labels": ["|" + "|".join(np.array([*"abcd"])[v > 0.5]) for v in values]
            },
            "number": lambda: {"value": (50 + 10 * values[:, 0]).round(2)},
            "rating": lambda: {"value": (3 + values[:, 0]).round().clip(1, 5)},
            "probability": lambda: {"probability": (odds[:, 0] / (1 + odds[:, 0])).round(2)},
            "yes or no": lambda: {"label": 1 * (values[:, 0] > 0)},
            "choice": lambda: {
                "probabilities": [
                    json.dumps(dict(zip("abcd", row, strict=True)))
                    for row in (odds / odds.sum(axis=1)[:, None]).round(2).tolist()
                ]
            },
        }
        if kind == "pair":
            left, right = np.char.add("item ", sides[task].astype(str)).T
            return {"left": left, "right": right, "label": np.where(values[:, 0] > 0, left, right)}
        return {"task": list(map(TASK.format, task.tolist()))} | answers[kind]()

    outcome = {"probability": "yes or no", "choice": "label"}.get(kind, kind)
    known = np.arange(1, tasks, 100 if outcome == kind else 2)
    reports = pd.DataFrame(fields(task, seen, kind) | {"worker": [f"w{w}" for w in worker]})
    return reports.sample(frac=1, random_state=0), pd.DataFrame(
        fields(known, truth[known], outcome)
    )


def as_events(kind, frame):
    rows = frame.to_dict("records")
    for row in rows if "probabilities" in frame else ():
        row["probabilities"] = json.loads(row["probabilities"])
    return [Event(kind, json.dumps(row).encode(), 0.0) for row in rows]


class Service:
    def __init__(self, kind):
        self.settings = Pipelines(crowd={"kind": kind, "max_reports": 5_000_000})
        self.store, self.now = MemoryStore(), time.time()
        self.restart()

    def restart(self):
        self.router = make_router(self.settings, b"", self.store, self.store.shards)

    def run(self, action):
        result = action(state := State(self.store, self.store.shards, self.now))
        self.store.commit(state.writes)
        return result

    def send(self, events, size):
        for start in range(0, len(events), size):
            self.now += 0.01
            answers = self.run(partial(self.router.process, events[start : start + size]))
            assert isinstance(answers[0], bytes), answers[0]
        return answers[0]

    def ask(self, *requests):
        answer = self.send([request.event(self.now) for request in requests], 1)
        assert answer != b"null"
        return answer

    def rest(self):
        self.now += 60
        while self.run(self.router.on_timer):
            self.now += 0.2


def steps(kind, count):
    """Each thing to time, with its name and how many times it does that."""
    reports, outcomes = simulate(kind, count)
    with scratch() as folder:
        reports.to_csv(source := folder / "reports.csv", index=False)
        outcomes.to_csv(gold := folder / "outcomes.csv", index=False)
        command = "replay", "crowd", source, "--outcomes", gold, "--out", folder, "--kind", kind
        yield "replay", 1, partial(program, list(map(str, command)), standalone_mode=False)
    yield (
        "CrowdModel: fit, consensus",
        1,
        lambda: CrowdModel(kind=kind).fit(reports, outcomes).consensus(),
    )

    service, events = Service(kind), as_events("reports", reports)
    yield f"reports, {BATCH:,} at a time", 1, partial(service.send, events[SINGLES:], BATCH)
    yield "one more report", SINGLES, partial(service.send, events[:SINGLES], 1)
    yield "outcomes", 1, partial(service.send, as_events("outcomes", outcomes), BATCH)
    yield "finishing the fit", 1, service.rest
    task = json.loads(service.ask(browsing.ListTasks(limit=1)))["rows"][0]["task"]
    service.restart()
    requests = {
        "loading after a restart": admin.GetProject(),
        "leaderboard": admin.ListWorkers(limit=ROWS),
        "tasks, the last page": browsing.ListTasks(offset=count // PER_TASK - 2 * ROWS, limit=ROWS),
        "tasks, searched": browsing.ListTasks(search="FF.JPG", limit=ROWS),
        "tasks, by name": browsing.ListTasks(sort="task", limit=ROWS),
        "a task's votes": browsing.ListReports(task=task, limit=ROWS),
        "a worker's mistakes": browsing.ListReports(worker="w2000", wrong=True, limit=ROWS),
        "rings": rings.ListRings(),
        "shared mistakes": rings.ListSharedMistakes(worker="w2000", limit=ROWS),
        "forecasters": admin.CompareForecasters(limit=ROWS),
        "the first assignment": admin.Assign(worker="w1"),
        "a worker's next task": admin.Assign(worker="w2"),
        "a task's next worker": admin.Assign(task=task),
        "pay, a preview": pay_periods.GetPayments(limit=ROWS),
        "closing a period": pay_periods.ClosePeriod(period="first", limit=ROWS),
        "erasing a worker": admin.EraseWorker(worker="w3"),
    }
    for name, request in requests.items():
        yield name, 1, partial(service.ask, request)
    parts = (admin.Export(part=part) for part in range(admin.EXPORT_PARTS))
    yield "export", 1, partial(service.ask, *parts)


def milliseconds(kind, count):
    found = {}
    for name, times, step in steps(kind, count):
        start = time.process_time()
        with redirect_stdout(io.StringIO()):
            step()
        found[name] = 1000 * (time.process_time() - start) / times
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    for kind in options.kinds:
        milliseconds(kind, 1000)  # Which loads its kernels.
    for count in options.reports:
        table = pd.DataFrame({kind: milliseconds(kind, count) for kind in options.kinds})
        print(f"CPU ms with {count:,} reports\n{table.round(1).to_string()}\n")


if __name__ == "__main__":
    main()
