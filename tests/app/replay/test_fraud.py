import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from typer.testing import CliRunner

from tests.browser import needs_chromium, opened
from tests.pipeline import traffic
from trueward.agents.fraud.settings import FraudSettings
from trueward.cli import program
from trueward.models.ensemble import sample
from trueward.replay.fraud import replay as replay_module
from trueward.replay.fraud.replay import LabelDelay, Replay
from trueward.streams.errors import OperatorError
from trueward.streams.files import Chunk, FileError, delimited, json_lines, ordering


@pytest.fixture
def frame():
    transactions, labels = traffic(3000)
    rows = pd.DataFrame(transactions).merge(pd.DataFrame(labels))
    return rows.assign(time=1.7e9 + 60 * rows.index)


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, *options):
        if isinstance(source, pd.DataFrame):
            source.to_csv("in.csv", index=False)
            source = "in.csv"
        arguments = ["replay", "fraud", source, "--out", "out.csv", *map(str, options)]
        result = CliRunner().invoke(program, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        figures = dict(line.rsplit(maxsplit=1) for line in result.stdout.splitlines() if line)
        return pd.read_csv("out.csv"), figures

    return run


def test_it_writes_a_row_for_each_and_reports_true_figures(replay, frame):
    out, figures = replay(frame, "--entity", "card")
    assert list(out.columns) == ["id", "score", "decision"]
    assert out["id"].tolist() == frame["id"].tolist()
    precision = average_precision_score(frame["label"], out["score"])
    assert float(figures["average precision"]) == pytest.approx(precision, abs=1e-4)
    assert precision > 0.8
    declined = frame["label"][out["decision"] == "decline"]
    assert float(figures["precision of decline"]) == pytest.approx(declined.mean(), abs=1e-4)


@pytest.mark.parametrize(("delay", "rows"), [(0, 1), (300, 301), ("5h", 300)])
def test_a_label_has_no_effect_before_it_is_due_and_has_one_soon_after(replay, frame, delay, rows):
    options = "--label-delay", delay, "--entity", "card"
    flipped = frame.assign(label=frame["label"].where(frame.index < 1000, 1 - frame["label"]))
    differs = replay(frame, *options)[0]["score"] != replay(flipped, *options)[0]["score"]
    assert 1000 + rows <= differs.idxmax() <= 1020 + rows


@pytest.mark.parametrize("options", [(), ("--label-delay", "2h", "--maturity", "6h")])
def test_every_format_gives_the_same_scores(replay, frame, options):
    options = "--entity", "card", "--categorical", "zone", *options
    frame = frame.assign(zone=frame.index % 7, risk=frame["risk"].mask(frame.index % 9 == 0))
    frame.to_parquet("in.parquet", row_group_size=700)
    frame.to_json("in.jsonl.gz", orient="records", lines=True)
    frame.to_csv(
        "in.txt",
        sep=";",
        decimal=",",
        encoding="utf-8-sig",
        index=False,
        header=[c.upper() if c in ("id", "label") else c for c in frame],
    )
    expected = replay(frame, *options)[0]
    frame.to_excel("in.xlsx")
    for name in ("in.parquet", "in.jsonl.gz", "in.txt", "in.xlsx"):
        pd.testing.assert_frame_equal(replay(name, *options)[0], expected)


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
@pytest.mark.parametrize("order", ["newest first", "shuffled", "last row early"])
def test_any_order_gives_the_same_scores_in_the_files_order(
    replay, frame, monkeypatch, name, order
):
    for module in (delimited, json_lines, ordering):
        monkeypatch.setattr(module, "MAX_ROWS", 128)
    frame = frame[:700].assign(note=lambda f: np.where(f.index < 600, f.index.astype(str), "word"))
    if order == "newest first":
        frame = frame.assign(time=frame["time"] // 600 * 600)  # Equal times keep their order too.
    options = "--entity", "card", "--label-delay", "1h"
    expected = replay(frame, *options)[0].set_index("id")
    moved = {
        "newest first": frame[::-1],
        "shuffled": frame.sample(frac=1, random_state=1),
        "last row early": pd.concat([frame[1:], frame[:1]]),
    }[order]
    moved.to_csv("in.csv", index=False)
    moved.to_json("in.jsonl", orient="records", lines=True)
    out, figures = replay(name, *options)
    pd.testing.assert_frame_equal(out.set_index("id"), expected.loc[moved["id"]])
    assert figures["rows"] == "700"


def test_a_bad_row_keeps_its_line_through_a_sort(replay, frame):
    frame = frame[:50][::-1].astype(object)
    frame.loc[47, "label"] = "maybe"
    with pytest.raises(FileError, match="line 4: label"):
        replay(frame)


def test_rows_without_ids_are_named_by_their_lines(replay, frame):
    frame = frame[:300][::-1]
    scores = replay(frame)[0]["score"].tolist()
    frame.drop(columns="id").to_json("in.jsonl", orient="records", lines=True)
    for source, first in ((frame.drop(columns="id"), 2), ("in.jsonl", 1)):
        out, _ = replay(source)
        assert out["id"].tolist() == list(range(first, first + 300))
        assert out["score"].tolist() == scores


def test_an_export_gives_the_scores_of_the_clean_file(replay, frame):
    frame = frame[:400].assign(shop=np.resize(["Fuel stop", "Book shop", "Fuel stop"], 400))
    frame = frame.round({"amount": 2}).assign(time=frame["time"] + 4e3)
    local = pd.to_datetime(frame["time"], unit="s", utc=True).dt.tz_convert("America/Chicago")
    export = frame.assign(
        amount=frame["amount"].map("USD {:,.2f}".format),
        label=frame["label"].map({0: "Paid", 1: "Charged back"}),
        shop=frame["shop"].mask(frame.index % 2 == 0, frame["shop"].str.replace(" ", "\u00a0")),
        time=local.dt.strftime("%I:%M:%S %p"),
        day=local.dt.strftime("%m/%d/%y"),
        zone=local.dt.strftime("%Z"),
    )
    options = "--entity", "card", "--label-delay", "1h"
    times = "--time", "day", "--time", "time", "--time", "zone", "--time-zone", "America/Chicago"
    words = "--label-word", "paid=honest", "--label-word", "charged back=fraud"
    pd.testing.assert_frame_equal(
        replay(export, *options, *times, *words)[0], replay(frame, *options)[0]
    )


def test_two_runs_with_entities_agree_once_the_sample_is_full(replay, frame, monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 200)
    first, second = (replay(frame[:800], "--entity", "card")[0] for _ in range(2))
    pd.testing.assert_frame_equal(first, second)


def test_with_maturity_a_file_that_marks_only_fraud_is_enough(replay, frame):
    out, _ = replay(frame.assign(label=frame["label"].replace(0, np.nan)), "--maturity", "4h")
    assert average_precision_score(frame["label"][600:], out["score"][600:]) > 0.8


def test_undefined_figures_are_shown_as_undefined(replay, frame):
    figures = replay(frame.assign(label=0))[1]
    assert [figures[name] for name in ("average precision", "ROC-AUC", "recall of decline")] == [
        "undefined"
    ] * 3
    assert replay(frame[:0])[1]["rows"] == "0"


def test_a_repeated_row_gets_its_first_decision(replay, frame):
    out, _ = replay(pd.concat([frame, frame[5:6]]))
    assert out.iloc[-1].tolist() == out.iloc[5].tolist()


@pytest.mark.parametrize(
    ("column", "value", "options", "message"),
    [
        ("label", "maybe", (), "in.csv: line 12: label: .*--label-word maybe=fraud"),
        ("id", "", (), "line 12: id: is missing"),
        ("id", "t3", (), "line 12: id: was already used"),
        ("time", "", ("--label-delay", "1h"), "line 12: time: is missing"),
        ("time", "2024-13-45", (), "line 12: time"),
        ("time", 9e9, ("--entity", "card"), "in.csv: line 12: time: is in the future"),
        ("id", "x", ("--entity", "crad"), "no column 'crad'"),
    ],
)
def test_a_bad_file_is_named_and_leaves_no_output(
    replay, frame, tmp_path, column, value, options, message
):
    frame = frame.astype(object)
    frame.loc[10, column] = value
    with pytest.raises(FileError, match=message):
        replay(frame, *options)
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]


def test_memory_is_bounded_by_the_delay_and_not_by_the_file(monkeypatch):
    monkeypatch.setattr(replay_module, "REMEMBERED_ROWS", 100)
    replay = Replay(FraudSettings(), b"", LabelDelay(rows=500))
    chunks = (
        Chunk(range(1000), 0.0, {"id": [f"{n}-{i}" for i in range(1000)], "label": np.zeros(1000)})
        for n in range(20)
    )
    rows, held = 0, []
    for scored in replay.run(chunks):
        rows += len(scored.ids)
        held.append(replay._processor._records.holds(np.arange(rows)).sum())
    assert 500 < max(held) < 2 * 500


def test_seeding_over_a_trained_model_is_refused_before_the_file_is_read(
    replay, frame, redis_server
):
    options = "--seed-service", "--redis", redis_server.url
    replay(frame[:50], *options)
    with pytest.raises(OperatorError, match="--replace"):
        replay(frame.assign(label="unreadable"), *options)


@needs_chromium
def test_the_report_stands_alone_keeps_text_as_text_and_counts_the_money(replay, frame, tmp_path):
    name = "_</script><i>$x^$%{y}&amp;\x01"
    frame = frame.rename(columns={"risk": name, "card": "<b>"})
    out, _ = replay(frame, "--entity", "<b>", "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    with opened(tmp_path / "report.html") as shown:
        shown.wait_for_selector("#fields .legendtext")
        assert shown.locator(".js-plotly-plot:has(.js-line)").count() == 6
        assert name[:-1] + "\\x01" in shown.locator("#fields .legendtext").all_text_contents()
        assert "<b>" in shown.locator("td").all_text_contents()
    assert "in the units of the column “amount”" in page
    declined = frame[out["score"] > 0.5]
    saved = (declined["amount"] * np.where(declined["label"], 1, -0.1)).sum()
    assert re.search(rf"<td>0.5</td><td>{len(declined)}</td>.*<td>{saved:,.0f}</td></tr>", page)


@pytest.mark.parametrize("rows", [0, 50])
def test_a_report_with_nothing_to_draw_says_so(replay, frame, tmp_path, rows):
    replay(frame[:rows].assign(label=0).drop(columns="amount"), "--report", "report.html")
    assert "Undefined" in (tmp_path / "report.html").read_text()


def test_a_policy_can_be_tried_on_history(replay, frame, tmp_path):
    (tmp_path / "policy.toml").write_text(
        'thresholds = {by = "capacity", reviews_per_day = 0, decline_above = 1}\n'
        '[[rules]]\nname = "x"\nthen = "decline"\n'
        'when = [{field = "country", op = "==", value = "NZ"},'
        '{field = "risk", op = ">", value = 1}]'
    )
    out, _ = replay(frame[:500], "--policy", "policy.toml")
    met = frame[:500].eval("country == 'NZ' and risk > 1")
    assert out["decision"].tolist() == np.where(met, "decline", "approve").tolist()
