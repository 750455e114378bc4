"""Runs each comparison side by side, and writes build/bench.json. A higher ratio is better."""

import argparse
import json
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from statistics import median

from benchmarks import kafka, latency, replay, requests
from benchmarks.workspace import BUILD
from deploy.kafka.launch import local_kafka
from trueward.agents.warm_up import warm_up

BACKLOG_EVENTS = 300_000
SCORERS = "river", "vowpal_wabbit"


@cache
def hosts():
    return servers.enter_context(local_kafka())


def _medians(contenders):
    """Contenders take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(arguments.rounds)]
    for name in contenders:
        print(f"  {name}: {', '.join(f'{round_[name]:,.0f}' for round_ in rounds)}", flush=True)
    return {name: median(round_[name] for round_ in rounds) for name in contenders}


def _on_kafka(job, peers, **settings):
    """Our events per CPU second, and the fastest peer's for each of its jobs."""
    contenders = {"ours": lambda: kafka.ours(hosts(), job, **settings)[0]} | {
        " ".join(peer): lambda peer=peer: kafka.quix(hosts(), job, python, *peer)[0]
        for peer in peers
    }
    rates = _medians(contenders)
    best = {mode: max(rates[" ".join(p)] for p in peers if p[0] == mode) for mode, *_ in peers}
    return rates["ours"], best


def kafka_linear():
    peers = [(mode, scorer) for mode in ("remembering", "stateless") for scorer in SCORERS]
    ours, best = _on_kafka(kafka.scoring(BACKLOG_EVENTS), peers, **kafka.LINEAR)
    yield "kafka_linear", ours, best["remembering"]
    yield "kafka_linear_vs_stateless", ours, best["stateless"]


def kafka_default():
    peers = [("learning", scorer) for scorer in SCORERS]
    ours, best = _on_kafka(kafka.learning(BACKLOG_EVENTS // 2), peers, **kafka.ENTITIES)
    yield "kafka_default", ours, best["learning"]


def kafka_crowd():
    ours, best = _on_kafka(kafka.voting(BACKLOG_EVENTS), [("voting",)])
    yield "kafka_crowd", ours, best["voting"]


def http():
    rates = _medians({"ours": requests.ours, "FastAPI": partial(requests.fastapi, python)})
    yield "http", rates["ours"], rates["FastAPI"]


def replay_fraud():
    with replay.fraud(python) as contenders:
        yield "replay_fraud", *_medians(contenders).values()


def replay_crowd():
    with replay.crowd(python) as contenders:
        yield "replay_crowd", *_medians(contenders).values()


def scaling():
    """Has no peer, so it only prints."""
    job = kafka.scoring(BACKLOG_EVENTS)
    one, two = (kafka.ours(hosts(), job, workers=n)[1] for n in (1, 2))
    print(f"  events a second: {one:,.0f} with one worker, {two:,.0f} with two")
    for rate in (200, round(one / 2)):
        waits = latency.median_and_p99(hosts(), rate)
        print("  latency at {:,} a second: median {:.1f} ms, p99 {:.1f} ms".format(rate, *waits))
    return ()


SUITES = {
    suite.__name__: suite
    for suite in (
        kafka_linear,
        kafka_default,
        kafka_crowd,
        http,
        replay_fraud,
        replay_crowd,
        scaling,
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peers", type=Path, required=True, help="the peers' own Python")
parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)}; by default all")
arguments = parser.parse_args()
python, results = arguments.peers.absolute(), []
warm_up()
with ExitStack() as servers:
    for suite in arguments.suites or SUITES:
        print(suite, flush=True)
        results += [
            {"name": name, "ours": round(ours), "peer": round(peer), "ratio": round(ours / peer, 2)}
            for name, ours, peer in SUITES[suite]()
        ]
        (BUILD / "bench.json").write_text(json.dumps(results, indent=2) + "\n")
for result in results:
    print("{name:28}{ours:10,}{peer:10,}{ratio:8.2f}x".format(**result))
