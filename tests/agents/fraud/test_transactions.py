import json
import math
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline import START, Pipeline, encode, traffic
from trueward.agents.fraud.features.encoding import FieldReaders, RowEncoder, encode_columns
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State


@pytest.fixture
def trained():
    return Pipeline().train()


def test_with_no_labels_it_says_so_and_declines_nobody():
    decision = Pipeline(review_above=0, decline_above=0).score({"id": "a", "amount": 1e9})
    assert decision.keys() == {"id", "score", "decision", "model_version", "status"}
    assert (decision["decision"], decision["status"]) == ("approve", "no_labels")


def test_decisions_follow_the_thresholds(trained):
    decisions = trained.send("transactions", *traffic(300, seed=1, prefix="new")[0])
    for d in decisions:
        expected = "decline" if d["score"] > 0.8 else "review" if d["score"] > 0.2 else "approve"
        assert d["decision"] == expected
    assert {d["decision"] for d in decisions} == {"approve", "review", "decline"}


@pytest.mark.parametrize("fraud_share", [0, 1])
def test_a_stream_of_one_class_declines_nobody(fraud_share):
    decision = Pipeline().train(fraud_share=fraud_share).score({"id": "a", "risk": 9})
    assert (decision["decision"], decision["status"]) == ("approve", "too_few_labels")
    assert 0 <= decision["score"] <= 1


def test_a_repeat_gets_the_same_decision_after_the_model_has_moved(trained):
    first = trained.score(b'{"id": 7, "risk": 1.0, "country": "NZ", "gap": null}')
    trained.train(prefix="more", seed=2).restart()
    before = trained.stored()
    assert trained.score(b'{"country":"NZ","risk":1,"id":"7"}') == first
    assert trained.stored() == before


@pytest.mark.parametrize(
    "change", [{"amount": 1234567.88}, {"card": "2"}, {"time": 5}, {"country": "PE"}, {"new": 0}]
)
def test_the_same_id_with_another_body_is_refused(change):
    pipeline = Pipeline(entities=["card"])
    body = {"id": "a", "amount": 1234567.89, "card": "1", "country": "NZ"}
    first, conflict, again = pipeline.send("transactions", body, body | change, body)
    assert conflict.conflict
    assert first == again
    assert pipeline.score(body | change).conflict
    assert [letter["field"] for letter in pipeline.letters] == ["id", "id"]


@pytest.mark.parametrize(
    ("event", "field", "cause"),
    [
        (b"\xff\x00 not json", None, "not JSON"),
        (b"", None, "this has 0"),
        (b"null", None, "this is null"),
        (b"[1]", None, "this is a list"),
        ({"amount": 1}, "id", "missing"),
        ({"id": " "}, "id", "missing"),
        ({"id": 1.5}, "id", "whole number"),
        ({"id": True}, "id", "whole number"),
        ({"id": "x" * 257}, "id", "longer"),
        ({"id": "a", "time": "yesterday"}, "time", "ISO 8601"),
        ({"id": "a", "time": 1e308}, "time", "ISO 8601"),
        ({"id": "a", "a.b": 1, "a": {"b": 2}}, "a.b", "twice"),
        ({"id": {"value": "a"}}, "id", "an object"),
        ({"id": "a", "amount": "lots"}, "amount", "not a sum"),
        ({"id": "a", "note": "x" * 70_000}, None, "65536 bytes"),
        ({"id": "a", "n" * 300: 1}, None, "name is longer"),
        ({"id": "a"} | {f"f{i}": i for i in range(600)}, None, "at most 512 fields"),
        (b'{"id": "a", "deep": ' + b"[" * 20_000 + b"]" * 20_000 + b"}", None, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_event_is_named_changes_nothing_and_stops_nothing(trained, event, field, cause):
    before = trained.stored()
    refusal = trained.score(event)
    assert refusal.field == field
    assert cause in refusal.cause
    assert trained.stored() == before
    [letter] = trained.letters
    assert (letter["field"], letter["cause"]) == (field, refusal.cause)

    good = {"risk": 2.0}
    left, _, right = trained.send("transactions", good | {"id": "l"}, event, good | {"id": "r"})
    assert (left["id"], right["id"], left["score"]) == ("l", "r", right["score"])


@pytest.mark.parametrize("extreme", [1e308, -1e308, 10**400, math.inf, "1e999"])
def test_an_extreme_number_is_scored_and_does_not_spoil_the_model(trained, extreme):
    assert 0 <= trained.score({"id": "x", "risk": extreme, "amount": extreme})["score"] <= 1
    trained.label("x", 1)
    low, high = trained.send("transactions", {"id": "l", "risk": 0}, {"id": "h", "risk": 3.5})
    assert low["score"] < 0.2 < 0.6 < high["score"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"risk": "2.50"}, {"risk": 2.5}),
        ({"risk": math.nan}, {}),
        ({"risk": None}, {}),
        ({"risk": ""}, {}),
        ({"risk": True}, {"risk": "TRUE"}),
        ({"risk": 1, "label": 1, "time": 5}, {"risk": 1}),
    ],
)
def test_spellings_of_one_value_score_alike(trained, one, other):
    a, b = trained.send("transactions", one | {"id": "a"}, other | {"id": "b"})
    assert a["score"] == b["score"]


