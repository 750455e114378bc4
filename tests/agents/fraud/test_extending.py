"""A feature or an ensemble member takes its mathematics and one registration, and nothing else."""

import numpy as np
import pandas as pd
import pytest

from tests.pipeline import START, Pipeline
from trueward import FraudModel
from trueward.agents.fraud.learning.seeding import entity_seeds
from trueward.agents.fraud.processor import FraudProcessor
from trueward.models.ensemble import Ensemble
from trueward.models.ensemble.registry import MEMBERS
from trueward.models.features import cells
from trueward.models.features.definitions import EntityFeatures
from trueward.models.features.registry import ENTITY_FEATURES, TRANSACTION_FEATURES
from trueward.models.features.rows import number_key
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State


def hour(inputs):
    return inputs.times // 3600 % 24


def keep_largest(histories, owners, changes):
    np.fmax.at(histories, owners, changes)


def largest_before(histories, owners, changes, shared):
    features = np.empty_like(changes)
    for i, owner in enumerate(owners):
        features[i] = histories[owner]
        histories[owner] = np.fmax(histories[owner], changes[i])
    return features


LARGEST = EntityFeatures(
    names=("largest",),
    width=1,
    of_transactions=lambda inputs: inputs.amounts[:, None],
    merge=keep_largest,
    observe=largest_before,
)


class LastDigit:
    """The rate of fraud by an amount's last digit, which neither a line nor trees can find."""

    def __init__(self):
        self.arrays = {"counts": np.zeros((10, 2))}

    def score(self, rows):
        honest, fraud = self.arrays["counts"][self._digits(rows)].T
        return np.where(honest + fraud > 0, np.log((fraud + 1) / (honest + 1)), np.nan)

    def learn(self, examples):
        np.add.at(self.arrays["counts"], (self._digits(examples.rows), examples.labels), 1)

    def _digits(self, rows):
        return cells.column(rows, number_key("amount")).astype(int) % 10


def train(pipeline, transactions, is_fraud):
    for start in range(0, len(transactions), 100):
        batch = transactions[start : start + 100]
        pipeline.send("transactions", *batch)
        pipeline.send("labels", *({"id": t["id"], "label": is_fraud(t)} for t in batch))


def purchases(count, prefix="p"):
    amounts = np.random.default_rng(0).integers(10, 100_000, count).tolist()
    return [{"id": f"{prefix}{i}", "amount": amount} for i, amount in enumerate(amounts)]


def ends_in_seven(transaction):
    return transaction["amount"] % 10 == 7


def decline_if(field, op, value):
    return [
        {"name": "toy", "when": [{"field": field, "op": op, "value": value}], "then": "decline"}
    ]


def test_a_transaction_feature_reaches_the_model_rules_and_look_ups(monkeypatch):
    pipeline = Pipeline()
    pipeline.score({"id": "old", "amount": 5})
    monkeypatch.setitem(TRANSACTION_FEATURES, "local.hour", hour)
    pipeline.restart()
    assert pipeline.label("old", 0)["status"] == "joined"
    midnight = START // 86400 * 86400 - 30 * 86400
    hourly = [{"id": f"h{i}", "time": midnight + 3600 * i} for i in range(600)]
    train(pipeline, hourly, lambda t: t["time"] % 86400 < 5 * 3600)
    pipeline.set(rules=decline_if("local.hour", "==", 13)).restart()

    night, noon, lunch = (
        pipeline.score({"id": f"at{h}", "time": midnight + 3600 * h}) for h in (2, 12, 13)
    )
    assert night["score"] > 0.8 and noon["score"] < 0.1
    assert (noon["decision"], lunch["decision"]) == ("approve", "decline")
    explained = pipeline.explain("at2")
    assert explained["inputs"] == {"local.hour": 2}
    assert explained["reasons"][0]["field"] == "local.hour"
    assert pipeline.explain("old")["inputs"] == {"amount": 5}


def test_the_python_model_has_a_transaction_feature_too(monkeypatch):
    monkeypatch.setitem(TRANSACTION_FEATURES, "local.hour", hour)
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=600, freq="h")})
    y = frame["time"].dt.hour < 5
    assert FraudModel().fit(frame, y).score(frame.to_dict("records"), y) == 1


