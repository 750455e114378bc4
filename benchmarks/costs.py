"""Figures with no peer: start-up, the Python models, bytes in Redis, and growth with size.

Times are of CPU, except a first request's.
"""

import os
import time
import tracemalloc

import numpy as np
import pandas as pd

from benchmarks import workload
from benchmarks.workspace import scratch
from tests.services import RedisServer, Service, trueward
from trueward import CrowdModel, ExpertsModel, FraudModel
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.warm_up import warm_up
from trueward.replay.fraud.replay import LabelDelay, Replay
from trueward.streams.files import Chunk


def seconds(action, repeats=1, clock=time.process_time):
    times = []
    for _ in range(repeats):
        started = clock()
        action()
        times.append(clock() - started)
    return np.median(times)


def start_up():
    helping = seconds(lambda: trueward("--help"), 5, lambda: sum(os.times()[2:4]))
    print(f"--help: {helping:.2f} s")
    firsts = {"transactions": {"id": 1, "x": 1}, "reports": {"task": 1, "worker": 1, "label": 1}}
    with scratch() as folder, Service(folder) as service:
        print(f"run, until ready: {workload.cpu_seconds(service.ready()):.1f} s")
        for kind, event in firsts.items():
            first = seconds(lambda: service.post(kind, event), clock=time.perf_counter)
            print(f"first of the {kind}: {1e3 * first:.0f} ms")


def python_models(many=1_000_000):
    X, y = workload.draw(many, seed=7)
    chances, reports = 1 / (1 + np.exp(-X[:, :10])), pd.DataFrame(workload.reports(many, seed=7))
    for model, rows in ((FraudModel(), X), (ExpertsModel(), chances)):
        learning = seconds(lambda: model.partial_fit(rows, y))
        bulk, one = (
            seconds(lambda r=r: model.predict_proba(r), n) for r, n in ((rows, 1), (rows[:1], 999))
        )
        print(
            f"{type(model).__name__}: learns {learning:.1f} s, predicts {bulk:.2f} s;",
            f"one row {1e6 * one:.0f} us",
        )
    crowd, singles = CrowdModel(), iter(reports[:999].to_dict("records"))
    fitting = seconds(lambda: crowd.fit(reports))
    one = seconds(lambda: crowd.partial_fit([next(singles)]), 999)
    print(f"CrowdModel: fits {fitting:.1f} s; one more report {1e6 * one:.0f} us")


def bytes_in_redis(count=100_000):
    reports = pd.DataFrame(workload.reports(count, seed=8)).to_dict("records")
    with scratch() as folder, RedisServer(folder) as redis:
        with Service(folder, redis=redis.url, entity_key="for a benchmark only") as service:
            service.ready()
            before = redis.client.info()["used_memory"]
            for start in range(0, count, 5000):
                assert service.post("reports", reports[start : start + 5000])[0] == 200
        redis.client.config_set("appendonly", "no")  # Which frees its buffers.
        used = redis.client.info()["used_memory"] - before
    print(f"bytes: task with five reports {5 * used / count:.0f}")


def growth():
    def fraud(events=30_000, features=20):
        X, y = np.random.default_rng(0).normal(size=(events, features)), np.arange(events) % 10 == 0
        return lambda: FraudModel().partial_fit(X, y).predict_proba(X)

    def history(entities=10_000, events=300_000):
        random = np.random.default_rng(0)
        columns = {
            "id": list(map(str, range(events))),
            "card": list(map(str, random.integers(entities, size=events))),
            "amount": random.lognormal(3, size=events),
            "label": 1.0 * (np.arange(events) % 10 == 0),
        }
        settings = FraudSettings(entities=("card",), learner="response-aware")
        chunks = [
            Chunk(range(5000), 0, {name: cells[n : n + 5000] for name, cells in columns.items()})
            for n in range(0, events, 5000)
        ]
        return lambda: sum(1 for _ in Replay(settings, b"key", LabelDelay()).run(chunks))

    def crowd(reports=50_000, **sizes):
        frame = pd.DataFrame(workload.reports(reports, seed=9, **sizes))
        return lambda: CrowdModel(trust_majority=True).fit(frame).workers()

    def cost(job):
        taken = seconds(job)
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([taken, peak])

    tenfold = {
        fraud: {"events": 300_000, "features": 200},
        history: {"entities": 100_000},
        crowd: {"reports": 500_000, "workers": 10_000, "classes": 40},
    }
    for make, sizes in tenfold.items():
        usual = cost(make())
        for name, size in sizes.items():
            ratios = cost(make(**{name: size})) / usual
            print(
                "ten times the {}: {:.1f} times the time, {:.1f} the memory".format(name, *ratios)
            )


if __name__ == "__main__":
    warm_up()
    for measure in (start_up, python_models, bytes_in_redis, growth):
        measure()
