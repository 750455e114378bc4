import json
import subprocess
import sys
import tomllib

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.payments import payments
from tests.services import Service, environment
from trueward.cli import program
from trueward.streams.errors import OperatorError

REPLAY = "replay", "fraud", "in.csv", "--out", "out.csv", "--label-delay", "1d"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    payments(1000).to_csv("in.csv", index=False)

    def invoke(*arguments):
        result = CliRunner().invoke(program, list(arguments), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke


def written(tmp_path):
    return tomllib.loads((tmp_path / "trueward.toml").read_text())["fraud"]


def live_event(**changes):
    return json.loads(payments(1000).iloc[-1].to_json()) | {"payment_id": "live"} | changes


def test_a_replay_scores_alike_by_the_written_roles_and_by_its_own(run):
    printed = run(*REPLAY)
    assert "dispute_reason (left out: gives the label away" in printed
    assert "entity       user_id, " in printed
    by_itself = pd.read_csv("out.csv")
    assert by_itself["id"].tolist() == pd.read_csv("in.csv")["payment_id"].tolist()
    run("init", "in.csv")
    assert "Roles" not in run(*REPLAY)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), by_itself)


def test_a_leak_does_not_reach_the_scores_unless_it_is_kept(run):
    def scores(*options):
        run(*REPLAY, *options)
        return pd.read_csv("out.csv")["score"].tolist()

    without, kept = scores(), scores("--keep", "dispute_reason")
    payments(1000).drop(columns="dispute_reason").to_csv("in.csv", index=False)
    assert scores() == without != kept


def test_a_replay_can_be_told_to_choose_less(run):
    assert "entity " not in run(*REPLAY, "--no-entities")
    assert "entity " not in run(*REPLAY, "--entity", "device")
    assert "Roles" not in run(*REPLAY, "--no-infer", "--label", "is_fraud", "--time", "created")


def test_settings_are_overwritten_only_by_force(run, tmp_path):
    (tmp_path / "trueward.toml").write_text("not even TOML")
    with pytest.raises(OperatorError, match="--force"):
        run("init", "in.csv")
    assert (tmp_path / "trueward.toml").read_text() == "not even TOML"
    run("init", "in.csv", "--force", "--no-entities", "--ignore", "risk")
    assert (written(tmp_path)["entities"], "risk" in written(tmp_path)["ignore"]) == ([], True)


def test_any_name_stays_text_in_the_settings(run, tmp_path):
    odd = 'a"\\\n[fraud]\x7f'
    table = payments(1000).rename(columns={"user_id": odd, "risk": f"{odd}!", "payment_id": "ID"})
    table.to_json("in.jsonl", orient="records", lines=True)
    run("init", "in.jsonl")
    assert odd in written(tmp_path)["entities"]
    assert written(tmp_path)["id"] == "ID"


def test_a_file_with_no_events_writes_nothing(run, tmp_path):
    payments()[:0].to_csv("in.csv", index=False)
    with pytest.raises(OperatorError, match="no events"):
        run("init", "in.csv")
    assert not (tmp_path / "trueward.toml").exists()


def test_a_pipe_is_inferred_from_and_replayed(run, tmp_path):
    command = [sys.executable, "-P", "-m", "trueward", "replay", "fraud", "/dev/stdin", "--out=o"]
    body = (tmp_path / "in.csv").read_bytes()
    done = subprocess.run(command, input=body, env=environment(), capture_output=True, check=True)
    assert b"user_id" in done.stdout
    assert len(pd.read_csv("o")) == 1000


def test_the_service_runs_by_the_written_settings(run, tmp_path):
    run("init", "in.csv")
    with Service(tmp_path) as service:
        assert service.ready().post("transactions", live_event())[1]["id"] == "live"
        stored = json.dumps(service.request("/v1/transactions/live")[1])
    assert "user_id.count_1h" in stored
    assert "is_fraud" not in stored and "holder" not in stored


def test_a_seeded_service_keeps_the_roles_that_the_replay_chose(run, tmp_path):
    run(*REPLAY, "--seed-service")
    with Service(tmp_path, "--ignore", "channel") as service:
        status, answer = service.ready().post("transactions", live_event(risk=6))
        roles = service.request("/v1/fields")[1]
    assert (status, answer["status"]) == (200, "trained")
    assert roles["entities"] == ["device", "merchant_id", "user_id"]
    assert {"channel", "dispute_reason", "holder"} <= {*roles["ignore"]}
    run(*REPLAY, "--seed-service", "--replace")
