"""Numbers, ratings and pairs: accuracy on public sets, the coverage of intervals, and pay.

FOLDER holds numbers/SET, ratings/SET and pairs/SET, each with reports.csv.gz and truth.csv.gz.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from tests.kinds import coverage, numbers, pairs, rmse, table, with_workers
from trueward import CrowdModel

GOLD = 30


def read(folder):
    return (pd.read_csv(folder / f"{name}.csv.gz") for name in ("reports", "truth"))


def measure_numbers(kind, reports, truth):
    def consensus(reports, gold=None):
        return table(CrowdModel(kind=kind).fit(reports, gold).consensus(), "task")

    random, values = np.random.default_rng(0), reports["value"]
    guessers = dict.fromkeys("abc", lambda n: random.uniform(values.min(), values.max(), n))
    noisy, gold = with_workers(reports, **guessers), truth.sample(GOLD, random_state=0)
    found, taught = (
        consensus(reports),
        consensus(reports, gold.rename_axis("task").reset_index(name="value")),
    )
    return {
        "RMSE": rmse(found["value"], truth),
        "RMSE of the mean": rmse(values.groupby(reports["task"]).mean(), truth),
        "RMSE with three guessers": rmse(consensus(noisy)["value"], truth),
        "RMSE of the mean with them": rmse(noisy.groupby("task")["value"].mean(), truth),
        "coverage": coverage(found, truth),
        f"coverage with {GOLD} gold": coverage(taught, truth.drop(gold.index)),
    } | pay(kind, reports, "value", number_strategies(values))


def number_strategies(values):
    return {
        "constant": lambda own: values.mean(),
        "random": lambda own: values.sample(len(own), random_state=0).to_numpy(),
        "shifted up": lambda own: own["value"] + values.std(),
        "shifted down": lambda own: own["value"] - values.std(),
    }


def pay(kind, reports, field, strategies):
    """The mean score of the five busiest workers, as each in turn changes their answers."""

    def score(worker, strategy):
        changed, is_own = reports.astype({field: object}), reports["worker"] == worker
        changed.loc[is_own, field] = strategy(reports[is_own])
        return table(CrowdModel(kind=kind).fit(changed).workers(), "worker")["score"][worker]

    busiest = reports["worker"].value_counts().index[:5]
    return {
        f"pay, {name}": np.mean([score(worker, strategy) for worker in busiest])
        for name, strategy in ({"honest": lambda own: own[field]} | strategies).items()
    }


def measure_pairs(reports, truth):
    truth, random = truth.set_index("item"), np.random.default_rng(0)
    truth["found"] = CrowdModel().fit_predict(reports)
    within = truth.groupby("topic").apply(lambda g: g["found"].corr(g["score"], method="spearman"))
    strategies = {
        "constant": lambda own: "left",
        "all ties": lambda own: "tie",
        "random": lambda own: random.choice(["left", "right"], len(own)),
    }
    return {"Spearman within a topic": within.mean()} | pay("pair", reports, "label", strategies)


def ranked_after(budgets, items, seed, *, chosen):
    """Spearman's correlation with the truth after so many reports, on chosen or random pairs."""
    random, model, found = np.random.default_rng(seed), CrowdModel(), []
    truth = random.normal(0, 1.5, items)
    model.add_tasks([{"left": i, "right": i + 1, "topic": "all"} for i in range(0, items, 2)])
    for turn in range(1, max(budgets) // 20 + 1):
        worker = f"w{turn % 50}"
        if chosen:
            asked = model.next_tasks(worker, 20)
        else:
            asked = [random.choice(items, 2, replace=False).tolist() for _ in range(20)]
        wins = [random.random() < expit(truth[a] - truth[b]) for a, b in asked]
        model.partial_fit(
            [
                {"worker": worker, "left": a, "right": b, "label": a if won else b}
                for (a, b), won in zip(asked, wins, strict=True)
            ]
        )
        if turn * 20 in budgets:
            scores = table(model.refine().ranking(), "item")["score"]
            found.append(scores.corr(pd.Series(truth), method="spearman"))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, found = parser.parse_args().folder, {}
    for kind in ("number", "rating"):
        for each in sorted(folder.glob(f"{kind}s/*/")):
            reports, truth = read(each)
            found[each.name] = measure_numbers(kind, reports, truth.set_index("task")["value"])
    crowds = {"alike": {}, "noise": {"noise": np.geomspace(0.3, 3, 12)}}
    for name, crowd in (crowds | {"bias": {"bias": np.linspace(-2, 2, 12)}}).items():
        found[f"simulated, {name}"] = measure_numbers("number", *numbers(500, **crowd))
    for each in sorted(folder.glob("pairs/*/")):
        found[each.name] = measure_pairs(*read(each))
    print(pd.DataFrame(found).round(3).to_string(na_rep=""))

    for items, count in ((500, 1500), (500, 10_000), (30_000, 300_000)):
        (reports, truth), start = pairs(items, count, [1] * 200), time.process_time()
        ranking = table(CrowdModel().fit(reports).ranking(), "item")
        seconds, covered = time.process_time() - start, coverage(ranking, truth[ranking.index])
        print(f"{items:,} items, {count:,} reports: coverage {covered:.3f}, {seconds:.1f} CPU s")

    budgets = 500, 1000, 1500, 2000, 3000
    curves = {
        name: np.mean([ranked_after(budgets, 100, seed, chosen=chosen) for seed in range(10)], 0)
        for name, chosen in (("chosen pairs", True), ("random pairs", False))
    }
    print(pd.DataFrame(curves, budgets).T.round(3).to_string())


if __name__ == "__main__":
    main()
