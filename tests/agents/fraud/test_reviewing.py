"""Verdicts, claims, notes, undo, the queue's orders, and why a transaction was decided so."""

import random
import time

import pytest

from tests.pipeline import traffic
from tests.sharded import Workers
from trueward.agents.fraud.admin.changes import AddToList, SetPolicy
from trueward.agents.fraud.admin.entity import GetEntity
from trueward.agents.fraud.admin.erasure import EraseEntity
from trueward.agents.fraud.admin.queries import GetActivity, GetModel
from trueward.agents.fraud.admin.rule_results import GetRuleResults
from trueward.agents.fraud.admin.transactions import GetDecision, ListReviews
from trueward.agents.fraud.review import ranking
from trueward.agents.fraud.review.requests import (
    AddNote,
    ClaimReview,
    GiveVerdict,
    ReleaseReview,
    UndoVerdict,
)

RULE = {"name": "check", "when": [{"field": "check", "op": "==", "value": 1}], "then": "review"}


@pytest.fixture
def workers(monkeypatch):
    workers = Workers(entities=["card"])
    monkeypatch.setattr(time, "time", lambda: workers.now)
    workers.call(SetPolicy, parts={"rules": [RULE]})
    workers.wait(1)
    for id_ in "abcd":
        workers.send("transactions", {"id": id_, "card": "c1", "check": 1, "amount": 5})
        workers.wait(1)
    return workers


def waiting(workers, **filters):
    return "".join(item["id"] for item in workers.call(ListReviews, **filters)["items"])


def effects(workers):
    """All that a label touches."""
    workers.wait(11)
    return {
        "queue": waiting(workers) + waiting(workers, order="newest"),
        "labels": [(t["label"], t["label_source"]) for t in map(look_up(workers), "abcd")],
        "frauds": workers.call(GetEntity, field="card", value="c1")["frauds"],
        "rules": workers.call(GetRuleResults)["rules"],
        "counted": workers.call(GetActivity)["totals"]["quality"]["live"]["labels"],
        "learned": workers.call(GetModel)["labels"],
        "sampled": workers.processors[0].learner.live.model.sample.counts.tolist(),
    }


def look_up(workers):
    return lambda id_: workers.call(GetDecision, id=id_)


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize("verdict", ["fraud", "honest"])
def test_undo_takes_a_verdict_back_from_all_that_it_touched(workers, verdict, hold):
    before = effects(workers)
    for id_ in "abcd":
        workers.call(GiveVerdict, id=id_, verdict=verdict, hold=hold)
    during = effects(workers)
    assert (during["queue"], during["frauds"]) == ("", 4 * (verdict == "fraud"))
    assert during["learned"][verdict] == during["counted"] == 4 * (not hold)
    for id_ in "ddbca":  # A request may be sent twice.
        assert workers.call(UndoVerdict, id=id_) == {"id": id_, "label": None}
    workers.restart()
    workers.wait(100)
    assert effects(workers) == before
    assert (workers.call(GetModel)["model_version"] == 0) == hold
    workers.send("transactions", {"id": "next", "card": "c1"})
    assert look_up(workers)("next")["history"]["card.decayed_fraud_share_7d"] == 0


def test_a_held_verdict_is_learned_once_after_a_minute_and_a_restart(workers):
    workers.call(GiveVerdict, id="a", verdict="honest", hold=True)
    workers.wait(40)
    workers.call(GiveVerdict, id="a", verdict="fraud", hold=True)
    workers.restart()
    workers.wait(40)
    assert workers.call(GetModel)["labels"] == {"honest": 0, "fraud": 0}
    workers.wait(40)
    assert workers.call(GetModel)["labels"] == {"honest": 0, "fraud": 1}
    assert effects(workers)["counted"] == 1


