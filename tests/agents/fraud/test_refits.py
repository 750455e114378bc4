import threading

from tests.pipeline import Pipeline, traffic
from trueward.agents.fraud.learning import seeding, stored_model
from trueward.agents.fraud.processor import FraudProcessor
from trueward.models.ensemble import refit
from trueward.models.features.rows import number_key
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State


def scores(pipeline, prefix):
    return [d["score"] for d in pipeline.send("transactions", *traffic(50, 9, prefix)[0])]


def finish_refit(pipeline):
    stored_model._fitter.submit(int).result()
    pipeline.wait(1)


def test_a_restart_changes_neither_the_trees_nor_the_next_refit():
    steady, restarted = Pipeline().train(500), Pipeline().train(500)
    restarted.restart()
    for pipeline in (steady, restarted):
        pipeline.train(300, seed=1, prefix="more")
    assert steady.model()["members"]["trees"] > 0
    assert scores(steady, "a") == scores(restarted, "a")


def test_scoring_and_learning_go_on_while_a_refit_runs(monkeypatch):
    release, fit = threading.Event(), refit.fit_forest
    monkeypatch.setattr(refit, "fit_forest", lambda *a: release.wait(30) and fit(*a))
    pipeline = Pipeline(refit_inline=False).train(300)
    pipeline.wait(1)
    pipeline.train(100, prefix="meanwhile").wait(1)
    assert pipeline.model()["members"]["trees"] == 0
    release.set()
    finish_refit(pipeline)
    assert pipeline.model()["members"]["trees"] > 0


def test_a_failed_refit_is_logged_and_tried_again_later(monkeypatch, caplog):
    pipeline = Pipeline(refit_inline=False).train(300)
    with monkeypatch.context() as patch:
        patch.setattr(refit, "fit_forest", lambda *a: 1 / 0)
        pipeline.wait(1)
        finish_refit(pipeline)
    assert "could not be refitted" in caplog.text
    pipeline.wait(3600)
    finish_refit(pipeline)
    assert pipeline.model()["members"]["trees"] > 0


def test_another_worker_scores_with_the_same_trees():
    pipeline, shards = Pipeline(), Shards(2, frozenset({1}))
    follower = FraudProcessor(pipeline.settings, b"key", pipeline.store, shards)
    pipeline.train(500)
    state = State(pipeline.store, shards, pipeline.now)
    follower.on_timer(state)
    event = b'{"id": "a", "risk": 1.5, "country": "NZ"}'
    [theirs] = follower.process([Event("transactions", event, 0.0)], state)
    assert str(pipeline.score(event)["score"]).encode() in theirs


def test_seeding_carries_the_trees_and_their_sample():
    replayed, live = Pipeline().train(800), Pipeline().train(100, seed=5, prefix="old")
    model = seeding.model_seed(replayed.store, replayed.settings, replace=True)
    for event in (model, *seeding.sample_seeds(replayed.store)):
        assert live.send(event.kind, event.body) == [{}]
    live.restart()
    for pipeline in (replayed, live):
        pipeline.train(300, seed=1, prefix="more")
    assert scores(live, "a") == scores(replayed, "a")


def test_reasons_include_what_only_the_trees_see():
    pipeline, (transactions, _) = Pipeline(), traffic(1500, fraud_share=0)
    for start in range(0, 1500, 100):
        pipeline.send("transactions", *(batch := transactions[start : start + 100]))
        pipeline.send("labels", *({"id": t["id"], "label": abs(t["risk"]) > 1.5} for t in batch))
    for risk in (-2, 2):
        pipeline.score({"id": risk, "risk": risk, "amount": 20})
        [reason, *_] = pipeline.explain(str(risk))["reasons"]
        assert (reason["field"], reason["effect"] > 3) == ("risk", True)


def test_a_floor_is_stored_with_the_trees():
    pipeline = Pipeline(cheap=["amount"]).train(500)
    before = scores(pipeline, "a")
    pipeline.restart()
    assert scores(pipeline, "b") == before != scores(Pipeline().train(500), "a")


def test_a_linear_learner_that_takes_over_has_no_floor():
    floored, usual = Pipeline(cheap=["risk"]).train(100), Pipeline().train(100)
    assert floored.processor.learner.live.model.floor.is_set
    for pipeline in (floored, usual):
        pipeline.restart(learner="plain")
    assert scores(floored, "a") == scores(usual, "a")


def test_a_change_to_the_cheap_fields_waits_for_no_label():
    pipeline = Pipeline().train(300)
    pipeline.refit_inline = False
    for cheap, left_out in ((["risk"], 1), (["risk", "country"], 2), ([], 0)):
        pipeline.restart(cheap=cheap)
        pipeline.wait(1)
        finish_refit(pipeline)
        model = pipeline.processor.learner.live.model
        assert len(model.floor.forest.keys) == (left_out and len(model.forest.keys) - left_out)
        assert not model.refit_is_due


def test_a_fixed_feature_of_a_cheap_field_stays_in_the_floor():
    pipeline = Pipeline(entities=["card"], cheap=["amount"], fixed=["card.max_amount_1d"])
    keys = pipeline.train(200).processor.learner.live.model.floor.forest.keys
    assert number_key("card.max_amount_1d") in keys
    assert number_key("card.mean_amount_1d") not in keys
