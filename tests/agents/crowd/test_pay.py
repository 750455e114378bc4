"""What workers are paid, and what becomes of pay that is owed."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from tests.crowd import Crowd, votes
from tests.services import Service, trueward
from trueward import CrowdModel
from trueward.agents.crowd import expiry
from trueward.agents.experts import expiry as experts_expiry
from trueward.agents.experts.settings import ExpertsSettings
from trueward.agents.settings import Pipelines
from trueward.replay.crowd.notices import notices
from trueward.streams.durations import DAY


@pytest.mark.parametrize(
    ("classes", "tasks", "per_task"), [(3, 28_000, 5), (2, 16_000, 5), (4, 40_000, 5)]
)
def test_classes_that_take_turns_by_task_are_paid_rightly(classes, tasks, per_task):
    random = np.random.default_rng(0)
    task = np.arange(tasks).repeat(per_task)
    worker = (random.integers(500, size=(tasks, 1)) + 37 * np.arange(per_task)).ravel() % 500
    slip = (random.random(len(task)) > 0.87) * random.integers(1, classes, len(task))
    frame = pd.DataFrame({"task": task + 10**6, "worker": worker, "label": (task + slip) % classes})
    rows = pd.DataFrame(CrowdModel(trust_majority=True).fit(frame).close_period())
    assert rows["unscored"].sum() == 0
    assert rows["total"].sum() / len(frame) == pytest.approx(0.87 * classes, rel=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_three_fair_workers_are_all_paid(seed):
    rows = CrowdModel().fit(votes([0.75] * 3, 200, seed=seed)[0]).close_period()
    assert [row["total"] / 200 for row in rows] == pytest.approx([1.5] * 3, abs=0.45)


@pytest.mark.parametrize("seed", [2, 3])
def test_a_guesser_is_not_the_only_one_of_three_to_be_paid(seed):
    rows = CrowdModel().fit(votes([0.85, 0.85, 0.5], 200, seed=seed)[0]).close_period()
    assert min(rows[0]["total"], rows[1]["total"]) > rows[2]["total"]


def test_two_workers_are_told_what_their_pay_waits_for():
    statuses = Counter(r["score_status"] for r in CrowdModel().fit(votes([0.9] * 2)[0]).workers())
    assert "need a third, or gold answers" in " ".join(notices({}, statuses))


def test_a_lone_class_says_where_the_rest_of_the_chance_is():
    crowd, report = Crowd(), {"task": 1, "worker": 1, "label": "owl"}
    crowd.send("reports", report)
    task = crowd.ask("GetTask", task=1)
    rest = pytest.approx(1 - task["confidence"])
    assert task["probabilities"] == {"owl": task["confidence"], "(not owl)": rest}
    assert CrowdModel().fit([report]).predict_proba([1, 2]).tolist() == [[1], [1]]


@pytest.mark.usefixtures("compiled")
def test_a_closed_period_keeps_its_rate(tmp_path):
    with Service(tmp_path) as service:
        assert service.ready().post("reports", votes([0.9] * 6, tasks=60)[0])[0] == 200

    def pay(*options):
        return trueward("crowd", "pay", "--out", "pay.csv", *options, cwd=tmp_path)

    assert "the assumption that the crowd beats" in pay("--close", "jan", "--rate", 0.02).stderr
    paid = pd.read_csv(tmp_path / "pay.csv")
    assert paid["amount"].sum() == pytest.approx(paid["total"].sum() * 0.02, rel=1e-4) != 0
    closed = (tmp_path / "pay.csv").read_text()
    (tmp_path / "pay.csv").unlink()
    assert pay("--period", "jan").returncode == 0
    assert "closed at 0.02" in pay("--period", "jan", "--rate", 1).stderr
    assert (tmp_path / "pay.csv").read_text() == closed


def test_a_period_takes_one_rate_only():
    crowd = Crowd()
    crowd.send("reports", *votes([0.8] * 6, tasks=20)[0])
    assert crowd.ask("ClosePeriod", period="jan")["rate"] is None
    assert crowd.ask("ClosePeriod", period="jan", rate=0)["rate"] == 0
    crowd.restart()
    assert crowd.ask("ClosePeriod", period="jan", rate=2).conflict
    assert crowd.ask("ClosePeriod", period="jan")["rate"] == 0
    assert crowd.ask("GetPayments")["rate"] is None


@pytest.mark.parametrize("waits", [[800], [400, 400, 400, 400]])
@pytest.mark.parametrize("resolved", [0, 300])
def test_no_timer_deletes_pay_before_it_is_closed_and_can_be_read(waits, resolved):
    reports, truth = votes([0.8] * 8)
    crowd = Crowd(trust_majority=True)
    crowd.send("reports", *reports)
    for task, label in list(truth.items())[:resolved]:
        crowd.send("outcomes", {"task": task, "label": label})
    owed = {row["worker"]: row["total"] for row in crowd.ask("GetPayments")["rows"]}
    for days in waits:
        crowd.wait(days * DAY)
        crowd.restart()
    closed = crowd.ask("ClosePeriod", period="last")
    assert {r["worker"]: r["total"] for r in closed["rows"]} == pytest.approx(owed, rel=0.03)
    crowd.wait(364 * DAY)
    assert crowd.ask("GetPayments", period="last") == closed
    crowd.wait(2 * DAY)
    assert crowd.ask("GetProject") is None


def test_what_shorter_retentions_would_end_is_counted():
    crowd = Crowd()
    crowd.send("reports", *({"task": n, "worker": 1, "probability": 0.5} for n in range(5)))
    crowd.send("outcomes", {"task": 0, "label": 1})
    crowd.ask("ClosePeriod", period="jan")
    crowd.wait(10 * DAY)
    place = crowd.store, 1, crowd.now
    assert not expiry.count_due(Pipelines(crowd={"retire_after": "11d"}).crowd, *place)
    assert expiry.count_due(Pipelines(crowd={"retire_after": "9d"}).crowd, *place) == {
        "closed pay periods": 1,
        "crowd tasks": 4,
    }
    assert not experts_expiry.count_due(ExpertsSettings(), *place)
    assert experts_expiry.count_due(ExpertsSettings(retention="9d", outcome_wait="9d"), *place) == {
        "open forecast tasks": 4,
        "closed forecast tasks": 1,
    }


def test_a_project_s_shorter_life_must_be_accepted_before_it_deletes_pay():
    crowd = Crowd()
    crowd.send("reports", *votes([0.9] * 5, tasks=20)[0])
    crowd.ask("ClosePeriod", period="jan")
    crowd.wait(10 * DAY)
    refusal = crowd.ask("SetProject", settings={"retire_after": "1d"})
    assert refusal.conflict and "1 closed pay periods, 20 crowd tasks" in refusal.cause
    crowd.wait(DAY)
    assert crowd.ask("SetProject", settings={"retire_after": "30d"})["closed_periods"] == ["jan"]
    crowd.ask("SetProject", settings={"retire_after": "1d"}, accept_deletion=True)
    crowd.wait(1)
    assert crowd.ask("GetPayments", period="jan") is None


@pytest.mark.parametrize("prior", [0.35, 0.2, 0.1, 0.02])
def test_a_prior_contradicts_the_majority_however_far_off_it_is(prior):
    crowd = Crowd(prior=prior)
    crowd.send("reports", *votes([0.85] * 10, tasks=500, shares=(0.42, 0.58))[0])
    assert crowd.ask("GetPayments").field == "prior"


def earnings(crowd):
    return {r["worker"]: r["total"] / r["reports"] for r in crowd.ask("GetPayments")["rows"]}


@pytest.mark.parametrize(
    ("shares", "prior"), [((0.7, 0.3), 0.7), ((0.6, 0.3, 0.1), {"0": 0.1, "1": 0.6, "2": 0.3})]
)
@pytest.mark.parametrize("word", ["outcomes", "trust_majority", "prior"])
def test_pay_waits_while_the_prior_contradicts_the_majority(shares, prior, word):
    reports, truth = votes([0.9] * 9 + [0.4], tasks=900, shares=shares)
    crowd = Crowd(prior=prior)
    crowd.send("reports", *reports)
    crowd.wait(400 * DAY)
    about = crowd.ask("GetProject")
    assert (about["prior_contradicts_majority"], about["majority_overturned"]) == (True, False)
    assert np.mean([label == truth[task] for task, label in crowd.labels().items()]) > 0.95
    assert {row["score_status"] for row in crowd.workers().values()} == {
        "prior-contradicts-majority"
    }
    assert crowd.ask("ClosePeriod", period="jan", rate=1).field == "prior"
    assert crowd.ask("GetProject")["closed_periods"] == []
    if word == "outcomes":
        crowd.send("outcomes", *({"task": t, "label": y} for t, y in list(truth.items())[:5]))
    else:
        right = {str(k): share for k, share in enumerate(shares)}
        crowd.ask("SetProject", settings={word: right if word == "prior" else True})
    assert not crowd.ask("GetProject")["prior_contradicts_majority"]
    pay = earnings(crowd)
    assert [pay["w0"] / len(shares), pay["w9"] / len(shares)] == pytest.approx([0.9, 0.4], abs=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_pay_and_reputation_never_name_the_classes_differently(seed):
    random = np.random.default_rng(seed)
    share, per_task = random.uniform(0.35, 0.65), random.integers(3, 9)
    accuracies = np.abs(seed % 2 - np.array([0.95, 0.1, *random.uniform(0.5, 0.9, 10)]))
    reports, _ = votes(accuracies, 500, per_task, (share, 1 - share), seed)
    for prior in (0.25, 0.75):
        for trust in ({}, {"trust_prior": True}, {"trust_majority": True}):
            rows = {r["worker"]: r for r in CrowdModel(prior=prior, **trust).fit(reports).workers()}
            first, second = rows["w0"], rows["w1"]
            is_upright = first["reputation"] > second["reputation"]
            assert "trust_prior" in trust or is_upright  # The first is with the majority.
            if first["score"] is not None and second["score"] is not None:
                assert (first["score"] > second["score"]) == is_upright
            elif "trust_majority" in trust:
                assert {first["score_status"], second["score_status"]} & {"uninformative"}
