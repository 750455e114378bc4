import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline import Pipeline, traffic
from trueward.agents.fraud.admin.changes import SetPolicy
from trueward.agents.fraud.admin.erasure import Entity, EraseEntity
from trueward.agents.fraud.admin.transactions import ListLetThrough, ListReviews
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.store import review_queue
from trueward.streams.durations import DAY
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State

CARD = "4111111111111111119"


def rule(*conditions, then="decline", name="r"):
    when = [dict(zip(("field", "op", "value"), c, strict=False)) for c in conditions]
    return {"name": name, "when": when, "then": then}


def linear(**settings):
    return Pipeline(learner="response-aware", **settings).train()


def decisions(pipeline, transactions):
    return np.array([d["decision"] for d in pipeline.send("transactions", *transactions)])


def page(pipeline, name=review_queue.REVIEWS, after="", limit=500):
    return pipeline.call(
        (ListReviews if name == "reviews" else ListLetThrough)(after=after, limit=limit)
    )


@pytest.mark.parametrize("copies", [1, 40])
@pytest.mark.parametrize(
    ("condition", "meets", "misses"),
    [
        (("x", ">", 10), [11, "10.5"], [10, None, "text"]),
        (("x", "==", "nz"), ["NZ", " nz"], ["PE", None]),
        (("x", "!=", 7), [8, "text"], [7, "7.0", None]),
        (("x", "==", True), [True, "TRUE", 1, "1.0"], [False, 0, 2, None]),
        (("x", "!=", False), [True, 1], [0, "false", None]),
        (("x", "in", [int(CARD), "a"]), [int(CARD), CARD, "a"], [int(CARD) + 1]),
        (("x", "not in", ["a", "b"]), ["c", 1], ["a", None]),
        (("x", "missing"), [None, ""], [0, "a"]),
        (("card", "present"), [0, CARD], [None]),
        (("card", "in", [CARD]), [CARD, int(CARD)], [int(CARD) + 1, None]),
    ],
)
def test_conditions_mean_the_same_alone_and_in_a_table(copies, condition, meets, misses):
    pipeline = Pipeline(entities=["card"]).set(rules=[rule(condition)])
    for n, value in enumerate(meets + misses):
        sent = [{"id": f"{n}-{i}", condition[0]: value} for i in range(copies)]
        assert set(decisions(pipeline, sent)) == {"decline" if n < len(meets) else "approve"}
    assert CARD not in repr(pipeline.stored()["policy"]) or condition[0] != "card"


def test_rules_see_history_in_its_own_units_and_the_score():
    pipeline = linear(entities=["card"]).set(
        rules=[rule(("card.count_1h", ">", 3), ("model.score", "<", 0.2), then="review")]
    )
    sent = [{"id": i, "card": "new", "risk": -1} for i in range(4)]
    assert decisions(pipeline, sent).tolist() == ["approve"] * 3 + ["review"]
    assert pipeline.explain("3")["history"]["card.count_1h"] == 4


def test_the_block_list_beats_the_allow_list_which_beats_rules_in_order():
    rules = [rule(("a", "present"), then="review", name="first"), rule(("id2", "missing"))]
    pipeline = Pipeline(entities=["card"]).set(rules=rules)
    for list_, field, value in (("block", "Card", CARD), ("allow", "email", "A@b.nz")):
        assert pipeline.add_to_list(list_, field, value)
    pipeline.restart()
    sent = [{"card": CARD, "email": "a@b.nz"}, {"email": "a@b.nz", "a": 1}, {"a": 1}, {}]
    made = decisions(pipeline, [{"id": i, **fields} for i, fields in enumerate(sent)])
    assert made.tolist() == ["decline", "approve", "review", "decline"]
    pipeline.set(rules=None).add_to_list("allow", "card", CARD)
    names = [pipeline.explain(str(i))["reasons"][0]["rule"] for i in range(4)]
    assert names == ["block list: card", "allow list: email", "first", "r"]
    assert pipeline.score({"id": "later", "card": CARD})["decision"] == "approve"
    assert CARD not in repr(pipeline.stored())


@pytest.mark.parametrize(
    ("policy", "field"),
    [
        ({"rules": [rule(("x", "__import__('os')", 1))]}, "rules.0.when.0.op"),
        ({"rules": [rule(("x", ">", "a"))]}, "rules.0.when.0"),
        ({"rules": [rule(("x", "==", {}))]}, "rules.0.when.0.value"),
        ({"rules": [rule(("card", ">", 1))]}, "card"),
        ({"rules": [rule(("x", "==", ""))]}, "x"),
        ({"rules": [rule(("x", "not in", ["a", " "]))]}, "x"),
        ({"rules": [rule(("shop.count_1h", ">", 1))]}, "shop.count_1h"),
        ({"rules": [rule(("secret", "present"))]}, "secret"),
        ({"rules": [rule(("x", "present"))] * 2}, "rules"),
        ({"thresholds": {"by": "cost", "review": 1}}, "thresholds.cost"),
        ({"let_through": 2}, "let_through"),
        ({"let_through": 0.5, "pinned": 99}, "version"),
        ({"shadow": {"entities": ["x"]}}, "shadow.entities"),
        ({"rulez": None}, "rulez"),
    ],
)
def test_a_bad_policy_is_named_and_changes_nothing(policy, field):
    pipeline = Pipeline(entities=["card"], ignore=["secret"])
    assert pipeline.call(SetPolicy(parts=policy)).field == field
    assert not pipeline.stored()
    assert pipeline.processor.scoring.policy_store.in_force.revision == 0