def test_an_entity_feature_is_kept_beside_the_histories_that_were_stored(monkeypatch):
    pipeline = Pipeline(entities=["card"])
    pipeline.score({"id": "old", "card": "a", "amount": 900})
    monkeypatch.setitem(ENTITY_FEATURES, "largest", LARGEST)
    pipeline.restart()
    pipeline.set(rules=decline_if("card.largest", ">", 50))
    assert pipeline.score({"id": 1, "card": "a", "amount": 70})["decision"] == "approve"
    pipeline.restart()
    assert pipeline.score({"id": 2, "card": "a", "amount": 10})["decision"] == "decline"
    history = pipeline.explain("2")["history"]
    assert (history["card.largest"], history["card.count_1h"]) == (70, 3)
    pipeline.label(2, 1)
    assert "card.largest" in [feature["field"] for feature in pipeline.model()["features"]]

    seeded = Pipeline(entities=["card"])
    for seed in entity_seeds(pipeline.store, 1):
        seeded.send(seed.kind, seed.body)
    seeded.score({"id": 3, "card": "a"})
    assert seeded.explain("3")["history"]["card.largest"] == 70
    seeded.wait(121 * 86400)
    assert "entities-largest" in pipeline.stored()
    assert "entities-largest" not in seeded.stored()


def test_an_entity_feature_follows_a_change_that_another_worker_made(monkeypatch):
    monkeypatch.setitem(ENTITY_FEATURES, "largest", LARGEST)
    owner, sent = Pipeline(entities=["card"]), []
    shards = Shards(2, frozenset({1}))
    other = FraudProcessor(owner.settings, b"key", owner.store, shards)
    id_ = next(i for i in range(99) if shards.of(b"%d" % i) == 1)
    card = next(c for c in range(99) if shards.of(other.scoring.reader.hash("card", c)) == 0)
    monkeypatch.setattr(State, "send", lambda self, shard, message: sent.append(message))
    body = b'{"id": %d, "card": %d, "amount": 70}' % (id_, card)
    other.process([Event("transactions", body, START)], State(owner.store, shards, START))
    for message in sent:
        owner.send(message.kind, message.body)
    owner.score({"id": "next", "card": card})
    history = owner.explain("next")["history"]
    assert (history["card.largest"], history["card.count_1h"]) == (70, 2)


def test_a_member_joins_a_stored_model_and_earns_its_weight(monkeypatch):
    pipeline = Pipeline()
    train(pipeline, purchases(300, "early"), ends_in_seven)
    pipeline.score({"id": "old", "amount": 17})
    monkeypatch.setitem(MEMBERS, "digit", LastDigit)
    pipeline.restart()
    assert pipeline.label("old", 1)["status"] == "joined"
    train(pipeline.set(shadow={"fixed": ["amount"]}), purchases(2000), ends_in_seven)
    before = pipeline.score({"id": "before", "amount": 4567})["score"]
    pipeline.wait(1)
    pipeline.restart()

    assert pipeline.score({"id": "after", "amount": 4567})["score"] == before > 0.9
    assert pipeline.score({"id": "honest", "amount": 4568})["score"] < 0.1
    model, explained = pipeline.model(), pipeline.explain("after")
    assert model["members"]["digit"] > 0.5
    assert [feature["field"] for feature in model["features"]] == ["amount"]
    assert explained["members"]["digit"] > 4 and explained["shadow"]["score"] > 0.9
    assert explained["inputs"] == {"amount": 4567}
    assert list(pipeline.explain("old")["members"]) == ["linear", "trees"]


def test_a_member_is_judged_by_what_it_said_when_the_transaction_was_scored(monkeypatch):
    monkeypatch.setitem(MEMBERS, "digit", LastDigit)
    transactions = purchases(900)
    labels = [{"id": t["id"], "label": ends_in_seven(t)} for t in transactions]
    pipeline, model = Pipeline(), FraudModel()
    y = [label["label"] for label in labels]
    train(pipeline, transactions[:100], ends_in_seven)
    then = model.partial_fit(transactions[:100], y[:100]).snapshot()
    pipeline.send("transactions", *transactions[100:])
    for late in (slice(start, start + 100) for start in range(100, 900, 100)):
        pipeline.restart()
        pipeline.send("labels", *labels[late])
        model.partial_fit(transactions[late], y[late], scored_by=then)
    assert pipeline.model()["members"] == pytest.approx(model.weights_, abs=1e-12)


def test_members_share_the_places_and_names_of_scores(monkeypatch):
    monkeypatch.setitem(MEMBERS, "digit", LastDigit)
    with pytest.raises(ValueError, match="at most 7 scores"):
        Ensemble(scores=list("abcdefgh"))
    with pytest.raises(ValueError, match="a member's name"):
        Ensemble(scores=["digit"])
