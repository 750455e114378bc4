import json

import pytest
from pydantic import ValidationError

from tests.pipeline import START, encode
from tests.providers import PROVIDERS, WEEK, adyen, debezium, fraud_settings, stripe
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.events import Event, read_time

PAYMENT = "p1", int(START), 1250, "fp1x"


def selected(settings, event, kind="transactions"):
    found = FraudSettings(**settings).selector.select(Event(kind, encode(event), 0.0, "topic"))
    return [(event.kind, json.loads(event.body)) for event in found]


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_recipe_finds_the_payment_and_its_label_and_nothing_else(name):
    settings, (paid, later, reported) = fraud_settings(name), PROVIDERS[name](*PAYMENT)
    id_field = settings.get("id", "id")
    [(kind, transaction)] = selected(settings, paid)
    assert (kind, transaction[id_field]) == ("transactions", "p1")
    for kind, update in (found for event in later for found in selected(settings, event)):
        assert (kind, update[id_field]) == ("transactions", "p1")
    *updates, (kind, label) = selected(settings, reported)
    assert (kind, label["id"], label["label"]) == ("labels", "p1", 1)
    assert read_time(label["time"]) == START + WEEK
    assert not any("is_fraud" in update for _, update in updates)
    assert selected(settings, reported, "labels") == [(kind, label)]
    assert selected(settings, b"") == []
    assert FraudSettings.model_validate_json(FraudSettings(**settings).model_dump_json()).select


@pytest.mark.parametrize(
    ("before", "labels"),
    [({"is_fraud": False}, []), ({"is_fraud": True}, [0]), ({"is_fraud": None}, [0]), (None, [0])],
)
def test_an_update_brings_a_label_only_if_that_changed(before, labels):
    after = {"payment_id": "p1", "status": "shipped", "is_fraud": False}
    update = {"op": "u", "before": before, "after": after}
    for kind in ("transactions", "labels"):
        found = selected(fraud_settings("Debezium"), update, kind)
        assert [each["label"] for kind, each in found if kind == "labels"] == labels


def test_a_notification_may_hold_several_items():
    (paid, _, _), (_, _, reported) = adyen(*PAYMENT), adyen("p2", *PAYMENT[1:])
    paid["notificationItems"] += reported["notificationItems"]
    kinds = [kind for kind, _ in selected(fraud_settings("Adyen"), paid)]
    assert kinds == ["transactions", "labels"]


@pytest.mark.parametrize(
    ("id_path", "provider", "kinds"),
    [
        ("data.object.id", stripe, [["transactions"], ["transactions"], [], [], [], ["labels"]]),
        (
            "after.payment_id",
            debezium,
            [["transactions"], ["transactions"], [], [], ["transactions"]],
        ),
    ],
)
def test_naming_only_the_id_is_enough(id_path, provider, kinds):
    paid, later, reported = provider(*PAYMENT)
    found = [selected({"id": id_path}, event) for event in (paid, *later, reported)]
    assert [[kind for kind, _ in each] for each in found] == kinds


@pytest.mark.parametrize("kind", ["transactions", "labels"])
@pytest.mark.parametrize("event", [{"id": "a", "label": 1}, {"typo": 1}, [1], 7])
def test_what_no_selection_knows_passes_as_it_is(kind, event):
    assert selected(fraud_settings("Stripe"), event, kind) == [(kind, event)]


@pytest.mark.parametrize(
    ("selection", "cause"),
    [
        ({"kind": "label", "id": "a"}, "needs an id and a label"),
        ({"kind": "label", "id": "a", "label": 2}, "must be 1, 0"),
        ({"kind": "transaction", "id": "a"}, "settings of"),
        ({"kind": "transaction", "when": {"a": {"b": 1}}}, "in quotes"),
    ],
)
def test_a_faulty_selection_is_refused(selection, cause):
    with pytest.raises(ValidationError, match=cause):
        FraudSettings(select=[selection])
