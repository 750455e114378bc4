"""Forecasts are scored over the time that their question was open, whichever way they come."""

import numpy as np
import pandas as pd
import pytest

from tests.app.replay.test_crowd_exports import run
from tests.crowd import Crowd
from tests.pipeline import START
from trueward import CrowdModel
from trueward.agents.experts.admin import describe_experts

DAY, TASKS = 86_400, 30
LATE = DAY - 60
SCORES = {"steady": 1 - 0.3**2, "turncoat": 0.19 + 0.8099 / 1440, "sniper": 0.75 + 0.2499 / 1440}


def history(start=START - 100 * DAY):
    """One is fairly right all day, one wrong until the last minute, and one silent until then."""
    plan = (
        ("steady", 0.7, 0),
        ("turncoat", 0.1, 0),
        ("turncoat", 0.99, LATE),
        ("sniper", 0.99, LATE),
    )
    reports = [
        {"task": t, "worker": w, "probability": p if t % 2 else 1 - p, "time": start + t * DAY + s}
        for t in range(TASKS)
        for w, p, s in plan
    ]
    return reports, [
        {"task": t, "label": t % 2, "time": start + (t + 1) * DAY} for t in range(TASKS)
    ]


def assert_timed(crowd):
    workers = crowd.workers()
    assert {name: row["score"] for name, row in workers.items()} == pytest.approx(SCORES, abs=1e-5)
    assert list(workers) == ["steady", "sniper", "turncoat"]
    experts = describe_experts(crowd.store, 1, "default")["experts"]
    assert {e["expert"]: 1 - e["brier"] for e in experts} == pytest.approx(SCORES)
    assert (experts[0]["expert"], experts[0]["weight"] > 0.9) == ("steady", True)


def test_live_forecasts_count_from_their_arrival_whatever_time_they_claim():
    crowd, (reports, outcomes) = Crowd(), history()
    for task, outcome in enumerate(outcomes):
        own = [report | {"time": crowd.now} for report in reports[4 * task : 4 * task + 4]]
        crowd.send("reports", *own[:2])
        crowd.wait(LATE)
        crowd.send("reports", *own[2:], own[1] | {"time": own[1]["time"] - 1})
        crowd.restart() if task % 10 == 0 else None
        crowd.wait(60)
        crowd.send("outcomes", outcome | {"time": None})
    crowd.rest()
    assert_timed(crowd)
    paid = {row["worker"]: row["total"] / TASKS for row in crowd.ask("GetPayments")["rows"]}
    assert paid == pytest.approx(SCORES, abs=1e-5)


@pytest.mark.parametrize("outcomes_first", [False, True])
def test_history_goes_by_its_own_times_in_any_order(outcomes_first):
    crowd, (reports, outcomes) = Crowd(), history()
    for kind, events in [("reports", reports[::-1]), ("outcomes", outcomes)][
        :: 1 - 2 * outcomes_first
    ]:
        crowd.send(kind, *events)
        crowd.wait(1)
    crowd.wait(700)
    workers, experts = crowd.workers(), describe_experts(crowd.store, 1, "default")["experts"]
    assert {name: row["score"] for name, row in workers.items()} == pytest.approx(SCORES, abs=1e-5)
    assert {e["expert"]: 1 - e["brier"] for e in experts} == pytest.approx(SCORES)


def test_forecasts_sent_together_are_paid_alike():
    crowd = Crowd()
    for worker in "abc":
        crowd.send("reports", {"task": "t", "worker": worker, "probability": 0.9})
        crowd.wait(2)
    crowd.send("outcomes", {"task": "t", "label": 1})
    assert [row["score"] for row in crowd.workers().values()] == [0.99] * 3


@pytest.mark.parametrize("dated", [True, False])
def test_files_and_frames_are_scored_alike(tmp_path, dated):
    reports, outcomes = map(pd.DataFrame, history())
    outcomes = outcomes if dated else outcomes.drop(columns="time")
    expected = SCORES if dated else {"steady": 0.91, "turncoat": 0.19, "sniper": 0.75}
    reports.to_csv(tmp_path / "r.csv"), outcomes.to_csv(tmp_path / "o.csv")
    files = tmp_path / "r.csv", "--outcomes", tmp_path / "o.csv", "--out"
    run("replay", "crowd", *files, tmp_path)
    for rows in (
        pd.read_csv(tmp_path / "workers.csv").to_dict("records"),
        CrowdModel().fit(reports, outcomes).workers(),
    ):
        assert {row["worker"]: row["score"] for row in rows} == pytest.approx(expected, abs=1e-5)
    table = run("replay", "experts", *files, tmp_path / "out.csv").splitlines()[-3:]
    assert table[0].startswith("steady")
    assert {w[0]: 1 - float(w[4]) for w in map(str.split, table)} == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("lean", [-0.6, 0.6])
def test_weights_do_not_amplify_a_lean_that_the_crowd_shares(lean):
    random = np.random.default_rng(3)
    truth, (tasks, workers) = random.normal(0, 1.3, 100), np.indices((100, 30)).reshape(2, -1)
    skill, bias = random.random(30), random.normal(lean, 0.6, 30)
    said = 1 / (
        1 + np.exp(-skill[workers] * truth[tasks] - bias[workers] - random.normal(size=3000))
    )
    model = CrowdModel().fit(pd.DataFrame({"task": tasks, "worker": workers, "probability": said}))
    pools = model.predict_proba(range(100))[:, 1], said.reshape(100, 30).mean(axis=1)
    ours, plain = (np.mean((pool - 1 / (1 + np.exp(-truth))) ** 2) for pool in pools)
    assert ours < plain
