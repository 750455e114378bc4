"""Replays of files that mark only fraud, or say when each label came."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from typer.testing import CliRunner

from tests.pipeline import traffic
from trueward.cli import program


@pytest.fixture
def frame():
    transactions, labels = traffic(1500)
    rows = pd.DataFrame(transactions).merge(pd.DataFrame(labels)).drop(columns="card")
    return rows.assign(time=1.7e9 + 60 * rows.index)


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(rows, *options):
        rows.to_csv("in.csv", index=False)
        arguments = ["replay", "fraud", "in.csv", "--out", "out.csv", *options]
        result = CliRunner().invoke(program, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return pd.read_csv("out.csv")["score"], result.stdout

    return run


@pytest.mark.parametrize(("delay", "dropped"), [("2h", []), ("100", []), ("100", ["time"])])
def test_a_file_that_marks_only_fraud_needs_no_setting(replay, frame, delay, dropped):
    marked = frame.assign(label=frame["label"].replace(0, np.nan)).drop(columns=dropped)
    scores, said = replay(marked, "--label-delay", delay)
    assert average_precision_score(frame["label"][500:], scores[500:]) > 0.8
    assert scores[500:].mean() == pytest.approx(0.2, abs=0.04)
    printed = float(said.split("average precision")[1].split()[0])
    assert printed == pytest.approx(average_precision_score(frame["label"], scores), abs=2e-4)
    assert "estimated from" in said


def test_each_label_comes_at_its_own_time(replay, frame):
    frame["came"] = frame["time"] + 60 * np.random.default_rng(0).integers(0, 400, len(frame))
    later = frame["came"] > frame["time"][1000]
    flipped = frame.assign(label=frame["label"].mask(later, 1 - frame["label"]))
    first, second = (replay(rows, "--label-time", "came")[0] for rows in (frame, flipped))
    assert 1000 < (first != second).idxmax() <= 1020
