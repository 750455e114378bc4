"""Numbers, ratings and pairs work wherever labels do, and are never taken for one another."""

import pickle

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.crowd import Crowd, served
from tests.kinds import numbers, pairs, table
from trueward import CrowdModel
from trueward.cli import program

NUMBERS, PAIRS = numbers(40, 6, 4)[0], pairs(8, 200, [1] * 6)[0]
REPORTS = {"number": NUMBERS, "rating": NUMBERS.round(), "pair": PAIRS}
GOLD = {
    "number": {"task": "t0", "value": 4.5},
    "pair": {"left": "i1", "right": "i0", "label": "i0"},
}
STORED = {"status": "stored"}
each_kind = pytest.mark.parametrize("kind", REPORTS)


def live(kind):
    return served(REPORTS[kind].assign(task_kind=kind).to_dict("records"), batch=25)


def replayed(folder, reports, *options):
    reports.to_csv(folder / "in.csv", index=False)
    arguments = ["replay", "crowd", str(folder / "in.csv"), "--out", str(folder), *options]
    result = CliRunner().invoke(program, arguments)
    return result.exit_code, result.output + str(result.exception)


@each_kind
def test_the_service_a_replay_and_python_agree(kind, tmp_path):
    crowd = live(kind)
    crowd.rest()
    assert crowd.ask("GetProject")["kind"] == kind
    assert replayed(tmp_path, REPORTS[kind], "--kind", kind)[0] == 0
    model = pickle.loads(pickle.dumps(CrowdModel(kind=kind).fit(REPORTS[kind])))
    found = [
        table(rows, "task").sort_index().drop(columns="project", errors="ignore")
        for rows in (crowd.export()[0], pd.read_csv(tmp_path / "consensus.csv"), model.consensus())
    ]
    for other in found[1:]:
        pd.testing.assert_frame_equal(found[0], other, check_dtype=False)
    assert {row["task"] for row in crowd.topics["consensus"]} == set(found[0].index)
    if kind == "pair":
        ranking = pd.read_csv(tmp_path / "ranking.csv").to_dict("records")
        assert crowd.ask("GetRanking")["rows"] == ranking


@each_kind
@pytest.mark.parametrize("saved", [False, True])
def test_a_restart_changes_nothing(kind, saved):
    crowd = live(kind)
    if saved:
        crowd.ask("ClosePeriod", period="jan")
    crowd.send("outcomes", GOLD.get(kind, GOLD["number"]))
    before = crowd.export()
    crowd.restart()
    assert crowd.export() == before


@each_kind
def test_workers_are_paid_and_erased_and_tasks_retire(kind):
    crowd = live(kind)
    rows = crowd.ask("ClosePeriod", period="jan")["rows"]
    assert len(rows) == 6 and sum(row["total"] for row in rows) > 0
    erased = (REPORTS[kind]["worker"] == "w0").sum()
    assert crowd.ask("EraseWorker", worker="w0") == {"erased_reports": erased}
    crowd.ask("SetProject", settings={"max_reports": 60})
    crowd.send("reports", REPORTS[kind].iloc[-1].to_dict() | {"worker": "new"})
    tasks = table(crowd.export()[0], "task")
    retired = tasks[tasks["state"] == "retired"]
    assert len(retired) > 10 and retired["confidence"].notna().all()
    assert not {lease["task"] for lease in crowd.ask("Assign", worker="x", count=50)} & {
        *retired.index
    }


def test_gold_numbers_may_come_first_and_a_project_may_turn_out_to_be_of_ratings():
    crowd = Crowd()
    gold = [{"task": f"t{t}", "value": t / 7} for t in range(300)]
    assert crowd.send("outcomes", *gold) == [STORED] * 300
    assert crowd.send("reports", {"task": "t7", "worker": "a", "value": 2, "task_kind": "rating"})
    crowd.restart()
    task, project = crowd.ask("GetTask", task="t7"), crowd.ask("GetProject")
    assert (task["value"], task["state"], project["kind"]) == (1, "resolved", "rating")
    assert project["classes"] == []
    assert crowd.ask("SetProject", settings={"kind": "number"})["kind"] == "number"
    assert crowd.ask("SetProject", settings={"kind": "pair"}).field == "kind"


def test_new_pairs_are_assigned_within_their_topic_until_none_is_left():
    crowd = Crowd()
    sent = [("a", "b", "x"), ("c", "d", "x"), ("e", "f", "y")]
    crowd.send("tasks", *({"left": a, "right": b, "topic": topic} for a, b, topic in sent))
    leases = crowd.ask("Assign", worker="ann", count=20)
    asked = sorted("".join(sorted(lease["left"] + lease["right"])) for lease in leases)
    assert asked == ["ab", "ac", "ad", "bc", "bd", "cd", "ef"]
    crowd.restart()
    assert crowd.ask("Assign", worker="ann", count=20) == leases
    answers = [{"worker": "ann", "label": "left"} | lease for lease in leases]
    assert crowd.send("reports", *answers) == [STORED] * 7
    assert crowd.ask("Assign", worker="ann") == []


