"""Whole `replay` commands, beside a peer that reads the same file. Rates are rows a second."""

import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import pandas as pd

from benchmarks import kafka, workload
from benchmarks.workspace import PEERS, scratch
from tests.services import environment

ROWS = 1_000_000
TRUEWARD = sys.executable, "-m", "trueward"


def _rate(command, out, rows_out):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment(**kafka.LINEAR))
    seconds = time.perf_counter() - started
    assert len(pd.read_csv(out)) == rows_out
    out.unlink()
    return ROWS / seconds


@contextmanager
def fraud(python):
    numbers, is_fraud = workload.draw(ROWS, seed=5)
    frame = pd.DataFrame(numbers, columns=workload.FIELDS).assign(label=is_fraud.astype(int))
    frame.insert(0, "time", 1_700_000_000 + frame.index)
    with scratch() as folder:
        source, out = folder / "in.csv", folder / "out.csv"
        frame.to_csv(source, index_label="id")
        ours = [*TRUEWARD, "replay", "fraud", source, "--out", out, "--no-infer"]
        peer = [python, PEERS / "vw_replay.py", source, out]
        yield {"ours": partial(_rate, ours, out, ROWS), "peer": partial(_rate, peer, out, ROWS)}


@contextmanager
def crowd(python):
    frame = pd.DataFrame(workload.reports(ROWS, seed=6))
    with scratch() as folder:
        source, out, tasks = folder / "in.csv", folder / "consensus.csv", frame["task"].nunique()
        frame.to_csv(source, index=False)
        ours = [*TRUEWARD, "replay", "crowd", source, "--out", folder, "--trust-majority"]
        peer = [python, PEERS / "crowdkit_replay.py", source, out]
        yield {"ours": partial(_rate, ours, out, tasks), "peer": partial(_rate, peer, out, tasks)}
