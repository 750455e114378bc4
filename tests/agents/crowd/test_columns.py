"""Reports that are read as columns give what they would one at a time."""

import numpy as np
import pandas as pd
import pytest

from tests.crowd import Crowd, votes
from tests.pipeline import encode
from trueward.agents.crowd.kinds import kind_named
from trueward.agents.crowd.offline import OfflineCrowd
from trueward.agents.crowd.project_store import headers_in
from trueward.agents.crowd.reading import read_columns, read_events, read_report
from trueward.agents.crowd.report_columns import ReportColumns
from trueward.agents.crowd.settings import CrowdSettings
from trueward.replay.crowd.replay import CrowdReplay
from trueward.streams.columnar import Coded, as_list, read_times, taken
from trueward.streams.events import Event, read_time
from trueward.streams.files import FileError, Layout, read_chunks


@pytest.mark.parametrize(
    ("known", "fields"),
    [
        (None, {"label": ["cat", " cat", 7], "topic": ["a", None, "b"], "group": ["x", "x", ""]}),
        (None, {"value": [1, "2.5", 3.0], "task_kind": ["rating"] * 3}),
        ("rating", {"label": ["1", "5", "1"]}),
        (None, {"labels": [["b", "a"], "a|b", []]}),
        (None, {"probabilities": [{"a": 1}, '{"b": 0.5, "a": 0.5}', "{'a': 1.0}"]}),
        (None, {"left": ["a|", "b", "c"], "right": ["b", "c\\", 1], "label": ["b", "tie", 1]}),
    ],
)
def test_columns_hold_the_same_reports(known, fields):
    kind = known and kind_named(known)
    columns = {"task": ["t", 7, "7"], "worker": ["ann", "bo", "ann"], **fields}
    batch = read_columns("reports", columns, 3, lambda _: kind)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    expected = [read_report(row, 0.0, kind) for row in rows]
    assert isinstance(batch.events, ReportColumns)
    assert list(batch.events) == expected
    assert list(batch.events.take([2, 0])) == [expected[2], expected[0]]


@pytest.mark.parametrize(
    "times",
    [
        ["2026-03-01T12:00:00.123456", "2026-03-02"],
        ["2026-03-01T12:00:00+02:00", "2026-03-01T12:00:00Z"],
        ["2026-03-01T12:00:00", "2026-03-01T12:00:00+02:00"],
        ["2026-03-01", "20260301"],
        [1772366400, 1772366400123, 1772366400123456],
    ],
)
def test_a_column_of_times_is_read_as_each_would_be(times):
    assert read_times(times).tolist() == list(map(read_time, times))


def test_some_rows_keep_only_their_values_in_the_order_in_which_they_come():
    column = taken(Coded([*"abc"], np.array([0, 1, 2, 0, 2])), [2, 3, 4])
    assert (column.values, as_list(column)) == (["c", "a"], ["c", "a", "c"])


@pytest.mark.parametrize("name", ["in.csv", "in.parquet"])
def test_coded_chunks_hold_the_same_rows_and_places(tmp_path, monkeypatch, name):
    monkeypatch.setattr("trueward.streams.files.delimited.TARGET_BYTES", 40)
    frame = pd.DataFrame({"task": np.arange(300) % 7, "label": ["a", None, "two\nlines"] * 100})
    frame.to_csv(tmp_path / "in.csv", index=False)
    frame.to_parquet(tmp_path / "in.parquet")

    def read(**options):
        layout = Layout(("task",), text=frozenset({"task", "label"}), **options)
        chunks = read_chunks(tmp_path / name, layout)
        return [pair for c in chunks for pair in zip(c.positions, c.rows(), strict=True)]

    assert len(rows := read(coded=True)) == len(frame)
    assert rows == read()


def test_a_fault_in_a_coded_chunk_has_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr("trueward.streams.files.delimited.TARGET_BYTES", 40)
    (tmp_path / "in.csv").write_text("task,label\n" + "t,a\n" * 50 + "1.2E+11,a\n")
    layout = Layout(("task",), text=frozenset({"task"}), coded=True)
    with pytest.raises(FileError, match="line 52"):
        list(read_chunks(tmp_path / "in.csv", layout))


def test_a_restart_applies_only_a_small_part_of_a_growing_project_again(monkeypatch):
    monkeypatch.setattr("trueward.agents.crowd.project_store._COST_OF_A_SNAPSHOT", 0)
    crowd, (reports, _) = Crowd(), votes([0.8] * 10, tasks=600)
    for start in range(0, len(reports), 100):
        crowd.send("reports", *reports[start : start + 100])
        assert 100 * headers_in(crowd.store, 0)["default"].steps <= (start + 100) / 4


def replayed(tmp_path, monkeypatch, header, rows):
    monkeypatch.setattr("trueward.replay.crowd.replay.MAX_ROWS", 10)
    (file := tmp_path / "in.csv").write_text("\n".join([header, *rows]))
    layout = Layout(("task",), text=frozenset({"task", "worker", "label"}), coded=True)
    (replay := CrowdReplay(CrowdSettings())).read("reports", file, read_chunks(file, layout))
    return replay.projects["default"]


def test_a_large_chunk_is_read_no_further_than_the_part_with_its_first_fault(tmp_path, monkeypatch):
    rows = ["t,ann,a"] * 15 + ["t,ann,a|b"] * 5 + ["t,,a"] * 30
    with pytest.raises(FileError, match=r"line 17: label: 'a\|b' beside 'a'"):
        replayed(tmp_path, monkeypatch, "task,worker,label", rows)


def test_a_chunk_that_is_read_in_parts_loses_no_row(tmp_path, monkeypatch):
    rows = [f"t{i % 7},w{i},{'ab'[i % 2]},{i}" for i in range(25)]
    project = replayed(tmp_path, monkeypatch, "task,worker,label,features.size", rows)
    assert (project.reports, project.workers.names) == (25, [f"w{i}" for i in range(25)])


def test_offline_the_checks_end_at_the_first_refusal():
    columns = {"task": ["t"] * 300, "worker": ["ann"] * 300, "label": [f"c{i}" for i in range(300)]}
    batch = read_columns("reports", columns, 300, lambda _: None)
    assert list(OfflineCrowd(CrowdSettings()).add("reports", batch)) == [256]


@pytest.mark.parametrize(
    ("field", "fields"),
    [("value", {"value": 2}), ("probability", {"probability": 0.5}), ("time", {"label": "a"})],
)
def test_a_boolean_is_no_number_in_a_large_batch_either(field, fields):
    reports = [{"task": "t", "worker": i, "time": 1.0, **fields} for i in range(20)]
    reports[3][field] = True
    events = [Event("reports", encode(report), 0.0) for report in reports]
    refusals = read_events("reports", events, lambda _: None).refusals
    assert {i: refusal.field for i, refusal in refusals.items()} == {3: field}
