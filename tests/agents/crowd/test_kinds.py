"""A kind of task that is registered from one module works wherever the built-in ones do."""

import pickle

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.agents.crowd.toy_kind import Guesses
from tests.crowd import Crowd
from trueward import CrowdModel
from trueward.agents.crowd.kinds import KINDS, register
from trueward.agents.crowd.warm_up import warm_up
from trueward.cli import program

GUESSES = [
    {"task": f"t{task}", "worker": worker, "guess": task + error}
    for task in range(10)
    for worker, error in (("ann", 0), ("bo", -1), ("cy", 4))
]


@pytest.fixture(autouse=True)
def registered():
    register(Guesses)
    yield
    del KINDS["guesses"]


@pytest.fixture
def crowd():
    crowd = Crowd()
    assert crowd.send("reports", *GUESSES) == [{"status": "stored"}] * 30
    return crowd


def test_it_is_fitted_shown_published_and_stored(crowd):
    warm_up()
    row = {"task": "t2", "median": 2, "range": 5, "state": "needs-reports", "reports": 3}
    for _ in range(2):
        assert crowd.ask("GetProject")["kind"] == "guesses"
        assert crowd.ask("GetTask", task="t2") == row | {"project": "default"}
        assert list(crowd.workers()) == ["ann", "bo", "cy"]
        crowd.restart()
    assert row | {"project": "default"} in crowd.topics["consensus"]
    crowd.send("reports", *({"task": "t2", "worker": w, "guess": 2} for w in ("bo", "cy")))
    assert crowd.ask("GetTask", task="t2")["state"] == "settled"


def test_it_is_scored_and_paid_by_its_outcomes(crowd):
    crowd.send("outcomes", {"task": "t0", "label": 4.5})
    rows = crowd.ask("ClosePeriod", period="jan")["rows"]
    assert {row["worker"]: row["total"] for row in rows} == {"ann": -4.5, "bo": -14.5, "cy": -36.5}
    crowd.restart()
    task = crowd.ask("GetTask", task="t0")
    assert (task["median"], task["state"], crowd.ask("GetPayments")["rows"]) == (
        4.5,
        "resolved",
        [],
    )


def test_it_refuses_bad_answers_other_kinds_and_late_changes(crowd):
    crowd.send("outcomes", {"task": "t0", "label": 1}, {"task": 1, "label": "x", "project": "new"})
    crowd.wait(1)
    report = {"task": "t0", "worker": "ann"}
    bad = (
        {"guess": "many"},
        {"label": "cat", "task": 99},
        {"guess": 1},
        {"guess": 1, "project": "new"},
    )
    refusals = crowd.send("reports", *(report | fields for fields in bad))
    assert [refusal.field for refusal in refusals] == ["guess", "label", "time", "label"]
    assert crowd.send("outcomes", {"task": "t1", "label": "cat"})[0].cause == "must be a number"


def test_its_tasks_are_assigned_and_retire_and_its_workers_are_erased(crowd):
    assert len(crowd.ask("Assign", worker="di", count=2)) == 2
    assert crowd.ask("EraseWorker", worker="cy") == {"erased_reports": 10}
    crowd.ask("SetProject", settings={"max_reports": 10})
    crowd.send("reports", GUESSES[-2])
    task = crowd.ask("GetTask", task="t0")
    assert (task["median"], task["state"]) == (-0.5, "retired")


def test_it_is_replayed_and_modelled_in_python(tmp_path):
    pd.DataFrame(GUESSES).to_csv(tmp_path / "in.csv", index=False)
    arguments = ["replay", "crowd", str(tmp_path / "in.csv"), "--out", str(tmp_path)]
    assert CliRunner().invoke(program, arguments, catch_exceptions=False).exit_code == 0
    consensus = pd.read_csv(tmp_path / "consensus.csv").drop(columns="project")
    assert consensus["median"].tolist() == list(range(10))
    model = CrowdModel().fit(GUESSES)
    assert model.consensus() == consensus.to_dict("records")
    assert pickle.loads(pickle.dumps(model)).consensus() == model.consensus()
