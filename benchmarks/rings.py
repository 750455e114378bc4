"""What a ring costs, and how often honest workers are taken for one.

FOLDER holds crowd/SET, each with reports.csv.gz and truth.csv.gz. A set is first replayed whole.
Then it is cut to five reports a task, and three accounts join it who share a random answer to each
task and change some. That is served live, in random order, and replayed.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.crowd_accuracy import read, served
from trueward import CrowdModel

MEMBERS, HONEST_REPORTS, NOISES = ["ring 1", "ring 2", "ring 3"], 5, (0, 0.1, 0.2)


def replayed(reports):
    model = CrowdModel().fit(reports)
    tasks, workers = pd.DataFrame(model.consensus()), pd.DataFrame(model.workers())
    return tasks.set_index("task"), workers.set_index("worker")


def with_ring(reports, noise, random):
    tasks, labels = reports["task"].unique(), reports["label"].unique()
    shared, parts = random.integers(len(labels), size=len(tasks)), [reports]
    for member in MEMBERS:
        slips = (random.random(len(tasks)) < noise) * random.integers(1, len(labels), len(tasks))
        said = labels[(shared + slips) % len(labels)]
        parts.append(pd.DataFrame({"task": tasks, "worker": member, "label": said}))
    return pd.concat(parts)


def trial(reports, truth, noise, seed, run):
    random = np.random.default_rng(seed)
    honest = reports.sample(frac=1, random_state=seed).groupby("task").head(HONEST_REPORTS)
    (before, _), (after, workers) = run(honest), run(with_ring(honest, noise, random))
    right = [(tasks["label"][truth.index] == truth).mean() for tasks in (before, after)]
    ring, others = workers.loc[MEMBERS], workers.drop(MEMBERS)
    return {
        "accuracy lost": right[0] - right[1],
        "members missed": (ring["flag"] != "ring").sum(),
        "others flagged": (others["flag"] == "ring").sum(),
        "ring's score over the median": ring["score"].max() / others["score"].median(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", action="append", default=[], help="only these")
    parser.add_argument("--seeds", type=int, default=1)
    arguments, table = parser.parse_args(), {}
    for folder in sorted(arguments.folder.glob("crowd/*/")):
        if arguments.set and folder.name not in arguments.set:
            continue
        reports, truth = read(folder)[:2]
        flags = replayed(reports)[1]["flag"]
        trials = pd.DataFrame(
            trial(reports, truth, noise, 3 * seed + number, run)
            for seed in range(arguments.seeds)
            for number, noise in enumerate(NOISES)
            for run in (served, replayed)
        )
        clean = {"workers": len(flags), "flagged when clean": (flags == "ring").sum()}
        table[folder.name] = clean | trials.max().add_prefix("worst: ").to_dict()
    print(pd.DataFrame(table).round(3).to_string())


if __name__ == "__main__":
    main()
