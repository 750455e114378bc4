"""The pipelines in memory, seen as a labelling team sees them, on a clock that the test moves."""

import json

import msgspec
import numpy as np

from tests.pipeline import START, encode
from trueward.agents.crowd import admin
from trueward.agents.crowd.archive import BUCKETS
from trueward.agents.crowd.requests import REQUEST
from trueward.agents.settings import Pipelines
from trueward.agents.topology import make_router
from trueward.streams.events import Event
from trueward.streams.runtime.state import MemoryStore, State

MIXED = [0.9] * 4 + [0.6] * 8


def votes(accuracies, tasks=300, per_task=5, shares=(0.7, 0.3), seed=0, **fields):
    """Reports by workers w0, w1, … on tasks t0, t1, …, and each task's true label."""
    random, classes = np.random.default_rng(seed), len(shares)
    truth, reports = random.choice(classes, tasks, p=shares).tolist(), []
    for task, label in enumerate(truth):
        for worker in random.permutation(len(accuracies))[:per_task]:
            slip = 0 if random.random() < accuracies[worker] else random.integers(1, classes)
            said = str((label + slip) % classes)
            reports.append({"task": f"t{task}", "worker": f"w{worker}", "label": said, **fields})
    return reports, {f"t{task}": str(label) for task, label in enumerate(truth)}


class Crowd:
    def __init__(self, **settings):
        self.store, self.now, self.topics = MemoryStore(), START, {}
        self.restart(**settings)

    def restart(self, **settings):
        self.settings = getattr(self, "settings", {}) | settings
        pipelines = Pipelines(crowd=self.settings)
        self.router = make_router(pipelines, b"", self.store, self.store.shards)

    def send(self, kind, *events):
        """Answers come back as dicts, or as refusals."""
        batch = [Event(kind, encode(e), self.now, kind, 0, i) for i, e in enumerate(events)]
        answers = self._run(lambda state: self.router.process(batch, state))
        return [json.loads(a) if isinstance(a, bytes) else a for a in answers]

    def ask(self, name, /, **fields):
        request = getattr(admin, name).read(fields)
        return self.send(REQUEST, msgspec.json.encode(request))[0]

    def wait(self, seconds):
        self.now += seconds
        while self._run(self.router.on_timer):
            pass

    def rest(self):
        self.wait(5)
        while self.ask("GetProject")["refining"]:
            self.wait(5)

    def export(self, **fields):
        parts = [self.ask("Export", part=part, **fields) for part in range(BUCKETS)]
        return tuple([row for part in parts for row in part[side]] for side in (0, 1))

    def labels(self, **fields):
        return {row["task"]: row["label"] for row in self.export(**fields)[0]}

    def workers(self, **fields):
        return {
            row["worker"]: row for row in self.ask("ListWorkers", limit=10_000, **fields)["rows"]
        }

    def stored(self):
        return {name: dict(table) for name, table in self.store._tables.items() if table}

    def _run(self, action):
        state = State(self.store, self.store.shards, self.now)
        result = action(state)
        self.store.commit(state.writes)
        for topic, (_, values) in state.outbox.topics.items():
            self.topics.setdefault(topic, []).extend(map(json.loads, values))
        return result


def report(task, worker, label, **fields):
    return {"task": task, "worker": worker, "label": label, **fields}


def served(reports, batch=200, **settings):
    crowd = Crowd(**settings)
    for start in range(0, len(reports), batch):
        crowd.send("reports", *reports[start : start + batch])
    return crowd


def accuracy(crowd, truth):
    labels = crowd.labels()
    return np.mean([labels[task] == label for task, label in truth.items()])
