"""How the fraud model fares against fraudsters who probe. Run: python -m benchmarks.probing DATA

Each batch of a table is scored by a FraudModel, with the threshold at which 5% of its honest rows
are declined. Fraudsters retry, and the model learns. A fraud is caught if its last try is declined.
The last 40% of the rows is measured. The gap is from a plain learner to one that is told to ignore
the cheap fields. With --money, it plays the payments world instead.
"""

import argparse
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import probed_tables as tables
from trueward import FraudModel
from trueward.simulation.payments import contest
from trueward.simulation.payments.scenario import Defence, Scenario
from trueward.simulation.probing import Prober, Tactic, take

BATCHES, MEASURED_FROM = 60, 0.6
HONEST_DECLINED = 0.05
LEAST_GAP = 0.02
PUBLIC = tables.sparkov, tables.ulb, tables.phishing


@dataclass(frozen=True)
class World:
    source: Callable = tables.gaussian
    tactic: Tactic = Tactic.REDRAW
    retries: int = 5
    calm: float = 0.3
    """As a share of the rows, as is the delay."""
    label_delay: float = 0.0
    learns_from: str = "last tries"
    """Or "all tries", or "approved": only the last tries that were."""


WORLDS = {
    "gaussian": World(),
    "no calm spell": World(calm=0),
    "late labels": World(label_delay=0.1),
    "every try labelled": World(learns_from="all tries"),
    "only approved labelled": World(learns_from="approved", label_delay=0.05),
    "one field a try": World(tactic=Tactic.ONE_FIELD),
    "small steps": World(tactic=Tactic.SMALL_STEPS),
    "reuse what passed": World(tactic=Tactic.REUSE),
    "one retry": World(retries=1),
    "categories": World(tables.categories, Tactic.MIXED),
    "skewed": World(tables.skewed, Tactic.MIXED, label_delay=0.05),
    "payments": World(tables.payments, label_delay=0.05),
    "sparkov": World(tables.sparkov),
    "sparkov, mixed and late": World(tables.sparkov, Tactic.MIXED, label_delay=0.05),
    "ulb": World(tables.ulb),
    "phishing": World(tables.phishing),
    "control: nobody games": World(retries=0),
    "control: fraud swings": World(tables.swinging, retries=0),
    "control: fraud changes": World(tables.handed_over, retries=0),
    "control: sparkov": World(tables.sparkov, retries=0),
}
MONEY_WORLDS = {
    "default": (Scenario(), None),
    "no calm spell": (Scenario(calm_days=0), None),
    "chargebacks after 10 days": (Scenario(chargeback_days=10), None),
    "declining above 0.2": (Scenario(), 0.2),
    "control: nobody probes": (Scenario(calm_days=Scenario.days), None),
}


def play_batch(model, prober, rows, is_fraud, learns_from):
    """Whether each row got through in the end, and the examples to learn from."""
    scores = model.predict_proba(pd.DataFrame(rows))[:, 1]
    threshold = np.quantile(scores[~is_fraud], 1 - HONEST_DECLINED, method="higher")
    tries = [pd.DataFrame(rows)]

    def approve(retries, _):
        tries.append(pd.DataFrame(retries))
        return model.predict_proba(tries[-1])[:, 1] <= threshold

    probed = prober.play(rows, is_fraud, approve, approved=scores <= threshold)
    if learns_from == "all tries":
        X = pd.concat(tries)
        return probed.approved, X, np.r_[is_fraud, np.ones(len(X) - len(is_fraud), bool)]
    seen = probed.approved if learns_from == "approved" else slice(None)
    return probed.approved, pd.DataFrame(probed.rows)[seen], is_fraud[seen]


def share_caught(model, world, source, seed):
    columns = {name: column.to_numpy() for name, column in source.rows.items()}
    calm, probing = (
        Prober(()),
        Prober(source.cheap, tactic=world.tactic, retries=world.retries, seed=seed),
    )
    delay, waiting, caught = round(world.label_delay * BATCHES), deque(), []
    for number, batch in enumerate(np.array_split(np.arange(len(source.rows)), BATCHES)):
        is_fraud = source.is_fraud[batch]
        prober = calm if number < world.calm * BATCHES else probing
        approved, X, y = play_batch(
            model, prober, take(columns, batch), is_fraud, world.learns_from
        )
        if number >= MEASURED_FROM * BATCHES:
            caught += list(~approved[is_fraud])
        waiting.append((X, y.astype(int), model.snapshot() if delay else None))
        if len(waiting) > delay:
            X, y, scored_by = waiting.popleft()
            model.partial_fit(X, y, scored_by=scored_by)
    return np.mean(caught)


def spread(values, form):
    mean = format(np.mean(values), form)
    return f"{mean} ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else mean


def print_row(*cells, is_header=False):
    print("|", " | ".join(cells), "|", flush=True)
    if is_header:
        print_row(*["---"] * len(cells))


def compare(names, seeds, data, with_trees):
    print("Share of frauds caught, with 5% of honest customers declined: mean (range over seeds)\n")
    extra = ["default, told"] * with_trees
    print_row("world", "plain", "default", "plain, told", *extra, "gap closed", is_header=True)
    for name in names:
        if (world := WORLDS[name]).source in PUBLIC and not data:
            continue
        results = []
        for seed in seeds:
            source = world.source(np.random.default_rng(seed), data)
            told = FraudModel(learner="plain", ignore=source.cheap)
            models = [FraudModel(learner="plain"), FraudModel(), told]
            models += [FraudModel(ignore=source.cheap)] * with_trees
            results.append([share_caught(model, world, source, seed) for model in models])
        plain, ours, told, *_ = shares = np.transpose(results)
        has_gap = (told - plain).min() > LEAST_GAP
        closed = spread((ours - plain) / (told - plain), ".0%") if has_gap else "no gap"
        print_row(name, *(spread(each, ".3f") for each in shares), closed)


def daily_losses(scenario, decline_above):
    defenders = (contest.make(d, decline_above) for d in (Defence.LIGHTGBM, Defence.TRUEWARD))
    return [[day.loss for day in contest.play(scenario, each)] for each in defenders]


def compare_money(names, seeds):
    print("Dollars lost to fraud and to declining honest payments: mean (range over seeds)\n")
    print_row("world", "days", "LightGBM", "Trueward", "Trueward's share of that", is_header=True)
    for name in names:
        scenario, decline_above = MONEY_WORLDS[name]
        losses = np.array([daily_losses(replace(scenario, seed=s), decline_above) for s in seeds])
        for first in (0, scenario.days // 2):
            theirs, ours = losses[:, :, first:].sum(axis=2).T
            cells = spread(theirs, ",.0f"), spread(ours, ",.0f"), spread(ours / theirs, ".0%")
            print_row(name, f"{first + 1} to {scenario.days}", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data = "a folder with exports/sparkov, fraud/ulb_creditcard and fraud/phishing"
    parser.add_argument("data", nargs="?", type=Path, help=f"{data}; without it they are left out")
    parser.add_argument("--world", action="append", help="by default all")
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--money", action="store_true", help="against a retrained LightGBM")
    parser.add_argument(
        "--told-trees",
        action="store_true",
        help="also tell the default model, to see what trees add",
    )
    arguments = parser.parse_args()
    known = MONEY_WORLDS if arguments.money else WORLDS
    names, seeds = arguments.world or list(known), range(arguments.seeds)
    if not set(names) <= set(known):
        parser.error(f"the worlds are: {'; '.join(known)}")
    if arguments.money:
        compare_money(names, seeds)
    else:
        compare(names, seeds, arguments.data, arguments.told_trees)


if __name__ == "__main__":
    main()
