"""What `init` recognises in a file, and what it warns of."""

import json
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.payments import payments
from tests.providers import PROVIDERS, fraud_settings, stream
from trueward import settings
from trueward.cli import program
from trueward.roles import recipes
from trueward.streams.errors import OperatorError

START = 1_700_000_000


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        result = CliRunner().invoke(program, list(arguments), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke


def save(events):
    Path("in").write_text("\n".join(map(json.dumps, events)))


def written():
    return Path("trueward.toml").read_text()


def test_the_manual_has_the_recipes():
    assert fraud_settings("Stripe") == recipes.STRIPE
    assert fraud_settings("Adyen") == recipes.ADYEN
    roles = {"entities": ["card"], "ignore": ["updated_at"]}
    table = recipes.debezium("payment_id", "created_at", "is_fraud")
    assert fraud_settings("Debezium") == table | roles


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_provider_gets_its_recipe(run, name):
    save(stream(name, 100, START)[0])
    printed = run("init", "in")
    assert f"These are {name.split()[0]}'s" in printed
    assert "not checked" not in printed and "spelled" not in printed
    found, manual = settings.load().fraud, settings.FraudSettings(**fraud_settings(name))
    for key in ("id", "time", "amount", "label", "unwrap", "select", "entities"):
        assert getattr(found, key) == getattr(manual, key), key
    assert manual.ignore - {"updated_at"} <= found.ignore


@pytest.mark.parametrize(
    ("name", "options"), [("Stripe", []), ("Adyen", []), ("Debezium", ["--label", "is_fraud"])]
)
def test_a_replay_applies_the_recipe(run, name, options):
    save(stream(name, 100, START)[0])
    assert f"These are {name}'s" in run("replay", "fraud", "in", "--out", "out.csv", *options)
    assert pd.read_csv("out.csv")["id"].tolist() == [f"p{i}" for i in range(100)]


def test_what_is_named_wins_over_a_recipe(run):
    save(stream("Stripe", 30, START)[0])
    run("init", "in", "--entity", "billing_details.email", "--keep", "disputed")
    found = settings.load().fraud
    assert found.entities == ("billing_details.email",)
    assert "refunds" in found.ignore and "disputed" not in found.ignore


def test_a_column_that_starts_as_false_labels_only_fraud(run):
    save(stream("Debezium", 30, START)[0])
    Path("in").write_text(Path("in").read_text().replace('"is_fraud": null', '"is_fraud": false'))
    run("init", "in")
    assert [s.when["after.is_fraud"] for s in settings.load().fraud.select[1:]] == [("true",)] * 2


@pytest.mark.parametrize(
    ("old", "new", "cause"), [('"payments"', '"users"', "several"), ("created_at", "x", "--time")]
)
def test_an_unclear_table_stops_at_the_page(run, old, new, cause):
    save(stream("Debezium", 30, START)[0])
    Path("in").write_text(Path("in").read_text().replace(old, new, 1))
    with pytest.raises(OperatorError, match=f"{cause}.*event-streams"):
        run("init", "in")


def test_settings_to_start_from_are_all_kept(run):
    payments(300).to_csv("in", index=False)
    Path("old").write_text(
        'port = 9\n[topics]\nlabels = ["a.b"]\n[fraud]\nentities = ["device"]\nmaturity = "30d"\n'
        'costs = {risk = inf}\nlabel = "is_fraud"\nestimate_maturity = false'
    )
    run("init", "in", "--config", "old")
    old, new = tomllib.loads(Path("old").read_text()), tomllib.loads(written())
    assert old.pop("fraud").items() <= new["fraud"].items()
    assert old.items() <= new.items()
    assert "dispute_reason" in new["fraud"]["ignore"]


def test_with_no_label_leaks_are_left_to_the_replay(run):
    table = payments(600).drop(columns="dispute_reason").rename(columns={"is_fraud": "y"})
    later = pd.to_datetime(table["created"]) + pd.to_timedelta(table.index % 40, "D")
    table.assign(abroad=table["items"] > 5, x=later.where(table["y"] == 1)).to_csv(
        "in", index=False
    )
    for said in (run("init", "in"), written()):
        assert "Leaks were not checked" in said and "--label" in said
    assert "x" in settings.load().fraud.dates
    replay = "replay", "fraud", "in", "--out", "out.csv", "--label", "y"
    assert "x (left out: gives the label away" in run(*replay)
    scores = Path("out.csv").read_text()
    pd.read_csv("in").assign(x=None).to_csv("in", index=False)
    run(*replay)
    assert Path("out.csv").read_text() == scores


@pytest.mark.parametrize("time", ["created", "time"])
@pytest.mark.parametrize("is_told", [False, True])
def test_spellings_that_only_a_file_can_have_are_named(run, time, is_told):
    def named(*options):
        printed = run("init", "in", "--force", *options, *["--time", time] * is_told)
        notes = [line for line in printed.splitlines() if "is spelled" in line]
        assert all(note in written() for note in notes)
        return {note.split("'")[1] for note in notes}

    table = payments(300).rename(columns={"created": time}).round(2)
    table.to_csv("in", index=False)
    assert named() == set()
    assert named("--time-zone", "Europe/Paris") == {time, "signed_up"}
    for field in (time, "signed_up"):
        table[field] = pd.to_datetime(table[field]).dt.strftime("%d/%m/%Y %H:%M")
    table.to_csv("in", index=False, sep=";", decimal=",")
    assert named() == {time, "signed_up", "lat", "lon", "risk"}


def test_a_table_that_needs_its_options_is_read_with_them(run):
    Path("in").write_text("id,time,weight,label\na,20240131,1.5 kg,1\nb,20240201,2.5 kg,0")
    printed = run("init", "in", "--date-format", "%Y%m%d", "--ignore", "weight")
    assert "'time' is spelled" in printed


def test_a_table_with_no_rows_has_no_events_to_select(run):
    Path("in").write_text("data.object.id,time\n")
    with pytest.raises(OperatorError, match="no events"):
        run("init", "in", "--id", "data.object.id")
