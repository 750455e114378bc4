"""Simulated crowds that give numbers, or compare pairs."""

import numpy as np
import pandas as pd
from scipy.special import expit


def numbers(tasks=200, workers=12, per_task=5, noise=1.0, bias=0.0, seed=0):
    """Reports and the truth. `noise` and `bias` are one number, or one for each worker."""
    random = np.random.default_rng(seed)
    truth = pd.Series(random.normal(10, 3, tasks), [f"t{t}" for t in range(tasks)])
    who = random.random((tasks, workers)).argsort()[:, :per_task].ravel()
    noise, bias = (np.broadcast_to(each, workers)[who] for each in (noise, bias))
    said = truth.repeat(per_task) + bias + noise * random.normal(size=len(who))
    columns = {"task": said.index, "worker": [f"w{w}" for w in who], "value": said.to_numpy()}
    return pd.DataFrame(columns), truth


def with_workers(reports, **answers):
    """With more workers, who answer every task. Each is a function of the number of tasks."""
    tasks = reports["task"].unique()
    more = (
        pd.DataFrame({"task": tasks, "worker": worker, "value": answer(len(tasks))})
        for worker, answer in answers.items()
    )
    return pd.concat([reports, *more], ignore_index=True)


def pairs(items=30, reports=1500, slopes=(1,) * 10, sides=0.0, seed=0, prefix="i"):
    """Reports and the true scores, by Bradley and Terry's model."""
    random = np.random.default_rng(seed)
    scores, names = random.normal(0, 1.5, items), np.array([f"{prefix}{i}" for i in range(items)])
    left, who = random.integers(items, size=reports), random.integers(len(slopes), size=reports)
    right = (left + random.integers(1, items, reports)) % items
    odds = np.array(slopes)[who] * (scores[left] - scores[right])
    wins = random.random(reports) < expit(odds + np.broadcast_to(sides, len(slopes))[who])
    columns = {"worker": [f"w{w}" for w in who], "left": names[left], "right": names[right]}
    table = pd.DataFrame(columns | {"label": names[np.where(wins, left, right)]})
    return table.drop_duplicates(list(columns)), pd.Series(scores - scores.mean(), names)


def rmse(found, truth):
    return float(np.sqrt(((found[truth.index] - truth) ** 2).mean()))


def coverage(rows, truth):
    """The share of the true values that are within their intervals."""
    rows = rows.loc[truth.index]
    return float(((rows["low"] <= truth) & (truth <= rows["high"])).mean())


def table(rows, index):
    return pd.DataFrame(rows).set_index(index)
