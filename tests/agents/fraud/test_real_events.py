"""Nested events, fields of any name, amounts, dates and entities of several fields."""

import numpy as np
import pandas as pd
import pytest

from tests.pipeline import START, Pipeline
from trueward import FraudModel
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal

NAMES = {"id": "data.ref", "time": "data.at", "amount": "data.sum.value"}


def nested(i, **more):
    data = {"ref": f"t{i}", "at": START, "sum": {"value": 5 + i}, "card": {"print": "aB"}}
    return {"id": f"event{i}", "data": data | {"items": [{"price": 2}, {"price": i}]} | more}


def declining(pipeline, field, op, value):
    when = [{"field": field, "op": op, "value": value}]
    return pipeline.set(rules=[{"name": "no", "when": when, "then": "decline"}])


@pytest.mark.parametrize("count", [2, 40])
def test_dotted_paths_name_roles_and_the_fields_of_rules(count):
    pipeline = Pipeline(**NAMES, entities=["data.card.print"], ignore=["data.junk"])
    declining(pipeline, "data.items.price.sum", ">", 2)
    events = [nested(i, junk={"a": [i]}) for i in range(count)]
    decisions = pipeline.send("transactions", *events)
    assert [d["decision"] for d in decisions[:2]] == ["approve", "decline"]
    found = pipeline.explain("t1")
    assert (found["time"], found["history"]["data.card.print.amount_1d"]) == (START, 11)
    assert not [name for name in found["inputs"] if "junk" in name or name == "id"]
    flat = {"data.ref": "t1", "data.at": START, "data.sum.value": 6, "data.card": {"print": "aB"}}
    assert pipeline.score(flat | {"data.items": events[1]["data"]["items"]}) == decisions[1]
    assert pipeline.score(nested(1, items=[])).conflict
    assert pipeline.score({"id": "x"}).field == "data.ref"


@pytest.mark.parametrize("path", ["all.0.item.ref", "all[0].item.ref", "all.item.ref"])
def test_a_path_may_go_through_a_list(path):
    assert Pipeline(id=path).score({"all": [{"item": {"ref": "t"}}]})["id"] == "t"


def test_a_payloads_schema_is_no_feature():
    pipeline = Pipeline(id="payload.ref")
    pipeline.score({"schema": {"fields": [{"type": "int"}]}, "payload": {"ref": 1, "n": 2}})
    assert pipeline.explain("1")["inputs"] == {"payload.n": 2}


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize(
    "amount", [1200, "1200", "1,200.00", "1.200,00", "1 200,00", "$1,200.00", "CHF 1'200.00"]
)
def test_an_amount_means_the_same_however_it_is_written(amount, count):
    pipeline = declining(Pipeline(), "amount", ">", 300)
    answers = pipeline.send("transactions", *({"id": i, "amount": amount} for i in range(count)))
    assert answers[0]["decision"] == "decline"
    assert pipeline.explain("0")["inputs"] == {"amount": 1200}


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("amount", ["lots", "1,200", "1,2,00.0,0", "1.200,00.5", "12k", True, [5]])
def test_an_amount_that_cannot_be_read_is_refused(amount, count):
    events = [{"id": i, "amount": 1} for i in range(1, count)] + [{"id": 0, "amount": amount}]
    *others, refusal = Pipeline().send("transactions", *events)
    assert refusal.field == "amount" and not any(isinstance(a, Refusal) for a in others)


