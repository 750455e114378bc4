"""`trueward load`, and the manual's recipes from files and over HTTP."""

import json
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.pipeline import traffic
from tests.providers import PROVIDERS, recipe, stream
from tests.services import Service
from trueward.cli import program
from trueward.service.loading import Loader
from trueward.streams.durations import DAY
from trueward.streams.errors import OperatorError


@pytest.fixture
def command(tmp_path, monkeypatch, compiled):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if result.stdout.startswith("{") else result.output

    return run


@pytest.fixture
def history(tmp_path):
    """Two months that ended five months ago, newest first, with chargebacks four days late."""
    transactions, labels = traffic(900)
    rows = pd.DataFrame(transactions).merge(pd.DataFrame(labels))
    rows["time"] = int(time.time() - 210 * DAY) + 6000 * rows.index
    rows["label"] = rows["label"].replace(0, np.nan)
    reported = pd.to_datetime(rows["time"] + 4 * DAY * rows["label"], unit="s")
    rows["reported"] = reported.dt.strftime("%d %b %Y %H:%M")
    rows[::-1].to_csv(tmp_path / "history.csv", index=False)
    return rows


LOAD = "load", "history.csv", "--label-time", "reported", "--entity", "card"


def test_an_interrupted_load_is_finished_by_the_next(command, history, monkeypatch, tmp_path):
    send, frauds = Loader._send, int(history["label"].sum())

    def interrupted(self, step):
        if self.rows > 400:
            raise KeyboardInterrupt
        send(self, step)

    with monkeypatch.context() as patch:
        patch.setattr(Loader, "_send", interrupted)
        command(*LOAD, status=130)
    cleared = history["id"][history["label"].idxmax()]
    with pytest.raises(OperatorError, match="forced"):
        command("verdict", cleared, "honest")
    command("verdict", cleared, "honest", "--force")
    assert "Loaded 900 transactions" in command(*LOAD)

    model = command("model", "--json")
    assert model["labels"] == {"honest": 901 - frauds, "fraud": frauds - 1}
    assert model["maturity"]["seconds"] == pytest.approx(4 * DAY, rel=0.2)
    assert model["members"]["trees"] > 0
    assert "estimated from" in command("model")
    last = command("explain", "t899")
    assert (last["loaded"], last["decision"], last["status"]) == (True, "approve", "trained")
    assert not any("reported" in name or "label" in name for name in last["inputs"])
    recent = history[history["time"] > history["time"].max() - 7 * DAY]
    assert last["history"]["card.count_7d"] == (recent["card"] == history["card"][899]).sum()
    assert command("reviews", "--json")["total"] == 0
    command("export", "transactions", "--out", "stored.parquet")
    early = pd.read_parquet("stored.parquet").nsmallest(800, "time").query("label == 1")
    delays = (early["label_time"] - early["time"]).dt.total_seconds()
    assert delays.to_numpy() == pytest.approx(4 * DAY, abs=60)
    assert command("activity")["traffic"]["transactions"] == 0
    with Service(tmp_path, "--entity", "card") as service:
        _, decision = service.ready().post("transactions", {"id": "new", "risk": 5, "card": "1"})
        assert decision["decision"] == "decline"


def test_bad_rows_are_named_and_the_rest_are_loaded(command, tmp_path):
    rows = ["id,time,label", "a,2020-01-01,1", "b,,0", "c,2020-01-02,maybe", "d,2999-01-01,"]
    (tmp_path / "history.csv").write_text("\n".join([*rows, ",2020-01-03,"]))
    said = command("load", "history.csv", status=1)
    for part in ("3: time: is missing", "4: label", "5: time: is in the f", "6: id", "Loaded 1 "):
        assert part in said


@pytest.fixture
def events(request, tmp_path):
    found, frauds = stream(request.param, 300, time.time() - 60 * DAY)
    (tmp_path / "trueward.toml").write_text(recipe(request.param))
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, found)))
    return found, frauds


@pytest.mark.parametrize("events", PROVIDERS, indirect=True)
def test_a_recipe_replays_and_loads_a_file(command, events):
    command("replay", "fraud", "events.jsonl", "--out", "scores.csv")
    scores = pd.read_csv("scores.csv").set_index("id")["score"]
    is_fraud = scores.index.isin(events[1])
    assert scores.index.tolist() == [f"p{i}" for i in range(300)]
    assert scores[is_fraud][-10:].min() > scores[~is_fraud][-40:].max()
    assert "300 transactions and 60 labels" in command("load", "events.jsonl")
    assert command("model", "--json")["labels"] == {"honest": 240, "fraud": 60}


@pytest.mark.parametrize("events", ["Stripe", "Adyen", "Debezium with schema"], indirect=True)
def test_a_recipe_takes_events_over_http(command, events, tmp_path):
    with Service(tmp_path) as service:
        status, decision = service.ready().post("transactions", events[0][0])
        assert (status, decision["id"]) == (200, "p0")
        (tmp_path / "trueward.toml").unlink()
        assert "refused" not in command("send", "transactions", "events.jsonl", "--out", "o.csv")
        assert set(pd.read_csv("o.csv")["id"]) == {f"p{i}" for i in range(300)}
        assert service.metric("transactions_total", outcome="scored") == 300
        found = [service.request(f"/v1/transactions/p{i}")[1] for i in (0, 1)]
        assert [each["label"] for each in found] == [1, None]
        assert 91_000 in found[0]["inputs"].values()
