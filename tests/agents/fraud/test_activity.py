import json

import numpy as np
import pytest

from tests.pipeline import Pipeline, traffic
from trueward.agents.alarms.monitor import recent_alarms
from trueward.agents.fraud.admin.overview import overview
from trueward.models.evaluation import average_precision
from trueward.streams.durations import DAY
from trueward.streams.runtime.metrics import REGISTRY


def look(pipeline, span="day"):
    found = overview(pipeline.settings, pipeline.store, 1, span, pipeline.now)
    return json.loads(json.dumps(found, allow_nan=False))


@pytest.mark.parametrize("span", ["quarter-hour", "day", "month"])
def test_the_figures_are_those_of_the_decisions_and_labels_through_restarts(span):
    pipeline, (transactions, labels), answers = Pipeline(learner="plain"), traffic(1000), []
    for start in range(0, 1000, 50):
        answers += pipeline.send("transactions", *transactions[start : start + 50])
        pipeline.label(f"t{start}", 1 - labels[start]["label"])  # Corrected next.
        pipeline.send("labels", *labels[start : start + 50])
        pipeline.wait(35)
        pipeline.restart()
    found, y = look(pipeline, span), np.array([label["label"] for label in labels])
    flagged = np.array([answer["decision"] != "approve" for answer in answers])
    assert found["totals"]["traffic"]["approve"] == (~flagged).sum()
    assert sum(found["series"]["traffic"]["transactions"]) == 1000
    assert (sum(found["scores"]["transactions"]), sum(found["scores"]["fraud"])) == (1000, y.sum())
    quality = found["totals"]["quality"]["live"]
    assert quality["precision"] == pytest.approx(y[flagged].mean())
    assert quality["recall"] == pytest.approx(flagged[y == 1].mean())
    exact = average_precision(y, [answer["score"] for answer in answers])
    assert quality["average_precision"] == pytest.approx(exact, abs=0.03)
    assert found["series"]["weights"]["linear"][-1] == 1
    gauge = REGISTRY.get_sample_value(
        "trueward_model_quality", {"model": "live", "measure": "recall"}
    )
    assert gauge == quality["recall"]


@pytest.mark.parametrize("maturity", [None, "1h"])
@pytest.mark.parametrize("gap", [0, 30, 1000, 2 * DAY, 40 * DAY])
def test_a_correction_takes_the_old_label_from_its_own_time(gap, maturity):
    flag_all = {"by": "score", "review_above": 0, "decline_above": 1}
    pipeline = Pipeline(maturity=maturity).train(300).set(thresholds=flag_all)
    pipeline.wait(40 * DAY)
    pipeline.wait(40 * DAY)
    pipeline.send("transactions", *({"id": id_, "shop": "x"} for id_ in "abc"))
    pipeline.wait(3600)
    pipeline.label("a", 1)
    pipeline.label("a", 0)
    pipeline.wait(gap / 2)
    pipeline.label("a", 0)  # A repeat is not counted anew.
    pipeline.wait(gap / 2)
    pipeline.restart()
    for id_, label in [("a", 1), ("b", 0), ("b", 1), ("c", 1), ("c", 0)]:
        pipeline.label(id_, label)
    for span in ("quarter-hour", "day", "month"):
        found = look(pipeline, span)
        quality = found["totals"]["quality"]["live"]
        assert (quality["labels"], quality["precision"]) == (3, pytest.approx(2 / 3))
        assert sum(found["series"]["quality"]["live"]["labels"]) == 3
    assert pipeline.explain("a")["inputs"]["shop"] == "x"


def test_a_correction_leaves_the_labels_of_its_own_time_alone():
    pipeline = Pipeline()
    pipeline.send("transactions", {"id": "old"}, {"id": "new"})
    pipeline.label("old", 0)
    pipeline.wait(2 * DAY)
    pipeline.send("labels", {"id": "old", "label": 1}, {"id": "new", "label": 0})
    quality = look(pipeline)["totals"]["quality"]["live"]
    assert (quality["labels"], quality["frauds"]) == (2, 1)


def test_old_activity_drops_out_and_its_storage_is_bounded():
    pipeline = Pipeline(learner="plain")
    for i in range(600):
        pipeline.score({"id": i})
        pipeline.now += 7210
    assert look(pipeline)["totals"]["traffic"]["transactions"] == 11
    assert look(pipeline)["totals"]["quality"]["live"]["precision"] is None
    assert len(pipeline.stored()["activity"]) <= 1 + 90 + 144 + 120


def test_a_shadow_learns_and_is_judged_but_changes_no_decision():
    plain, shadowed = Pipeline().train(300), Pipeline().train(300)
    everything = {"by": "score", "review_above": 0, "decline_above": 0}
    shadowed.set(shadow={"learner": "plain", "thresholds": everything}).restart()
    for pipeline in (plain, shadowed):
        pipeline.train(300, seed=1, prefix="more")
    assert shadowed.score({"id": "a", "risk": 1}) == plain.score({"id": "a", "risk": 1})
    assert shadowed.explain("a")["shadow"]["decision"] == "decline"
    quality = look(shadowed)["totals"]["quality"]
    assert [quality[m]["labels"] for m in ("live", "shadow", "live_beside_shadow")] == [
        600,
        300,
        300,
    ]
    assert quality["shadow"]["recall"] == 1 and quality["shadow"]["average_precision"] > 0.8
    assert not shadowed.set(shadow=None).stored().keys() & {"shadow", "shadow-sample"}


def test_a_shadow_with_the_live_settings_scores_as_the_live_model_does():
    pipeline = Pipeline().train(300).set(shadow={}).train(300, seed=1, prefix="more")
    score = pipeline.score({"id": "a", "risk": 1})["score"]
    assert pipeline.explain("a")["shadow"]["score"] == pytest.approx(score, rel=1e-5)


def test_drift_and_a_rise_in_loss_raise_alarms_and_steady_traffic_does_not():
    pipeline = Pipeline(learner="plain")
    for step in range(40):
        transactions, labels = traffic(200, step, f"{step}-")
        if step == 30:
            assert not recent_alarms(pipeline.store, 1)
        if step >= 30:
            transactions = [t | {"risk": 0.0, "country": "NZ"} for t in transactions]
        pipeline.send("transactions", *transactions)
        pipeline.send("labels", *labels)
        pipeline.wait(DAY)
    raised = {(alarm["family"], alarm["stream"]) for alarm in recent_alarms(pipeline.store, 1)}
    assert {("model-loss", "fraud"), ("feature-drift", "risk")} <= raised
    assert ("feature-drift", "amount") not in raised
