import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from trueward.agents.fraud.settings import FraudSettings
from trueward.cli import program
from trueward.replay.fraud.stress import replay as stress_replay
from trueward.replay.fraud.stress.cheap import CheapFields
from trueward.streams.errors import OperatorError
from trueward.streams.files import json_lines

RULES_ALONE = {"by": "score", "review_above": 1, "decline_above": 1}
LARGE = {"field": "amount", "op": ">", "value": 500}
TOR = {"field": "browser", "op": "==", "value": "tor"}
ABROAD = {"field": "country", "op": "==", "value": "XX"}
FRAUDS = 12


@pytest.fixture
def frame():
    """It ends in a burst of frauds from one device, which are large, on Tor and from abroad."""
    rng, n = np.random.default_rng(0), 100
    fraud = np.arange(n) >= n - FRAUDS
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "time": 1.7e9 + np.cumsum(np.where(fraud, 10, 4000)),
            "amount": np.where(fraud, 1000, rng.integers(40, 61, n)),
            "browser": np.where(fraud, "tor", rng.choice(["chrome", "firefox"], n)),
            "country": np.where(fraud, "XX", "NZ"),
            "device": np.where(fraud, "d-bad", [f"d-{i}" for i in rng.integers(9, size=n)]),
            "label": fraud.astype(int),
        }
    )


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, *options, thresholds=RULES_ALONE, **rules):
        """The cells of each line that is printed, by its first. A rule declines."""
        if isinstance(source, pd.DataFrame):
            source.to_csv(source := "in.csv", index=False)
        rules = [{"name": name, "then": "decline", "when": [when]} for name, when in rules.items()]
        Path("policy.json").write_text(json.dumps({"rules": rules, "thresholds": thresholds}))
        arguments = [source, "--out", "out.csv", "--policy", "policy.json", "--no-infer", *options]
        result = CliRunner().invoke(
            program, ["replay", "fraud", *arguments], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        lines = (re.split(r"  +", line.strip()) for line in result.stdout.splitlines())
        return {first: rest for first, *rest in lines}

    return run


def test_a_rule_is_evaded_through_its_own_field_for_an_honest_amount(replay, frame):
    found = replay(frame, "--stress", large=LARGE)
    assert found["stopped today"] == ["12", "100%", "12,000", "100%"]
    count, share, money, _ = found["amount alone"]
    assert (count, share) == ("12", "100%")
    assert 50 * FRAUDS < int(money) <= 60 * FRAUDS
    assert found["browser alone"][0] == found["time (waiting) alone"][0] == "0"
    assert found["large"] == ["12", "12", "12", money, "amount"]


def test_two_rules_take_two_changes_and_a_fixed_field_holds(replay, frame):
    found = replay(frame, "--stress", large=LARGE, tor=TOR)
    assert [found[way][0] for way in ("amount alone", "browser alone")] == ["0", "0"]
    assert found["all at once"][0] == found["stopped today, through after adapting"][0] == "12"

    found = replay(frame, "--stress", tor=TOR, abroad=ABROAD)
    assert found["tor"] == ["12", "12", "0", "0", "-"]
    assert "Fixed fields: country." in found
    found = replay(frame, "--stress", "--cheap", "Country", "--fixed", "amount", abroad=ABROAD)
    assert found["country alone"] == found["all at once"] == ["12", "100%", "12,000", "100%"]
    assert "amount alone" not in found


def test_a_velocity_limit_is_evaded_by_waiting_or_a_fresh_device(replay, frame):
    busy = {"field": "device.count_1h", "op": ">", "value": 2}
    found = replay(frame, "--stress", "--entity", "device", busy=busy)
    assert found["approved today"][0] == "2"
    assert found["device (fresh) alone"][0] == found["time (waiting) alone"][0] == "10"
    assert found["browser alone"][0] == found["nothing"][0] == "0"


def test_a_fresh_device_is_a_newcomer_and_earlier_tries_are_history(replay, frame):
    options = "--stress", "--entity", "device", "--fixed", "time"
    new = {"field": "device.time_since_first", "op": "<", "value": 3600}
    found = replay(frame, *options, new=new)
    assert found["stopped today"][0] == "12"
    assert found["any of these"][0] == "0"

    declined = {"field": "device.count_1h[declined]", "op": ">", "value": 0}
    found = replay(frame.iloc[: 1 - FRAUDS], *options, tor=TOR, declined=declined)
    assert (found["browser alone"][0], found["all at once"][0]) == ("0", "1")


def test_no_value_comes_from_a_later_row(replay, frame):
    frame["browser"] = "tor"
    later = frame[:50].assign(id=frame["id"] + 100, time=frame["time"] + 1e6, browser="chrome")
    assert replay(pd.concat([frame, later]), "--stress", tor=TOR)["any of these"][0] == "0"


def test_the_model_is_probed_and_the_replay_is_as_without_it(replay, frame):
    rng = np.random.default_rng(0)
    frame = frame.sample(400, replace=True, random_state=0).drop(columns="country")
    frame = frame.assign(id=range(400), time=1.7e9 + 600 * np.arange(400))
    frame["came"] = frame["time"] + rng.integers(9000, size=400)
    options = "--entity", "device", "--label-time", "came"
    plain, scores = replay(frame, *options, thresholds=None), Path("out.csv").read_text()
    found = replay(frame, *options, "--stress", "--report", "report.html", thresholds=None)
    assert Path("out.csv").read_text() == scores
    assert plain.items() <= found.items()
    assert int(found["all at once"][0]) > int(found["the model"][0]) / 2 > int(found["nothing"][0])
    assert "device (fresh) alone" in Path("report.html").read_text("utf-8")


def test_nested_events_in_small_chunks_give_the_same_figures(replay, frame, monkeypatch):
    expected = replay(frame, "--stress", large=LARGE)
    monkeypatch.setattr(json_lines, "MAX_ROWS", 7)
    frame["client"] = [{"browser": browser} for browser in frame.pop("browser")]
    frame.to_json("in.jsonl", orient="records", lines=True)
    assert replay("in.jsonl", "--stress", large=LARGE)["large"] == expected["large"]
    found = replay("in.jsonl", "--stress", tor=TOR | {"field": "client.browser"})
    assert found["client.browser alone"][0] == "12"


def test_a_sample_of_many_frauds_is_scaled_to_all(replay, frame, monkeypatch):
    monkeypatch.setattr(stress_replay, "_BATCHES_PER_HALVING", 10)
    found = replay(frame, "--stress", tor=TOR)
    assert any(re.search(r"estimated from \d of 12", line) for line in found)
    assert found["browser alone"] == ["12", "100%", "12,000", "100%"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda f: f[:0], "No row is labelled as fraud"),
        (lambda f: f.assign(browser="chrome"), "No fraud was stopped"),
        (lambda f: f[-FRAUDS:], "No honest row came before"),
        (lambda f: f[["browser", "label"]], "Cheap fields: browser."),
        (lambda f: f.assign(label=f["label"].replace(0, None), amount=None), "browser alone"),
    ],
)
def test_an_odd_file_gets_an_answer_and_a_report(replay, frame, change, said):
    found = replay(change(frame), "--stress", "--report", "report.html", tor=TOR)
    assert any(said in line for line in found)
    assert said in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--cheap", "browsr"), "--cheap: .* 'browsr'. They get .*'browser'"),
        (("--cheap", "label"), "--cheap: .* 'label'"),
        (("--cheap", "browser", "--fixed", "browser"), "both --cheap and --fixed"),
    ],
)
def test_a_faulty_option_is_refused(replay, frame, options, said):
    with pytest.raises(OperatorError, match=said):
        replay(frame, "--stress", *options)


def test_fields_are_cheap_by_role_and_name_unless_told():
    settings = FraudSettings(
        amount="total", entities=("card", "DeviceId", "merchant"), time="at"
    ).model_copy(update={"fixed": {"channel"}, "cheap": {"promo"}})
    fields = CheapFields(settings, cheap=["basket"], fixed=["at"])
    cheap = ["total", "DeviceId", "merchant", "ip_country", "user_agent", "basket.length", "promo"]
    fixed = ["time", "card", "card.fingerprint", "device_age_days", "email_risk_score", "channel"]
    for name in (*cheap, *fixed, "id", "label"):
        fields.spelled(name)
    assert (fields.cheap, fields.fresh, fields.fixed) == (cheap, ["DeviceId"], fixed)
