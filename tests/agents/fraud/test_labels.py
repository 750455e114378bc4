from itertools import permutations

import numpy as np
import pytest

from tests.pipeline import START, Pipeline, traffic
from trueward.agents.fraud.review.requests import GiveVerdict
from trueward.streams.durations import DAY


def learned(pipeline):
    return tuple(pipeline.model()["labels"].values())


@pytest.mark.parametrize(
    ("label", "counts"),
    [("false", (1, 0)), (False, (1, 0)), ("0", (1, 0)), (1.0, (0, 1)), (" Yes", (0, 1))],
)
def test_a_label_means_what_it_says(label, counts):
    pipeline = Pipeline()
    pipeline.score({"id": 7})
    assert pipeline.label("7", label) == {"id": "7", "status": "joined"}
    assert learned(pipeline) == counts


@pytest.mark.parametrize("label", [None, 2, -1, 0.5, "maybe", [1], {}])
def test_any_other_label_is_refused(label):
    pipeline = Pipeline()
    pipeline.score({"id": "a"})
    assert pipeline.label("a", label).field == "label"
    assert learned(pipeline) == (0, 0)


def test_a_repeated_label_counts_once_and_a_correction_replaces_it():
    pipeline = Pipeline()
    pipeline.score({"id": "a", "x": 1})
    pipeline.send("labels", *[{"id": "a", "label": 0}] * 2)
    pipeline.label("a", 0)
    assert (learned(pipeline), pipeline.model()["model_version"]) == ((1, 0), 1)
    pipeline.wait(10)
    pipeline.label("a", 1, sent_at=START + 9)
    pipeline.label("a", 0, sent_at=START + 5)  # Overtaken on its way.
    assert learned(pipeline) == (0, 1)


@pytest.mark.parametrize("ahead", [1, 3000, 1e10])
@pytest.mark.parametrize("when", ["joined", "early", "same batch"])
def test_a_label_dated_in_the_future_can_be_corrected(ahead, when):
    pipeline = Pipeline()
    if when != "early":
        pipeline.score({"id": "a"})
    wrong, right = {"id": "a", "label": 1}, {"id": "a", "label": "legit"}
    if when == "same batch":
        pipeline.send("labels", wrong, right, sent_at=[START + ahead, START])
    else:
        pipeline.send("labels", wrong, sent_at=START + ahead)
        pipeline.send("labels", right)
    pipeline.score({"id": "a"})
    pipeline.label("a", 1, sent_at=START - 5)  # Older than the correction, which still stands.
    assert (pipeline.explain("a")["label"], learned(pipeline)) == (0, (1, 0))


def test_an_early_label_waits_and_does_not_affect_its_own_score():
    waiting, plain = Pipeline().train(), Pipeline().train()
    assert waiting.label("a", 1)["status"] == "waiting"
    waiting.wait(6 * DAY)
    waiting.restart()
    assert waiting.score({"id": "a", "risk": 0}) == plain.score({"id": "a", "risk": 0})
    assert learned(waiting)[1] == learned(plain)[1] + 1
    waiting.wait(2 * DAY)
    assert waiting.explain("a")["label"] == 1
    assert not waiting.letters


def test_a_label_whose_transaction_never_comes_is_dead_lettered_without_its_extras():
    pipeline = Pipeline()
    pipeline.send("labels", {"id": "a", "label": True, "card": "4111"})
    pipeline.wait(7 * DAY)
    [letter] = pipeline.letters
    assert (letter["field"], letter["event"]) == ("id", '{"id":"a","label":1}')
    assert "transactions" not in pipeline.stored()


def test_a_late_label_is_learned_with_the_features_of_scoring_time():
    pipeline = Pipeline(entities=["card"])
    pipeline.score({"id": "first", "card": "c"})
    pipeline.send("transactions", *({"id": i, "card": "c"} for i in range(50)))
    pipeline.wait(40 * DAY)
    pipeline.label("first", 1)
    means = {feature["field"]: feature["mean"] for feature in pipeline.model()["features"]}
    assert means["card.decayed_count_30d"] == 0


def test_maturity_keeps_the_score_at_the_true_rate_when_only_fraud_is_reported():
    pipeline, random = Pipeline(maturity="30d"), np.random.default_rng(0)
    scores = []
    for day in range(45):
        ids = [f"{day}-{i}" for i in range(400)]
        scores.append(pipeline.send("transactions", *({"id": id_} for id_ in ids))[0]["score"])
        pipeline.wait(DAY)
        pipeline.send("labels", *({"id": i, "label": 1} for i in ids if random.random() < 0.05))
    assert max(scores) < 0.1
    assert np.mean(scores[33:]) == pytest.approx(0.05, abs=0.015)


def test_a_declined_transaction_never_matures_as_honest():
    pipeline = Pipeline(maturity="1d").train()
    pipeline.wait(DAY)
    honest, fraud = learned(pipeline)
    decisions = pipeline.send("transactions", *traffic(200, seed=1, prefix="silent")[0])
    declined = [d["id"] for d in decisions if d["decision"] == "decline"]
    pipeline.wait(DAY)
    assert declined
    assert learned(pipeline) == (honest + 200 - len(declined), fraud)
    pipeline.label(declined[0], 0)
    assert learned(pipeline)[0] == honest + 201 - len(declined)


