"""Measures speed beside the peers, prints a Markdown table and writes build/bench.json."""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import first_score, kafka, latency, replay, requests, workload
from benchmarks.workspace import BUILD, Measured
from trueward.agents.warm_up import warm_up

NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "OTEL_SDK_DISABLED": "true"}


class Row(NamedTuple):
    unit: str
    measure: Callable[[], dict[str, Measured]]
    """By contender, with Trueward first. Where there are peers, more is better."""


def in_turns(set_up, *given):
    """Each contender's median. They take turns, so that a slow spell falls on all of them."""
    with set_up(*given, scale=arguments.scale) as contenders:
        turns = [{name: run() for name, run in contenders.items()} for _ in range(arguments.turns)]
    return {
        name: Measured(
            median(turn[name].value for turn in turns),
            {note: median(turn[name].notes[note] for turn in turns) for note in first.notes},
        )
        for name, first in turns[0].items()
    }


@cache
def hosts():
    return servers.enter_context(kafka.broker())


def rows():
    peers, length = arguments.peers.absolute(), arguments.turns * arguments.scale
    python, jobs = peers / "bin/python", workload.JOBS.items()

    def on_kafka(measure, *given):
        return lambda: measure(hosts(), *given)

    for name, job in jobs:
        measure = on_kafka(kafka.events_per_cpu_second, job, peers, length)
        yield f"kafka_{name}", Row("events per CPU second", measure)
    for name, job in ("plain", workload.PLAIN), ("default", workload.DEFAULT):
        yield f"latency_{name}", Row("ms at p99", on_kafka(latency.p99, job, length))
    yield "http_alone", Row("ms of CPU", partial(in_turns, requests.alone))
    yield "http_32", Row("requests a second", partial(in_turns, requests.at_once, python))
    for name, job in jobs:
        measure = partial(in_turns, replay.fraud, job, python)
        yield f"replay_fraud_{name}", Row("rows a second", measure)
    yield "replay_crowd", Row("rows a second", partial(in_turns, replay.crowd, python))
    yield "first_score", Row("seconds", first_score.seconds)


def spell(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def table(results):
    yield "| Name | Unit | Trueward | Peers | Ratio to the fastest |"
    yield "| --- | --- | --- | --- | --- |"
    for name, result in results.items():
        ours, *peers = ((n, spell(c["value"])) for n, c in result["contenders"].items())
        others = "; ".join(f"{peer}: {value}" for peer, value in peers)
        ratio = f"{result['ratio']:.2f}" if peers else ""
        yield f"| `{name}` | {result['unit']} | {ours[1]} | {others} | {ratio} |"


def run(name, row):
    print(name, flush=True)
    began, measured = time.monotonic(), row.measure()
    for contender, (value, notes) in measured.items():
        more = "".join(f"; {note} {spell(number)}" for note, number in notes.items())
        print(f"  {contender}: {spell(value)} {row.unit}{more}", flush=True)
    ours, *peers = (each.value for each in measured.values())
    return {
        "unit": row.unit,
        "ratio": ours / max(peers) if peers else None,
        "contenders": {contender: each._asdict() for contender, each in measured.items()},
        "seconds": round(time.monotonic() - began),
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peers", type=Path, default=BUILD / "peers", help="made by `make peers`")
parser.add_argument("--turns", type=int, default=3, help="how often to measure each row")
parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each turn")
parser.add_argument("names", nargs="*", help="rows, or how their names start; by default all")
arguments = parser.parse_args()
known, starts = dict(rows()), tuple(arguments.names or [""])
for start in starts:
    if not any(name.startswith(start) for name in known):
        parser.error(f"no row starts with {start!r}. There are {', '.join(known)}.")
os.environ |= NO_TELEMETRY
warm_up()
results, failed = {}, []
with ExitStack() as servers:
    for name, row in known.items():
        if name.startswith(starts):
            try:
                results[name] = run(name, row)
            except Exception:  # The other rows are still worth their minutes.
                traceback.print_exc()
                failed.append(name)
            (BUILD / "bench.json").write_text(json.dumps(results, indent=2) + "\n")
print("", *table(results), sep="\n")
if failed:
    sys.exit(f"These failed: {', '.join(failed)}")