def test_leading_zeros_make_a_code():
    pipeline = declining(Pipeline(), "area", "==", 2139)
    assert pipeline.score({"id": 1, "area": "02139", "zip": 94107})["decision"] == "approve"
    assert pipeline.explain("1")["inputs"] == {"area": "02139", "zip": "94107"}


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("date", ["2027-01-14T08:00Z", START - DAY, (START - DAY) * 1000])
def test_a_date_gives_its_age(date, count):
    pipeline = declining(Pipeline(dates=["user.since"]), "user.since.age", "<", 2 * DAY)
    events = [{"id": i, "user": {"since": date}} for i in range(count)]
    decisions = pipeline.send("transactions", *events)
    assert decisions[0]["decision"] == "decline"
    assert pipeline.explain("0")["inputs"] == {"user.since.age": DAY}
    pipeline.wait(DAY)
    assert pipeline.send("transactions", *events) == decisions
    assert pipeline.score({"id": 0, "user": {"since": 20270101}}).conflict
    assert pipeline.score({"id": "gap"})["decision"] == "approve"


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize("date", ["0000-00-00", "10/06/1999", "soon", True])
def test_a_date_that_cannot_be_read_is_missing_and_logged(date, count, caplog):
    pipeline = Pipeline(dates=["born"])
    pipeline.score({"id": "gap", "born": "N/A"})
    pipeline.send("transactions", *({"id": i, "born": date, "x": 1} for i in range(count)))
    pipeline.score({"id": "more", "born": date})
    assert pipeline.explain("0")["inputs"] == {"x": 1}
    [line] = caplog.messages
    assert "'born'" in line and f": {count} so far" in line


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize(
    "sent", [{"amount": {"currency": "EUR", "value": 1200}}, {"amount.value": 1200}]
)
def test_an_amount_that_is_an_object_is_refused(sent, count):
    events = [{"id": i, "amount": 1, "amount.currency": "EUR"} for i in range(1, count)]
    *others, refusal = Pipeline().send("transactions", *events, {"id": 0} | sent)
    assert "--amount amount.value" in refusal.cause
    assert not any(isinstance(answer, Refusal) for answer in others)


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize("word", ["N/A", "null", "None", "nan", "NA"])
def test_a_word_for_a_gap_is_no_entity(word, count):
    pipeline = declining(Pipeline(entities=["card", "bin+zip"]), "card.count_1h", ">", 1)
    events = ({"id": i, "card": word, "bin": 4, "zip": word} for i in range(count))
    assert {d["decision"] for d in pipeline.send("transactions", *events)} == {"approve"}
    assert not pipeline.explain("1")["history"].get("bin+zip.count_1h")
    assert isinstance(pipeline.add_to_list("block", "card", word), Refusal)


@pytest.mark.parametrize("word", ["NULL", "N/A", "None", "NA"])
@pytest.mark.parametrize("field", ["shop", "country", "card.countryCode"])
def test_rules_take_a_word_for_a_gap_as_missing_but_not_namibia(field, word):
    is_value = word == "NA" and field != "shop"
    for op, value, fires in ("not in", ["US"], is_value), ("missing", None, not is_value):
        answer = declining(Pipeline(), field, op, value).score({"id": 1, field: word})
        assert (answer["decision"] == "decline") == fires


def test_a_listed_category_that_becomes_a_gap_blocks_no_one():
    pipeline = Pipeline(categorical=["shop"])
    pipeline.add_to_list("block", "shop", "None")
    assert pipeline.score({"id": 1, "shop": "None"})["decision"] == "decline"
    pipeline.restart(categorical=[])
    pipeline.wait(1)
    assert pipeline.score({"id": 2})["decision"] == "approve"


def test_an_entity_may_be_made_of_fields_that_stay_what_they_were():
    pipeline = Pipeline(entities=["bin+email"])
    pipeline.add_to_list("block", "bin+email", "2|a+b@x.com")
    pairs = [(1, "a+b@x.com"), ("1", "A+B@x.com"), (2, "a+b@x.com"), (2, None)]
    events = ({"id": i, "bin": b, "email": e} for i, (b, e) in enumerate(pairs))
    declined = [d["decision"] == "decline" for d in pipeline.send("transactions", *events)]
    assert declined == [False, False, True, False]
    found = [pipeline.explain(str(i)) for i in range(4)]
    assert [each["history"].get("bin+email.count_1h") for each in found] == [1, 2, 1, None]
    assert (found[0]["inputs"]["bin"], found[0]["inputs"]["email"]) == (1, "a***@x.com")


def test_the_python_model_takes_nested_rows():
    rows = [{"order": {"items": [{"price": p}]}} for p in (20, 900)]
    model = FraudModel().fit(rows * 50, [0, 1] * 50)
    assert model.predict(rows).tolist() == [0, 1]
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame(rows)), model.predict_proba(rows))
