"""What a ring costs, and how often honest workers are taken for one.

FOLDER holds crowd/SET, each with reports.csv.gz and truth.csv.gz. A set is first replayed whole.
Then it is cut to five reports a task, and three accounts join it who share a random answer to each
task and change some. That is served live, in random order, and replayed.

Without FOLDER, it finds how many tasks simulated rings and teams need, and the error of scores.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.crowd_accuracy import read, served
from tests.crowd import votes
from trueward import CrowdModel

MEMBERS, HONEST_REPORTS, NOISES = ["ring 1", "ring 2", "ring 3"], 5, (0, 0.1, 0.2)
SIZES, RUNS = (20, 50, 100, 200, 400), 10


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


def simulated(accuracies, tasks, seed, **options):
    return pd.DataFrame(votes(accuracies, tasks, seed=seed, **options)[0])


def workers_of(reports, outcomes=None):
    return pd.DataFrame(CrowdModel().fit(reports, outcomes).workers()).set_index("worker")


def finds_coin(noise, tasks, seed):
    reports = with_ring(simulated([0.8] * 5, tasks, seed), noise, np.random.default_rng(seed + 99))
    return (workers_of(reports)["flag"][MEMBERS] == "ring").all()


def finds_copy(noise, tasks, seed):
    reports = simulated([0.8] * 5, tasks, seed)
    copy = reports[reports["worker"] == "w0"].assign(worker="copy")
    slips = np.random.default_rng(seed + 99).random(tasks) < noise
    copy["label"] = (copy["label"].to_numpy(int) ^ slips).astype(str)
    return workers_of(pd.concat([reports, copy]))["flag"]["copy"] == "ring"


def scores_three(tasks, seed):
    return workers_of(simulated([0.75] * 3, tasks, seed))["score"].notna().all()


def pays_team(accuracy, tasks, seed):
    team = simulated([accuracy] * 3, tasks, seed + 99)
    team[["task", "worker"]] = "own " + team[["task", "worker"]]
    reports = pd.concat([simulated([0.85] * 20, 600, seed), team])
    return workers_of(reports)["score"].filter(like="own").notna().all()


def score_error(seed):
    """The most by which a worker's score differs from that against the truth, as a share of it."""
    reports, truth = votes(np.linspace(0.55, 0.95, 10), 2000, seed=seed)
    outcomes = [{"task": task, "label": label} for task, label in truth.items()]
    return (workers_of(reports)["score"] / workers_of(reports, outcomes)["score"] - 1).abs().max()


def simulate():
    cases = {
        "a shared coin is flagged": partial(finds_coin, 0),
        "with a fifth changed": partial(finds_coin, 0.2),
        "a copy is flagged": partial(finds_copy, 0),
        "with a fifth of it changed": partial(finds_copy, 0.2),
        "three workers at 75% are scored": scores_three,
        "a team at 85% is paid": partial(pays_team, 0.85),
        "a team at 98% is paid": partial(pays_team, 0.98),
    }
    table = {
        name: [sum(case(tasks, seed) for seed in range(RUNS)) for tasks in SIZES]
        for name, case in cases.items()
    }
    print(f"Of {RUNS} runs, by the number of tasks\n{pd.DataFrame(table, SIZES).T.to_string()}")
    print(f"A score's greatest error: {np.mean(list(map(score_error, range(RUNS)))):.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--set", action="append", default=[], help="only these")
    parser.add_argument("--seeds", type=int, default=1)
    arguments, table = parser.parse_args(), {}
    if not arguments.folder:
        simulate()
        return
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