@pytest.mark.parametrize(
    ("kind", "event", "fields", "cause"),
    [
        ("number", "reports", {"task": 1, "value": "many"}, "must be a number"),
        ("number", "reports", {"task": 1, "value": True}, "must be a number"),
        ("number", "reports", {"task": 1, "value": "inf"}, "must be from"),
        ("number", "reports", {"task": 1, "label": "cat"}, "kind is number"),
        ("number", "reports", {"task": 1, "probability": 0.5}, "kind is number"),
        ("number", "outcomes", {"task": 1, "label": "cat"}, "must be a number"),
        ("pair", "reports", {"left": "a", "right": "b", "label": "c"}, "the item that won"),
        (
            "pair",
            "reports",
            {"task": 1, "left": "a", "right": "b", "label": 1},
            "the item that won",
        ),
        ("pair", "reports", {"left": "a", "right": "a", "label": "a"}, "same item"),
        ("pair", "reports", {"left": "a", "label": "a"}, "right: is missing"),
        ("pair", "outcomes", {"task": "t", "label": "a"}, "is not a pair"),
    ],
)
def test_bad_events_are_refused_with_their_cause(kind, event, fields, cause):
    [refusal] = Crowd(kind=kind).send(event, {"worker": "ann"} | fields)
    assert cause in str(refusal)


def test_other_kinds_fields_are_ambiguous_only_until_the_kind_is_known():
    crowd, both = Crowd(), {"task": 1, "worker": "a", "label": "cat", "value": 3}
    assert "given twice" in crowd.send("reports", both)[0].cause
    sides = {"task": 2, "worker": "a", "label": "match", "left": "IBM", "right": "I.B.M."}
    assert crowd.send("reports", sides) + crowd.send("reports", both) == [STORED] * 2
    assert crowd.labels() == {"1": "cat", "2": "match"}


WHOLE = (5 * NUMBERS["value"]).round().astype(int)


@pytest.mark.parametrize(
    "values", [NUMBERS["value"], WHOLE, WHOLE.mask(WHOLE.index % 3 == 0, 0), NUMBERS.index % 20 * 5]
)
def test_measurements_in_a_label_column_need_a_stated_kind(values, tmp_path):
    reports = NUMBERS.drop(columns="value").assign(label=values)
    code, said = replayed(tmp_path, reports)
    assert code and "looks like a measurement" in said
    assert "--kind" in Crowd().send("reports", *reports.to_dict("records"))[0].cause
    for kind, column in (("number", "value"), ("label", "label")):
        assert replayed(tmp_path, reports, "--kind", kind)[0] == 0
        assert column in pd.read_csv(tmp_path / "consensus.csv")


@pytest.mark.parametrize("form", ["${:.2f}", "{:.1f}%", "{:.2f}"])
def test_measurements_are_told_through_their_units_and_a_stray_word(form):
    reports = NUMBERS.drop(columns="value").assign(label=NUMBERS["value"].abs().map(form.format))
    reports.loc[3, "label"] = "unsure"
    assert "--kind" in Crowd().send("reports", *reports.to_dict("records"))[0].cause


def test_python_refuses_an_answer_that_is_split_over_rows():
    rows = [(task, "w", p) for task in range(20) for p in (0.7, 0.2, 0.1)]
    reports = pd.DataFrame(rows, columns=["task", "worker", "probability"])
    with pytest.raises(ValueError, match="name its column `option`"):
        CrowdModel().fit(reports)
    assert len(CrowdModel(kind="probability").fit(reports).predict(range(20))) == 20


@pytest.mark.parametrize("classes", [5, 100])
def test_class_codes_are_still_classes_and_that_is_said(classes, tmp_path):
    random = np.random.default_rng(0)
    right, wrong = random.integers(classes, size=(2, len(NUMBERS)))
    codes = np.where(random.random(len(wrong)) < 0.7, right[:40].repeat(4), wrong)
    reports = NUMBERS.drop(columns="value").assign(label=codes)
    code, said = replayed(tmp_path, reports)
    assert code == 0 and "classes with no order" in said
    assert "no order" in served(reports.to_dict("records")).ask("GetProject")["warning"]
    assert "no order" not in replayed(tmp_path, reports, "--kind", "label")[1]
