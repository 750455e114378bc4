import json

import numpy as np
import pandas as pd
import pytest

from tests.payments import ROLES, payments
from trueward.agents.fraud.settings import FraudSettings
from trueward.commands.common.reading import fraud_layout
from trueward.roles import sample
from trueward.roles.of_file import roles_of


@pytest.fixture
def infer(tmp_path):
    def roles(table, policy=None, **told):
        path, settings = tmp_path / "in", FraudSettings(**told)
        if isinstance(table, str):
            path.write_text(table)
        else:
            table.to_csv(path, index=False)
        choices = roles_of(path, fraud_layout(settings, ("label",), [], None), settings, policy)
        return {part: role for field, role, _ in choices for part in field.split(",")}

    return roles


def nameless(table):
    return table.set_axis([f"c{i}" for i in range(table.shape[1])], axis=1)


@pytest.mark.parametrize("seed", [0, 1])
def test_each_column_gets_its_role_with_or_without_a_name(infer, seed):
    table = payments(seed=seed)
    assert infer(table) == ROLES
    assert infer(nameless(table)) == {f"c{i}": role for i, role in enumerate(ROLES.values())}


@pytest.mark.parametrize("order", ["is_fraud", "user_id", "amount_eur", "receipt"])
def test_the_order_of_rows_does_not_matter(infer, order):
    assert infer(payments().sort_values(order, ascending=False)) == ROLES


def test_a_long_file_is_read_until_it_shows_both_labels(infer, monkeypatch):
    monkeypatch.setattr(sample, "ENOUGH_READ", 1000)
    monkeypatch.setattr(sample, "MOST_ROWS", 4000)
    roles = infer(payments(20_000).sort_values("is_fraud", kind="stable"))
    assert (roles["dispute_reason"], roles["user_id"]) == ("leak", "entity")


def test_half_of_the_values_may_be_missing(infer):
    table = payments()
    gaps = np.random.default_rng(0).random(table.shape) < 0.5
    gaps[:, [0, 1, 2, -2, -1]] = False
    roles = infer(table.mask(gaps))
    assert roles == ROLES | {"currency": "category"}


@pytest.mark.parametrize("size", [1, 2, 12, 60])
def test_a_tiny_file_loses_no_field_that_it_cannot_judge(infer, size):
    roles = infer(payments(60).sort_values("is_fraud", ascending=False)[:size])
    assert {
        "payment_id": "id",
        "amount_eur": "amount",
        "is_fraud": "label",
    }.items() <= roles.items()
    assert (roles["created"], roles["dispute_reason"]) == ("time", "leak")
    for field in ("user_id", "device", "merchant_id", "mcc", "channel", "risk", "currency"):
        assert roles[field] not in ("noise", "leak"), field


def test_nested_fields_go_by_their_paths(infer):
    events = [
        {"ref": p.payment_id, "at": p.created, "fraud": bool(p.is_fraud)}
        | {"payer": {"id": p.user_id, "email": f"u{p.user_id}@x.org", "cvc": "123"}}
        | {"lines": [{"price": p.amount_eur}], "total": str(p.amount_eur)}
        | ({"case": {"opened": p.epoch_ms + 10**9}} if p.is_fraud else {})
        for p in payments().itertuples()
    ]
    roles = infer("\n".join(map(json.dumps, events)))
    expected = {"ref": "id", "at": "time", "fraud": "label", "total": "amount"}
    expected |= {"payer.id": "entity", "payer.email": "personal", "payer.cvc": "secret"}
    assert (expected | {"case.opened": "leak"}).items() <= roles.items()


def test_a_column_may_be_called_what_its_role_is(infer):
    roles = infer(payments(300).rename(columns={"signed_up": "date", "mcc": "code"}))
    assert (roles["date"], roles["code"]) == ("date", "code")


def test_semicolons_and_a_title_are_read(infer):
    assert infer("Payments\n" + payments().to_csv(index=False, sep=";", decimal=",")) == ROLES


def with_column(make):
    table, random = payments(), np.random.default_rng(1)
    fraud = table["is_fraud"].to_numpy() == 1
    column = make(fraud, random.random(len(table)), pd.to_datetime(table["created"]))
    return table.assign(x=column)


