"""The crowd's accuracy on public sets, through the live processor, with the reports shuffled.

FOLDER holds crowd/SET, judges/SET and forecasts/SET, each with reports.csv.gz and truth.csv.gz.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from tests.crowd import Crowd

BATCH, GOLD = 500, 36


def served(reports, gold=None, **settings):
    crowd = Crowd(**settings)
    events = reports.drop(columns="time", errors="ignore").sample(frac=1, random_state=0)
    for start in range(0, len(events), BATCH):
        crowd.send("reports", *events[start : start + BATCH].to_dict("records"))
    if gold is not None:
        crowd.send("outcomes", *gold.reset_index().to_dict("records"))
    crowd.rest()
    tasks, workers = crowd.export()
    return pd.DataFrame(tasks).set_index("task"), pd.DataFrame(workers).set_index("worker")


def read(folder):
    names = {"task": str, "worker": str, "label": str}
    reports, truth = (
        pd.read_csv(folder / f"{n}.csv.gz", dtype=names) for n in ("reports", "truth")
    )
    return reports, truth.set_index("task")["label"]


def vote(reports, truth):
    """Its accuracy, with ties broken at random."""
    votes = pd.crosstab(reports["task"], reports["label"]).loc[truth.index]
    is_top = votes.eq(votes.max(axis=1), axis=0)
    return is_top.div(is_top.sum(axis=1), axis=0).stack().reindex(list(truth.items())).mean()


def labels(folder, outcomes=0):
    reports, truth = read(folder)
    gold = truth.sample(outcomes, random_state=0)
    (tasks, workers), truth = served(reports, gold), truth.drop(gold.index)
    checked = reports[reports["task"].isin(truth.index)]
    hits = (checked["label"] == checked["task"].map(truth)).groupby(checked["worker"])
    true_accuracy = hits.mean()[hits.size() >= 20]
    tasks = tasks.loc[truth.index]
    is_right, is_settled = tasks["label"] == truth, tasks["state"] == "settled"
    return {
        "accuracy": is_right.mean(),
        "majority vote": vote(reports, truth),
        "mean confidence": tasks["confidence"].mean(),
        "gap": abs(tasks["confidence"].mean() - is_right.mean()),
        "settled": is_settled.mean(),
        "right if settled": is_right[is_settled].mean(),
        "flagged declining": (workers["flag"] == "declining").mean(),
        "skill": workers["accuracy"].corr(true_accuracy, method="spearman"),
    }


def forecasts(folder, prior):
    reports, truth = read(folder)
    chance = reports["probability"].clip(0.01, 0.99)
    logits = np.log(chance / (1 - chance)).groupby(reports["task"]).mean()
    pooled = {
        "ours": served(reports, prior=prior)[0]["probability"],
        "mean of logits": 1 / (1 + np.exp(-logits)),
    }
    return {name: ((found - truth.astype(int)) ** 2).mean() for name, found in pooled.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--balanced", metavar="SET", action="append", default=[], help="prior 0.5")
    arguments = parser.parse_args()
    for group, outcomes in product(("crowd", "judges"), (0, GOLD)):
        sets = sorted(arguments.folder.glob(f"{group}/*/"))
        table = pd.DataFrame({s.name: labels(s, outcomes) for s in sets})
        table = table.assign(mean=table.mean(axis=1)).round(3)
        print(f"{group}, with {outcomes} outcomes", table.to_string(), sep="\n", flush=True)
    briers = {
        s.name: forecasts(s, 0.5 if s.name in arguments.balanced else None)
        for s in sorted(arguments.folder.glob("forecasts/*/"))
    }
    print(pd.DataFrame(briers).round(4).to_string())


if __name__ == "__main__":
    main()