def test_fraud_reported_after_maturity_corrects_the_assumption():
    pipeline = Pipeline(maturity="1d")
    pipeline.score({"id": "a"})
    pipeline.wait(2 * DAY)
    assert learned(pipeline) == (1, 0)
    pipeline.label("a", 1)
    assert learned(pipeline) == (0, 1)


def test_restarts_change_nothing():
    steady, restarted = Pipeline(entities=["card"]), Pipeline(entities=["card"])
    for round_ in range(5):
        for pipeline in (steady, restarted):
            pipeline.train(100, seed=round_, prefix=f"{round_}-")
        restarted.restart()
    # A new process opens a layout of its own, so the same records are other bytes.
    packed = {"transactions", "layouts", "open-layouts", "retained-layouts", "retained", "immature"}
    packed.add("immature-index")  # Its buckets are narrow until it has seen how labels come.
    for name in steady.stored().keys() - packed:
        assert steady.stored()[name] == restarted.stored()[name], name
    for id_ in map(bytes.decode, steady.stored()["transactions"]):
        assert steady.explain(id_) == restarted.explain(id_)


CHARGEBACK = {"label": 1, "source": "Chargeback"}
CLEARED = {"label": 0, "source": "analyst"}


@pytest.mark.parametrize("when", ["joined", "early", "same batch"])
@pytest.mark.parametrize(
    ("labels", "stands"),
    [
        ([CHARGEBACK, CLEARED], (1, "chargeback")),
        ([{"label": 1}, CLEARED], (1, None)),
        ([CHARGEBACK, {"label": 0}], (1, "chargeback")),
        ([CHARGEBACK, {"label": 1, "source": "analyst"}, CLEARED], (1, "chargeback")),
        ([CHARGEBACK, CLEARED | {"force": True}], (0, "analyst")),
    ],
)
def test_rank_decides_in_any_order(labels, stands, when):
    for order in permutations({"id": "a"} | label for label in labels):
        pipeline = Pipeline()
        if when != "early":
            pipeline.score({"id": "a", "country": "NZ"})
        for batch in [order] if when == "same batch" else zip(order):
            pipeline.wait(1)
            pipeline.send("labels", *batch)
        pipeline.score({"id": "a", "country": "NZ"})
        found = pipeline.explain("a")
        assert (found["label"], found["label_source"]) == stands
        assert found["inputs"] == {"country": "NZ"}
        assert learned(pipeline) == (1 - stands[0], stands[0])


@pytest.mark.parametrize("when", ["joined", "early", "same batch"])
@pytest.mark.parametrize(
    ("sent", "stands"),
    [
        ([(0, "chargeback"), (1, "bank"), (0, "analyst")], (1, "bank")),
        ([(1, "bank"), (0, "chargeback"), (0, "analyst")], (0, "chargeback")),
        ([(1, "chargeback"), (0, "chargeback"), (1, "analyst")], (1, "analyst")),
        ([(1, "bank"), (0, "chargeback"), (1, "analyst"), (0, "analyst")], (0, "chargeback")),
    ],
)
def test_labels_that_arrive_out_of_order_end_as_they_would_in_order(sent, stands, when):
    pipeline = Pipeline()
    for id_, order in enumerate(permutations(enumerate(sent))):
        labels = [{"id": id_, "label": value, "source": source} for _, (value, source) in order]
        times = [pipeline.now - 10 + second for second, _ in order]
        if when != "early":
            pipeline.score({"id": id_})
        if when == "same batch":
            pipeline.send("labels", *labels, sent_at=times)
        else:
            for label, time in zip(labels, times, strict=True):
                pipeline.send("labels", label, sent_at=time)
        pipeline.score({"id": id_})
        found = pipeline.explain(str(id_))
        assert (found["label"], found["label_source"]) == stands
    assert learned(pipeline)[1 - stands[0]] == 0


@pytest.mark.parametrize("when", ["joined", "early", "same batch"])
def test_labels_sent_at_one_instant_count_in_their_order_of_arrival(when):
    pipeline, sent = Pipeline(), [(0, "chargeback"), (1, "bank"), (0, "analyst")]
    labels = [{"id": "a", "label": value, "source": source} for value, source in sent]
    if when != "early":
        pipeline.score({"id": "a"})
    for batch in [labels] if when == "same batch" else [labels[:2], labels[2:]]:
        pipeline.send("labels", *batch, sent_at=pipeline.now)
    pipeline.score({"id": "a"})
    found = pipeline.explain("a")
    assert (found["label"], found["label_source"]) == (1, "bank")


def test_a_source_corrects_itself_and_an_overruled_label_is_told_so():
    pipeline = Pipeline()
    pipeline.score({"id": "a"})
    labels = CHARGEBACK, CLEARED, CHARGEBACK | {"label": 0}
    statuses = [pipeline.send("labels", {"id": "a"} | label)[0]["status"] for label in labels]
    assert statuses == ["joined", "overruled", "joined"]
    assert learned(pipeline) == (1, 0)


def test_a_verdict_needs_force_to_clear_a_chargeback():
    pipeline = Pipeline()
    pipeline.score({"id": "a"})
    pipeline.send("labels", {"id": "a"} | CHARGEBACK)
    refusal = pipeline.call(GiveVerdict(id="a", verdict="honest"))
    assert refusal.conflict
    assert "chargeback" in refusal.cause
    assert pipeline.call(GiveVerdict(id="a", verdict="honest", force=True))["label"] == 0
    assert learned(pipeline) == (1, 0)
