"""Average precision on public fraud sets, each a folder in FOLDER with events.csv.gz and meta.json.

A prepared set has the columns id, time and label, and its meta.json names the categorical, entities
and amount. Labels are 5% of the file late, and the last 80% is measured. With --kafka, a set also
runs through Kafka, a worker and Redis.

An export has its source's own columns. Its meta.json names only the id, time, label, label_delay
and scored_share. It also runs with the columns renamed to c1, c2 and so on, and through LightGBM.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import lightgbm_history
from benchmarks.workspace import scratch
from deploy.kafka.launch import local_kafka
from tests.services import RedisServer, Service, Topics, trueward, wait_for
from trueward.models.evaluation import average_precision
from trueward.streams.durations import parse_seconds

LIVE_ROUNDS = 100


def replayed(file, options, delay, folder):
    out = folder / "out.csv"
    trueward(
        "replay", "fraud", file, "--out", out, "--label-delay", delay, *options
    ).check_returncode()
    return pd.read_csv(out)["score"]


def live(events, options, delay, folder):
    """Sends a hundredth of the file at a time, and then the labels that have fallen due."""
    keys = [str(id_).encode() for id_ in events["id"]]
    transactions, labels = (
        part.to_json(orient="records", lines=True).encode().splitlines()
        for part in (events.drop(columns="label"), events[["id", "label"]])
    )
    step = -(-len(events) // LIVE_ROUNDS)
    with local_kafka() as hosts, RedisServer(folder) as redis:
        topics = Topics(hosts)
        places = {"name": topics.cluster.name, "kafka": hosts, "redis": redis.url}
        with Service(folder, *options, **places, entity_key="for a benchmark only") as worker:
            worker.ready()
            for start in range(0, len(events), step):
                due = slice(max(start - step - delay, 0), max(start - delay, 0))
                topics.produce("labels", keys[due], labels[due])
                wait_for(lambda n=due.stop: worker.metric("examples_learned_total") == n)
                end = min(start + step, len(events))
                topics.produce("transactions", keys[start:end], transactions[start:end])
                wait_for(lambda n=end: worker.metric("transactions_total", outcome="scored") == n)
        decisions = dict(topics.read("decisions"))
    return [json.loads(decisions[key])["score"] for key in keys]


def prepared(file, meta, folder, through_kafka):
    events = pd.read_csv(file)
    options = [f"--entity={field}" for field in meta["entities"]]
    options += [f"--categorical={field}" for field in meta["categorical"]]
    options += [f"--amount={meta['amount']}"] if meta["amount"] else []
    delay, first = len(events) // 20, len(events) // 5
    labels = events["label"][first:]
    yield "replay", labels, replayed(file, [*options, "--no-infer"], delay, folder)[first:]
    if through_kafka:
        yield "kafka", labels, live(events, options, delay, folder)[first:]


def export(file, meta, folder, with_peer):
    events = pd.read_csv(file)
    times = lightgbm_history.seconds(events[meta["time"]])
    order = np.argsort(times, kind="stable")
    first = round(len(events) * (1 - meta["scored_share"]))
    labels = events[meta["label"]].to_numpy(int)[order]

    def replay(path, names):
        options = [f"--{role}={names[meta[role]]}" for role in ("id", "time", "label")]
        return replayed(path, options, meta["label_delay"], folder).to_numpy()[order][first:]

    yield "replay", labels[first:], replay(file, {name: name for name in events})
    names = {name: f"c{i}" for i, name in enumerate(events, 1)}
    as_written = pd.read_csv(file, dtype=str, keep_default_na=False)
    as_written.rename(columns=names).to_csv(folder / "renamed.csv", index=False)
    yield "renamed", labels[first:], replay(folder / "renamed.csv", names)
    if with_peer and (chosen := lightgbm_history.CHOICES.get(file.parent.name)):
        known = times[order], labels, parse_seconds(meta["label_delay"])
        table = lightgbm_history.features(events.take(order).reset_index(), *known, **chosen)
        yield "lightgbm", labels[first:], lightgbm_history.scores(table, *known)[first:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", action="append", help="by default all")
    parser.add_argument("--kafka", metavar="SET", action="append", default=[])
    parser.add_argument("--no-peer", action="store_true", help="leave out LightGBM")
    arguments = parser.parse_args()
    for file in sorted(arguments.folder.glob("*/events.csv.gz")):
        name, meta = file.parent.name, json.loads(file.with_name("meta.json").read_text())
        if name not in (arguments.set or [name]):
            continue
        with scratch() as folder:
            if "label_delay" in meta:
                runs = export(file, meta, folder, not arguments.no_peer)
            else:
                runs = prepared(file, meta, folder, name in arguments.kafka)
            for route, labels, scores in runs:
                print(f"{name:20}{route:10}{average_precision(labels, scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
