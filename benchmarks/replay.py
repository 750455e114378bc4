"""Whole `replay` commands, beside a peer that reads the same file. Both may use every core."""

import resource
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import pandas as pd

from benchmarks import workload
from benchmarks.workspace import PEERS, Measured, scratch
from tests.services import environment

TRANSACTIONS, REPORTS = 200_000, 1_000_000
LABEL_DELAY = 10_000 * workload.SECONDS_APART
TRUEWARD = sys.executable, "-m", "trueward"


def _rows_per_second(command, rows, out, check):
    def spent():
        return time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, env=environment())
    seconds, cpu = (now - then for now, then in zip(spent(), before, strict=True))
    notes = {"CPU seconds": cpu} | check(pd.read_csv(out))
    out.unlink()
    return Measured(rows / seconds, notes)


@contextmanager
def fraud(job, python, scale=1):
    count = round(TRANSACTIONS * scale)
    is_fraud, columns = job.columns(count, seed=5)

    def check(scored):
        assert scored["id"].tolist() == columns["id"]
        return workload.check_scores(is_fraud[count // 2 :], scored["score"][count // 2 :])

    with scratch() as folder:
        source, out = folder / "in.csv", folder / "out.csv"
        pd.DataFrame(columns).assign(label=is_fraud.astype(int)).to_csv(source, index=False)
        ours = [*TRUEWARD, "replay", "fraud", source, "--out", out, "--no-infer"]
        ours += [f"--label-delay={LABEL_DELAY}s", f"--amount={job.amount}"]
        ours += [f"--entity={entity}" for entity in job.entities]
        peer = [python, PEERS / "polars_replay.py", source, out, LABEL_DELAY, job.amount]
        commands = {"Trueward": ours, "Polars and LightGBM": [*peer, *job.entities]}
        yield {n: partial(_rows_per_second, c, count, out, check) for n, c in commands.items()}


@contextmanager
def crowd(python, scale=1):
    frame = pd.DataFrame(workload.reports(round(REPORTS * scale), seed=6))

    def check(consensus):
        assert len(consensus) == frame["task"].nunique()
        return {}

    with scratch() as folder:
        source, out = folder / "in.csv", folder / "consensus.csv"
        frame.to_csv(source, index=False)
        ours = [*TRUEWARD, "replay", "crowd", source, "--out", folder, "--trust-majority"]
        peer = [python, PEERS / "crowdkit_replay.py", source, out]
        commands = {"Trueward": ours, "Crowd-Kit": peer}
        yield {n: partial(_rows_per_second, c, len(frame), out, check) for n, c in commands.items()}