@pytest.mark.parametrize("field", ["card", "Card"])
@pytest.mark.parametrize("tended", [False, True])
def test_values_from_before_a_field_was_an_entity_are_hashed_and_can_be_erased(field, tended):
    other = CARD + "7"
    rules = [rule((field, "in", [other]), then="review"), rule((field, ">", 5), name="order")]
    pipeline = Pipeline().set(rules=rules, shadow={"rules": rules})
    pipeline.add_to_list("block", field, CARD, "kept")
    pipeline.settings = Pipeline(entities=["card"]).settings
    pipeline.restart()
    if tended:
        pipeline.wait(1)
        assert CARD not in repr(pipeline.stored())
    assert pipeline.call(EraseEntity(entity=Entity(field="card", value=CARD)))["list_entries"] == 1
    assert CARD not in repr(pipeline.stored())
    for n in range(2):
        sent = [{"id": f"{n}{i}", "card": c} for i, c in enumerate([CARD, "kept", other, 5])]
        assert decisions(pipeline, sent).tolist() == ["approve", "decline", "review", "approve"]
        pipeline.set(let_through=0.5).restart()


def test_another_worker_takes_up_a_change_without_a_restart():
    pipeline, shards = linear(), Shards(2, frozenset({1}))
    follower = FraudProcessor(pipeline.settings, b"key", pipeline.store, shards)
    pipeline.set(pinned="latest", shadow={"learner": "plain"}).train(100, prefix="more")
    pipeline.add_to_list("block", "country", "NZ")
    follower.on_timer(state := State(pipeline.store, shards, pipeline.now))
    event = b'{"id": "a", "country": "NZ"}'
    [theirs] = follower.process([Event("transactions", event, 0.0)], state)
    assert json.loads(theirs) == pipeline.score(event)
    assert (json.loads(theirs)["decision"], json.loads(theirs)["model_version"]) == ("decline", 10)


def test_costs_pick_the_cheapest_decision_for_each_amount():
    costs = {"by": "cost", "missed_fraud_share": 1, "false_decline": 30, "review": 3}
    sent = traffic(500, seed=1, prefix="n")[0]
    answers = linear().set(thresholds=costs).send("transactions", *sent)
    for transaction, answer in zip(sent, answers, strict=True):
        p = answer["score"]
        expected = {"approve": p * transaction["amount"], "review": 3, "decline": (1 - p) * 30}
        assert answer["decision"] == min(expected, key=expected.get)
    assert len({answer["decision"] for answer in answers}) == 3


def test_a_capacity_is_about_filled_whatever_the_traffic():
    pipeline = linear().set(thresholds={"by": "capacity", "reviews_per_day": 240})
    pipeline.wait(2 * DAY)
    reviews = []
    for hour in range(72):
        sent = traffic(100 if hour < 24 else 200, seed=hour, prefix=f"{hour}-")[0]
        reviews.append((decisions(pipeline, sent) == "review").sum())
        pipeline.wait(3600)
    assert sum(reviews[:24]) == pytest.approx(240, rel=0.25)
    assert sum(reviews[48:]) == pytest.approx(240, rel=0.25)


def test_a_share_of_the_models_declines_is_let_through_logged_and_learned_from():
    pipeline = linear(maturity="1d")
    pipeline.wait(2 * DAY)
    pipeline.set(let_through=0.25, rules=[rule(("banned", "present"))])
    made = decisions(pipeline, [{"id": i, "risk": 6} for i in range(2000)])
    assert set(decisions(pipeline, [{"id": -i, "risk": 6, "banned": 1} for i in range(1, 50)])) == {
        "decline"
    }
    logged = page(pipeline, review_queue.LET_THROUGH)
    assert logged["total"] == (made == "approve").sum() == pytest.approx(500, abs=120)
    assert all(item["let_through"] and item["score"] > 0.8 for item in logged["items"])
    honest = pipeline.model()["labels"]["honest"]
    pipeline.wait(2 * DAY)
    assert pipeline.model()["labels"]["honest"] == honest + logged["total"]


def test_a_label_settles_a_review_and_the_rest_expire():
    pipeline = Pipeline().set(rules=[rule(("x", "present"), then="review")])
    pipeline.label("early", 1)
    pipeline.send("transactions", *({"id": i, "x": "é" * 99} for i in ["early", *range(3)]))
    pipeline.label(1, 0)
    pipeline.restart()
    first = page(pipeline, limit=1)
    assert (first["total"], first["items"][0]["inputs"]) == (2, {"x": "é" * 64})
    rest = page(pipeline, after=first["next"])
    assert ([item["id"] for item in rest["items"]], rest["next"]) == (["2"], None)
    assert page(pipeline, after="nonsense").field == "after"
    pipeline.wait(121 * DAY)
    assert "reviews" not in pipeline.stored()


@given(st.integers(1, 2500), st.integers(0, 99), st.floats(0, 1), st.integers(50, 500))
def test_pages_hold_exactly_what_is_left_in_order(count, seed, share, limit):
    store, ids = MemoryStore(), np.array([b"%d" % i for i in range(count)], object)
    queue, state = (
        review_queue.ReviewQueue("q", store, store.shards),
        State(store, store.shards, 0.0),
    )
    gone = np.random.default_rng(seed).random(count) < share
    tickets = np.array(queue.add(ids, state))
    queue.remove(ids[gone], tickets[gone].tolist(), state)
    store.commit(state.writes)
    found, cursor = [], ""
    while cursor is not None:
        entries, cursor, total = review_queue.page(store, 1, "q", cursor, limit)
        found += [id_ for _, id_ in entries]
    assert (found, total) == (ids[~gone].tolist(), len(found))
