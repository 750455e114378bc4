"""Brier scores of the ways to combine forecasts, and the CPU that the default takes.

FOLDER holds a folder for each set, with reports.csv.gz (task, worker, probability, perhaps time)
and truth.csv.gz (task, label, perhaps time). Three simulated sets are always added.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.workspace import scratch
from tests.services import trueward
from trueward.agents.experts.settings import ExpertsSettings
from trueward.estimators.experts import ExpertsModel
from trueward.replay.experts.files import ProjectReader, layout
from trueward.replay.experts.replay import ForecastReplay
from trueward.streams.files import read_chunks

ROUNDS = 3000


def simulated(seed=0):
    """Tables of forecasts by name, the outcomes, and the true probabilities."""
    random = np.random.default_rng(seed)
    truth = random.beta(0.7, 0.7, ROUNDS)
    handover = random.random((ROUNDS, 10))
    handover[: ROUNDS // 2, 0], handover[ROUNDS // 2 :, 1] = np.split(truth, 2)
    tables = {
        "one good of 31": np.c_[truth, random.random((ROUNDS, 30))],
        "20 noisy": expit(logit(truth)[:, None] + random.normal(size=(ROUNDS, 20)) * 2),
        "best changes": handover,
    }
    return tables, 1 * (random.random(ROUNDS) < truth), truth


def write_set(folder, table, labels):
    folder.mkdir()
    tasks, workers = np.indices(table.shape).reshape(2, -1)
    reports = {"task": tasks, "worker": workers, "probability": table.ravel().round(5)}
    pd.DataFrame(reports).to_csv(folder / "reports.csv", index=False)
    pd.DataFrame({"label": labels}).to_csv(folder / "truth.csv", index_label="task")
    return folder


def files(folder):
    return next(folder.glob("reports.csv*")), next(folder.glob("truth.csv*"))


def brier_scores(folder):
    reports, truth = files(folder)
    labels = pd.read_csv(truth, dtype={"task": str}).set_index("task")["label"]
    forecasts = {
        "plain mean": pd.read_csv(reports, dtype={"task": str}).groupby("task").probability.mean()
    }
    for algorithm in ("backward-heat", "independent", "multiplicative", "multiplicative-fixed"):
        for blend in (True, False):
            horizon = len(labels) if algorithm.endswith("fixed") else None
            settings = ExpertsSettings(algorithm=algorithm, horizon=horizon, blend=blend)
            reader = ProjectReader(None)
            outcomes = reader.outcomes(truth, read_chunks(truth, layout(("task", "label"), None)))
            chunks = read_chunks(reports, layout(("task", "worker", "probability"), None))
            rows = ForecastReplay(settings, outcomes).run(reader.forecasts(reports, chunks))
            forecasts[algorithm + ", no blend" * (not blend)] = pd.Series(dict(rows))
    return {name: ((each - labels) ** 2).mean() for name, each in forecasts.items()}


def microseconds(call, times):
    call()
    started = time.process_time()
    for _ in range(times):
        call()
    return (time.process_time() - started) / times * 1e6


def speed(folder):
    random = np.random.default_rng(0)
    table, labels = random.random((100_000, 10)), random.integers(0, 2, 100_000)
    reports, truth = files(write_set(folder / "million", table, labels))
    command = "replay", "experts", reports, "--outcomes", truth, "--out", folder / "out.csv"
    trueward(*command).check_returncode()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"replay of 1,000,000 reports: {used.ru_utime + used.ru_stime:.1f} s of CPU")
    model, row = ExpertsModel(), [dict(enumerate(table[0].tolist()))]
    for name, call, times, rows in (
        ("partial_fit, one row", lambda: model.partial_fit(row, [1]), 5000, 1),
        ("predict_proba, one row", lambda: model.predict_proba(row), 5000, 1),
        ("partial_fit, many", lambda: model.partial_fit(table, labels), 3, len(table)),
        ("predict_proba, many", lambda: model.predict_proba(table), 3, len(table)),
    ):
        print(f"{name}: {microseconds(call, times) / rows:.2f} us a row of 10 experts")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    given = parser.parse_args().folder
    tables, labels, truth = simulated()
    with scratch() as folder:
        sets = sorted(path.parent for path in given.glob("*/reports.csv*")) if given else []
        sets += [write_set(folder / name, table, labels) for name, table in tables.items()]
        print(pd.DataFrame({s.name: brier_scores(s) for s in sets}).round(4).to_string())
        print(f"The simulated sets' true probabilities score {np.mean((truth - labels) ** 2):.4f}")
        speed(folder)


if __name__ == "__main__":
    main()