def test_a_field_that_is_always_null_is_never_learned_and_a_late_one_is(trained):
    transactions, labels = traffic(1000, seed=3, prefix="late")
    for transaction, label in zip(transactions, labels, strict=True):
        transaction |= {"void": None, "risk": None, "late": transaction["risk"] * 1e-6}
        trained.score(transaction)
        trained.send("labels", label)
    weights = {feature["field"]: feature["weight"] for feature in trained.model()["features"]}
    assert "void" not in weights
    assert weights["late"] > 1


def test_distinct_merchants_do_not_grow_the_model():
    pipeline = Pipeline(retention="1h")
    for start in range(0, 200_000, 10_000):
        ids = range(start, start + 10_000)
        pipeline.send("transactions", *(b'{"id":%d,"merchant":"m%d"}' % (i, i) for i in ids))
        pipeline.send("labels", *(b'{"id":%d,"label":%d}' % (i, i % 10 == 0) for i in ids))
        pipeline.wait(3600)
    assert pipeline.model()["labels"] == {"honest": 180_000, "fraud": 20_000}
    stored = pipeline.stored()
    del stored["versions"]  # Copies of the model, of which a bounded number are kept.
    assert sum(len(v) for table in stored.values() for v in table.values()) < 2.5e6
    assert 0.02 < pipeline.score({"id": "new", "merchant": "unseen"})["score"] < 0.3


def test_everything_about_a_transaction_ends_with_the_retention_period():
    pipeline = Pipeline(entities=["card"], maturity="30d").train(100)
    pipeline.wait(119 * DAY)
    assert pipeline.explain("t0")
    pipeline.wait(DAY)
    stored = pipeline.stored()
    assert not stored.keys() & {"transactions", "layouts", "entities", "reviews"}
    assert stored["retained"].keys() == stored["maturing"].keys() == {b"bounds"}
    pipeline.wait(119 * DAY)  # The sample's rows date from when they matured.
    assert pipeline.stored()["model-sample"].keys() == {b"totals"}


def test_reasons_name_the_fields_that_moved_the_score(trained):
    trained.score({"id": "a", "risk": 4.0, "amount": 20, "country": "NZ"})
    main = trained.explain("a")["reasons"][0]
    assert (main["field"], main["value"]) == ("risk", 4.0)
    assert main["effect"] > 1


def test_ignored_fields_have_no_effect():
    pipeline = Pipeline(ignore=["risk", "details"]).train()
    a, b = pipeline.send("transactions", {"id": "a", "risk": 9, "details": [1]}, {"id": "b"})
    assert a["score"] == b["score"]


@pytest.mark.parametrize(
    "time", [START, START * 1000, int(START) * 10**9, "1800000000", "2027-01-15T09:00:00+01:00"]
)
def test_spellings_of_one_time_are_the_same_transaction(time):
    pipeline = Pipeline()
    assert pipeline.score({"id": 1, "time": "2027-01-15 08:00"}) == pipeline.score(
        {"id": 1, "time": time}
    )


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("01.e-naTrue ", max_size=5)
)


@given(st.lists(st.fixed_dictionaries({"a": scalars, "b": scalars, "code": scalars}), min_size=1))
def test_columns_and_events_give_the_same_rows(events):
    encoder = RowEncoder(FieldReaders(b"key", ["code"], []))
    for event in events:
        encoder.add({name: event[name] for name in events[0]})
    columns = {name: [event[name] for event in events] for name in events[0]}
    one, other = (
        encoder.finish(),
        encode_columns(columns, len(events), FieldReaders(b"key", ["code"], [])),
    )
    for a, b in zip((*one.rows, one.digests), (*other.rows, other.digests), strict=True):
        np.testing.assert_array_equal(a, b)
    assert np.isfinite(one.rows.values).all()


anything = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2), max_leaves=3)
names = st.sampled_from(["id", "time", "label", "card", "amount", "x"])