def test_a_second_analyst_is_told_and_may_overrule_and_undo(workers):
    for _ in range(2):
        given = workers.call(GiveVerdict, id="a", verdict="fraud", note="stolen", analyst="bo")
        assert given == {"id": "a", "label": 1}
    first = effects(workers)
    for kind, fields in (GiveVerdict, {"verdict": "honest"}), (UndoVerdict, {}):
        refusal = workers.call(kind, by="bo", id="a", **fields)
        assert refusal.conflict
        assert "ana" in refusal.cause
    assert workers.call(GiveVerdict, id="a", verdict="honest", if_unlabelled=True).conflict
    workers.call(GiveVerdict, by="bo", id="a", verdict="honest", overrule=True)
    assert (look_up(workers)("a")["analyst"], effects(workers)["frauds"]) == ("bo", 0)
    for _ in range(2):
        assert workers.call(UndoVerdict, by="bo", id="a")["label"] == 1
    assert effects(workers) == first
    found = look_up(workers)("a")
    assert found["analyst"] == "ana"
    assert [(s["analyst"], s["action"], s["note"]) for s in found["case"]] == [
        ("ana", "fraud", "stolen"),
        ("bo", "honest", ""),
        ("bo", "undo", ""),
    ]


def test_those_who_share_a_token_may_say_who_they_are(workers):
    shared = {"by": "token:operator", "id": "a"}
    workers.call(GiveVerdict, **shared, verdict="fraud", analyst="ana")
    assert workers.call(GiveVerdict, **shared, verdict="honest", analyst="bo").conflict
    assert workers.call(UndoVerdict, by="ana", id="a").conflict
    assert look_up(workers)("a")["case"][0]["actor"] == "token:operator"
    for verdict in "fraud", "honest":
        assert workers.call(GiveVerdict, by="token:operator", id="b", verdict=verdict)["id"] == "b"


def test_undo_leaves_other_labels_alone(workers):
    assert workers.call(UndoVerdict, id="a").conflict
    assert workers.call(UndoVerdict, id="unknown") is None
    workers.call(GiveVerdict, id="a", verdict="honest")
    workers.wait(5)
    workers.send("labels", {"id": "a", "label": 1, "source": "chargeback"})
    assert "later label" in workers.call(UndoVerdict, id="a").cause
    before = effects(workers)
    assert workers.call(GiveVerdict, id="a", verdict="honest", overrule=True).field == "verdict"
    workers.call(GiveVerdict, id="a", verdict="honest", force=True)
    workers.call(UndoVerdict, id="a")
    assert effects(workers) == before
    assert workers.call(GiveVerdict, id="a", verdict="honest").conflict


def test_reviews_of_one_second_keep_their_order(workers):
    for id_ in "efghij":
        workers.now += 0.1
        workers.send("transactions", {"id": id_, "check": 1})
    assert waiting(workers, rule="check") == waiting(workers, order="newest")[::-1] == "abcdefghij"


def test_a_claim_keeps_others_off_until_it_lapses(workers):
    workers.call(ClaimReview, id="a")
    workers.call(ClaimReview, by="bo", id="c")
    assert [waiting(workers, claimed=by) for by in ("me", "others", "nobody")] == ["a", "c", "bd"]
    for kind, fields in (ClaimReview, {}), (ReleaseReview, {}), (GiveVerdict, {"verdict": 1}):
        assert workers.call(kind, id="c", **fields).cause == "bo has claimed this"
    workers.call(ReleaseReview, id="a")
    assert waiting(workers, claimed="nobody") == "abd"
    workers.wait(15 * 60)
    assert look_up(workers)("c")["claim"] is None
    assert not workers.store.held("review-claims")
    assert workers.call(GiveVerdict, id="c", verdict=1)["label"] == 1
    assert workers.call(ClaimReview, id="c").conflict


def test_a_label_ends_a_claim(workers):
    workers.call(ClaimReview, by="bo", id="a")
    workers.send("labels", {"id": "a", "label": 0})
    assert workers.call(GiveVerdict, id="a", verdict="fraud") == {"id": "a", "label": 1}


@pytest.mark.parametrize("ending", ["erasure", "expiry"])
def test_notes_are_masked_and_bounded_and_end_with_their_transaction(workers, ending):
    assert "4111111111111111" not in workers.call(AddNote, id="a", note="4111111111111111")["note"]
    answers = [workers.call(AddNote, id="a", note=f"note {n}") for n in range(100)]
    assert "at most 100" in answers[-1].cause
    assert workers.call(AddNote, id="b", note=" ").field == "note"
    workers.call(ClaimReview, id="a")
    if ending == "erasure":
        workers.call(EraseEntity, entity={"field": "card", "value": "c1"})
    else:
        workers.wait(workers.settings.retention)
    assert not workers.store.held("review-cases") + workers.store.held("review-claims")