LEAKS = {
    "a copy": lambda fraud, u, at: fraud,
    "its opposite, in words": lambda fraud, u, at: np.where(fraud, "no", "yes"),
    "a sure flag on most": lambda fraud, u, at: fraud & (u < 0.85),
    "a sure status on most": lambda fraud, u, at: np.where(
        fraud & (u < 0.85), "closed", np.where(u < 0.5, "new", "active")
    ),
    "a status": lambda fraud, u, at: np.where(fraud, "lost", np.where(u < 0.5, "paid", "sent")),
    "a status for some": lambda fraud, u, at: np.where(fraud & (u < 0.4), "chargeback", "paid"),
    "a date": lambda fraud, u, at: (at + pd.to_timedelta(u * 40, "D")).where(fraud),
    "a note on some": lambda fraud, u, at: np.where(fraud & (u < 0.3), u.astype(str), None),
    "any dispute": lambda fraud, u, at: np.where(fraud | (u < 0.02), "opened", None),
    "a sum, or zero": lambda fraud, u, at: fraud * (10 + 100 * u).round(2),
    "paid out": lambda fraud, u, at: (at + pd.to_timedelta(u * 5, "D")).where(~fraud),
    "last changed": lambda fraud, u, at: at + pd.to_timedelta(u + 20 * fraud, "D").round("s"),
}
HONEST = {
    "a strong score": lambda fraud, u, at: u + 0.9 * fraud,
    "a sure flag on some": lambda fraud, u, at: fraud & (u < 0.5),
    "a flag on most": lambda fraud, u, at: np.where(fraud, u < 0.9, u < 0.01),
    "a risky country": lambda fraud, u, at: np.where(
        np.where(fraud, u < 0.7, u < 0.002), "XX", np.where(u < 0.8, "NZ", "AU")
    ),
    "often missing": lambda fraud, u, at: np.where(np.where(fraud, u < 0.9, u < 0.1), np.nan, u),
    "a new account": lambda fraud, u, at: (
        at - pd.to_timedelta(np.where(fraud & (u < 0.8), 0, 1 + u * 900), "D").round("s")
    ),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_field_that_gives_the_label_away_is_left_out(infer, name):
    assert infer(with_column(LEAKS[name]))["x"] == "leak"


@pytest.mark.parametrize("name", HONEST)
def test_a_strong_predictor_is_kept(infer, name):
    assert infer(with_column(HONEST[name]))["x"] in ("number", "category", "date")


def test_labels_do_nothing_but_leave_leaks_out(infer):
    table = nameless(payments().drop(columns="dispute_reason"))
    shuffled = table.assign(c19=np.random.default_rng(0).permutation(table["c19"]))
    assert infer(shuffled) == infer(table)


def test_quantities_are_not_taken_for_ids_nor_measurements_for_places(infer):
    random, table = np.random.default_rng(0), payments()[["created", "amount_eur", "is_fraud"]]
    draws = {
        "age": random.integers(18, 90, 3000),
        "days": random.integers(2000, size=3000),
        "score": random.normal(650, 80, 3000).round(),
        "count": random.geometric(0.02, 3000),
        "income": random.lognormal(10.5, 0.4, 3000).round(-2),
        "a": random.normal(40, 5, 3000),
        "b": random.normal(-70, 5, 3000),
    }
    assert list(infer(nameless(table.assign(**draws))).values())[3:] == ["number"] * len(draws)


def test_a_label_is_not_guessed_among_flags(infer):
    table = nameless(payments().assign(abroad=lambda table: table["items"] > 5))
    assert "label" not in infer(table).values()


def test_a_label_is_never_a_summary_or_a_field_that_is_never_true(infer):
    events = [
        {"id": f"t{i}", "disputed": False} | ({"steps": ["paid"]} if i % 9 == 0 else {})
        for i in range(90)
    ]
    assert "label" not in infer("\n".join(map(json.dumps, events))).values()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("size", [1, 250])
@pytest.mark.parametrize("value", [None, "", 0, 1, "a", "2020-01-01", 1_600_000_000])
def test_any_field_may_be_empty_constant_or_filled_once(infer, size, value):
    names = "x", "user_id", "lat", "lon", "total", "dob", "chargeback", "id"
    names += ("amount",) * (value != "2020-01-01")  # That is rightly refused.
    table = payments(250)[["created", "risk", "is_fraud"]][:size]
    for column in ([value] * size, [value] + [None] * (size - 1)):
        for changed in (names, (*names, "label", *["time"] * (value != "a"))):
            odd = table.assign(**dict.fromkeys(changed, pd.Series(column, dtype=object)))
            for roles in (infer(odd), infer(odd.to_json(orient="records", lines=True))):
                assert roles["risk"] in ("number", "amount")
                assert roles.get("x") not in ("entity", "leak", "coordinates")


def test_what_the_user_names_wins(infer):
    policy = {"rules": [{"when": [{"field": "street"}]}]}
    told = {
        "entities": ["device"],
        "amount": "items",
        "keep": ["dispute_reason"],
        "ignore": ["lat"],
    }
    roles = infer(payments(), policy, **told)
    assert not {"device", "items", "dispute_reason", "lat", "street"} & roles.keys()
    assert not {"entity", "amount", "coordinates"} & {*roles.values()}
    assert roles["user_id"] == "code"
