"""Alpha, calibration, recent accuracy and confusion matrices, through each interface."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.crowd import report, served, votes
from trueward import CrowdModel
from trueward.cli import program

STEADY = [0.92] + [0.8] * 4


def with_a_fall():
    """The worker w0 guesses on the last 231 tasks."""
    before, after = votes(STEADY, 400)[0], votes([0.5, *STEADY[1:]], 231, seed=1)[0]
    return before + [each | {"task": f"late-{each['task']}"} for each in after]


def test_a_fall_shows_live_and_outlasts_a_refit_and_a_restart():
    crowd = served(with_a_fall(), batch=50)
    crowd.rest()
    crowd.restart()
    [row] = crowd.ask("ListWorkers", flag="declining")["rows"]
    assert (row["worker"], row["recent_accuracy"]) == ("w0", pytest.approx(0.5, abs=0.12))
    assert row["accuracy"] > 0.7
    crowd.send("reports", report("new", "w0", "0"), report("new", "w1", "1"))
    assert crowd.ask("GetTask", task="new")["label"] == "1"


def test_the_service_the_replay_and_python_tell_the_same(tmp_path):
    pd.DataFrame(reports := with_a_fall()).to_csv(tmp_path / "in.csv", index=False)
    command = ["replay", "crowd", str(tmp_path / "in.csv"), "--out", str(tmp_path)]
    printed = CliRunner().invoke(program, command).output
    crowd, model = served(reports, batch=5000), CrowdModel().fit(reports)
    about, worker = crowd.ask("GetProject"), crowd.ask("GetWorker", worker="w0")
    assert (about["alpha"], about["calibration"]) == (model.alpha(), model.calibration())
    assert f"alpha is {model.alpha():.3f}" in printed
    assert "0 gold answers are too few" in printed
    assert "fallen for w0" in printed

    row = pd.read_csv(tmp_path / "workers.csv", index_col="worker").loc["w0"]
    assert (row["flag"], row["recent_accuracy"]) == ("declining", worker["recent_accuracy"])
    table = pd.DataFrame(reports).pivot(index="task", columns="worker", values="label")
    agreement = table.drop(columns="w0").eq(table["w0"], axis=0).mean(axis=None)
    assert [row["agreement"], worker["agreement"]] == pytest.approx([agreement] * 2, abs=1e-6)
    cells = pd.read_csv(tmp_path / "confusion.csv", index_col=["worker", "truth", "label"])
    assert cells["share"]["w0", 1, 0] == worker["confusion"]["1"]["0"]
    assert model.confusion("w0") == worker["confusion"]


def test_a_project_says_when_it_has_enough_gold_answers():
    reports, truth = votes([0.8] * 12)
    crowd, gold = served(reports), [{"task": t, "label": y} for t, y in truth.items()]
    crowd.send("outcomes", *gold[:10])
    assert not crowd.ask("GetProject")["calibration"]["enough_outcomes"]
    crowd.send("outcomes", *gold[10:200])
    found = crowd.ask("GetProject")["calibration"]
    assert (found["enough_outcomes"], found["outcomes"]) == (True, 200)
    assert [found["accuracy"], found["confidence"]] == pytest.approx([0.945] * 2, abs=0.04)


def test_one_report_has_no_alpha_agreement_or_matrix():
    model = CrowdModel().fit([report("t", "ann", "cat")])
    [row] = model.workers()
    assert (model.alpha(), row["agreement"], row["recent_accuracy"]) == (None, None, None)
    assert model.confusion("ann") == {}
    with pytest.raises(ValueError, match="no reports"):
        model.confusion("bo")


def test_forecasts_have_an_alpha_by_their_distances():
    said = {"a": (0.1, 0.3), "b": (0.7, 0.9)}
    model = CrowdModel().fit(
        [{"task": t, "worker": w, "probability": said[t][w]} for t in said for w in (0, 1)]
    )
    assert (model.alpha(), model.calibration()) == (pytest.approx(0.85), None)
    assert [row["agreement"] for row in model.workers()] == pytest.approx([0.96] * 2)