def train(workers):
    transactions, labels = traffic(600)
    workers.send("transactions", *transactions)
    workers.send("labels", *labels)
    workers.wait(1)


def test_the_queue_pages_in_each_order_and_reads_few_records(workers, monkeypatch):
    train(workers)
    draw = random.Random(0)
    sent = [
        {"id": f"r{n}", "check": 1, "risk": draw.randrange(4), "amount": draw.choice([None, -7, n])}
        for n in range(3300)
    ]
    scores = {each["id"]: each["score"] for each in workers.send("transactions", *sent)}
    monkeypatch.setattr(ranking, "MOST_READ", 300)
    assert workers.call(ListReviews, order="score")["unranked"] == 3304 - 300
    workers.send("labels", *({"id": id_, "label": 0} for id_ in "abcd"))
    workers.call(GiveVerdict, id="r5", verdict="fraud")
    workers.wait(1)
    workers.call(UndoVerdict, id="r5")

    def listed(**filters):
        found = [workers.call(ListReviews, limit=500, **filters)]
        while found[-1]["next"]:
            found.append(workers.call(ListReviews, limit=500, after=found[-1]["next"], **filters))
        items = [item for page in found for item in page["items"]]
        assert len({item["id"] for item in items}) == len(items) == found[0]["total"]
        return items

    by_score = [item["score"] for item in listed(order="score")]
    assert by_score == pytest.approx(sorted(scores.values(), reverse=True), rel=1e-6)
    losses = [scores[t["id"]] * t["amount"] for t in sent if (t["amount"] or 0) >= 3000]
    by_loss = [
        item["expected_loss"] for item in listed(order="loss", min_amount=3000, rule="check")
    ]
    assert by_loss == pytest.approx(sorted(losses, reverse=True), abs=0.01)
    assert workers.call(ListReviews, rule="another")["total"] == 0
    workers.store.reads.clear()
    workers.call(ListReviews, order="loss", limit=10)
    assert workers.store.reads["transactions"] < 3 * 64 + 30
    workers.wait(workers.settings.retention)
    assert not workers.store.held("review-ranks")


def test_each_kind_of_decision_is_explained(workers):
    def why(policy=None, **fields):
        if policy:
            workers.wait(2)
            workers.call(SetPolicy, parts=policy)
        workers.wait(2)
        workers.send("transactions", {"id": (id_ := str(workers.now)), "amount": 20, **fields})
        return " ".join(look_up(workers)(id_)["why"])

    assert "by the rule “check”. The model had no labels yet" in why(check=1)
    assert "until it is trained its scores decide nothing" in why()
    workers.call(AddToList, entries={"list": "block", "field": "card", "values": ["bad"]})
    assert "declined because its card was on the block list" in why(card="bad")
    train(workers)
    by_score = {"by": "score", "review_above": 0.001, "decline_above": 0.6}
    assert "above the threshold for a decline, 60%" in why({"thresholds": by_score}, risk=9)
    declined = str(workers.now)
    assert "was above the threshold for a review, 0.1%" in why(risk=0)
    assert "let through" in why({"let_through": 1}, risk=9)
    lax = by_score | {"review_above": 0.9, "decline_above": 1}
    assert "not above the threshold for a review, 90%" in why({"thresholds": lax}, risk=0)
    assert "60%" in look_up(workers)(declined)["why"][0]
    by_cost = {"by": "cost", "missed_fraud": 1, "false_decline": 1}
    assert "lowest expected cost" in why({"thresholds": by_cost}, risk=0)
    assert "5 reviews a day" in why(
        {"thresholds": {"by": "capacity", "reviews_per_day": 5}}, risk=0
    )
    workers.send("past-transactions", {"id": "old"})
    assert "loaded as history" in look_up(workers)("old")["why"][0]