@given(st.lists(st.dictionaries(names, anything) | st.binary(max_size=8), min_size=1, max_size=8))
def test_any_event_gets_a_finite_score_or_a_refusal(events):
    pipeline = Pipeline(entities=["card"])
    for kind in ("labels", "transactions", "labels", "transactions"):
        for answer in pipeline.send(kind, *events):
            assert isinstance(answer, Refusal) or 0 <= answer.get("score", 0) <= 1


@given(st.lists(st.dictionaries(names, anything, min_size=1), min_size=1, max_size=4))
def test_a_large_batch_is_answered_as_its_events_would_be_alone(bodies):
    first = {"id": 0, "time": 1, "label": 1, "card": 1, "amount": 1, "x": 1}
    events = [first] + [{"id": f"n{i}"} | body for i, body in enumerate(bodies * 32)]
    together, alone = (Pipeline(entities=["card"], categorical=["x"]) for _ in range(2))
    answers = together.send("transactions", *events)
    assert list(map(str, answers)) == [str(alone.score(event)) for event in events]
    assert list(map(str, answers)) == [str(together.score(event)) for event in events]
    assert together.stored()["entities"] == alone.stored()["entities"]


@pytest.mark.parametrize("count", [1, 40])
def test_the_case_of_a_fields_name_changes_neither_its_weight_nor_its_role(count):
    pipeline = Pipeline(categorical=["zip"], ignore=["note"]).train()
    for name, field in (("lower", "country"), ("title", "Country")):
        assert pipeline.add_to_list("block", field, name)
    for country in ("NZ", "lower", "title"):
        fields = {"risk": 0.5, "country": country, "zip": 1234, "note": "a secret"}
        plain, loud = (
            pipeline.send(
                "transactions", *({"id": f"{country}{case}{i}", **body} for i in range(count))
            )[-1]
            for case, body in enumerate([fields, {f" {k.upper()}": v for k, v in fields.items()}])
        )
        assert plain["score"] == loud["score"]
        assert (loud["decision"] == "decline") == (country != "NZ")
    assert "secret" not in repr(pipeline.stored())
    for name in ("risk", "zip"):
        refusal = pipeline.send("transactions", *[{"id": "x", name: 1, name.upper(): 2}] * count)[0]
        assert (refusal.field, "case" in refusal.cause) == (name, True)


def test_no_batch_waits_for_the_compiler_once_warmed_up():
    script = """
from numba.core import event
from tests.crowd import Crowd
from tests.pipeline import Pipeline, traffic
from trueward.agents.warm_up import warm_up

warm_up()
with event.install_recorder("numba:compiler_lock") as compiling:
    pipeline, crowd = Pipeline(refit_inline=False, entities=["card"], maturity="1d"), Crowd()
    for size in (1, 200):
        transactions, labels = traffic(size, prefix=str(size))
        pipeline.send("transactions", *transactions, *transactions[:1])
        pipeline.send("labels", *labels)
        pipeline.wait(2 * 86400)
        reports = [{"task": i // 3, "worker": i % 3, "label": i % 2} for i in range(size)]
        crowd.send("reports", *reports)
assert not compiling.buffer
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])


ROLES = [
    {},
    {"entities": ["card"]},
    {"entities": ["card", "country"], "categorical": ["amount"]},
    {"ignore": ["card", "risk"]},
]


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize(("before", "after"), list(permutations(ROLES, 2)))
def test_a_retry_gets_its_decision_after_the_roles_of_fields_change(before, after, count):
    pipeline, (transactions, _) = Pipeline(learner="plain", **before), traffic(count)
    decisions = pipeline.send("transactions", *transactions)
    pipeline.restart(learner="plain", **after)
    assert pipeline.send("transactions", *transactions) == decisions
    assert not pipeline.letters
    assert pipeline.score(transactions[0] | {"amount": 0.01}).conflict


def test_a_retry_is_answered_though_its_body_would_now_be_refused_or_forwarded():
    pipeline = Pipeline(ignore=["basket"])
    transactions = [{"id": "a", "basket": [1]}, {"id": "b", "card": 7}]
    decisions = pipeline.send("transactions", *transactions)
    pipeline.restart(entities=["card"])
    assert pipeline.send("transactions", *transactions) == decisions
    state = State(pipeline.store, Shards(1, frozenset()), pipeline.now)
    event = Event("transactions", encode(transactions[1]), pipeline.now, "transactions")
    assert json.loads(pipeline.processor.process([event], state)[0]) == decisions[1]
    assert not state.messages
