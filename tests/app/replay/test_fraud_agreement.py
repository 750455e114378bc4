"""A replay, the embedded service and `FraudModel` give the same events the same scores."""

import json
import time

import pytest

from tests.pipeline import Pipeline, traffic
from tests.services import Service
from trueward import FraudModel
from trueward.agents.fraud.learning import stored_model
from trueward.agents.fraud.settings import FraudSettings
from trueward.replay.fraud.replay import LabelDelay, Replay
from trueward.streams.files import Chunk

KEY = "a key for these tests"


def replayed(count, **settings):
    """The scores, and the transactions and labels of each step."""
    transactions, labels = traffic(count)
    transactions = [t | {"time": 1.7e9 + 60 * i} for i, t in enumerate(transactions)]
    rows = [t | label for t, label in zip(transactions, labels, strict=True)]
    chunk = Chunk(range(count), 0.0, {name: [row[name] for row in rows] for name in rows[0]})
    scores, steps = [], []
    for scored in Replay(FraudSettings(**settings), KEY.encode(), LabelDelay()).run([chunk]):
        step = slice(len(scores), len(scores) + len(scored.ids))
        steps.append((transactions[step], labels[step]))
        scores += scored.scores.tolist()
    assert max(scores) > 10 * scores[0]  # It has learned.
    return pytest.approx(scores, abs=1e-9), steps


def sent(send, steps):
    scores = []
    for transactions, labels in steps:
        scores += [decision["score"] for decision in send("transactions", transactions)]
        send("labels", labels)
    return scores


def served(folder, steps, **variables):
    with Service(folder, entity_key=KEY, **variables) as service:
        service.ready()
        return sent(lambda kind, events: service.post(kind, events)[1], steps)


def modelled(model, steps):
    scores = []
    for transactions, labels in steps:
        scores += model.predict_proba(transactions)[:, 1].tolist()
        model.partial_fit(transactions, [label["label"] for label in labels])
    return scores


# The service fits its trees in the background, so the ensemble is compared before the first fit.
@pytest.mark.parametrize(("learner", "count"), [("response-aware", 400), ("mixture", 100)])
def test_all_three_agree(tmp_path, learner, count):
    scores, steps = replayed(count, learner=learner)
    assert served(tmp_path, steps, fraud__learner=learner) == scores
    assert modelled(FraudModel(learner=learner), steps) == scores


def test_they_agree_on_the_trees_if_the_service_does_not_put_off_its_refits():
    (scores, steps), pipeline, model = replayed(800), Pipeline(refit_inline=True), FraudModel()
    assert sent(lambda kind, events: pipeline.send(kind, *events), steps) == scores
    assert modelled(model, steps) == scores
    assert model.weights_["trees"] > 0


def test_a_replay_that_refits_in_another_thread_does_not_depend_on_timing(monkeypatch):
    inline, timed = replayed(400)[0], stored_model._timed
    monkeypatch.setattr(stored_model, "LABELS_TO_LAG", 1)
    monkeypatch.setattr(stored_model, "FRAUDS_TO_LAG", 1)
    prompt = replayed(400)[0].expected
    monkeypatch.setattr(stored_model, "_timed", lambda fit: time.sleep(0.2) or timed(fit))
    assert prompt == replayed(400)[0] and prompt != inline


def test_a_replay_and_the_service_agree_on_entity_history(tmp_path):
    scores, steps = replayed(100, entities=["card"])
    assert served(tmp_path, steps, fraud__entities=json.dumps(["card"])) == scores
