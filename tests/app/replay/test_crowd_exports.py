"""Label Studio's exports, and tables with gaps, through `replay crowd` and `send`."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.services import Service
from trueward.cli import program
from trueward.streams.errors import OperatorError


def choice(label, id_="c", question="mood", **shape):
    value = {"choices": [label], **shape}
    return {"id": id_, "from_name": question, "to_name": "x", "type": "choices", "value": value}


def box(label, id_, x):
    return choice(label, id_, x=x, y=10, width=20, height=20.5, rotation=0)


def by(worker, *results, **more):
    return {"completed_by": worker, "result": list(results), **more}


def export(*tasks):
    return json.dumps([{"id": n, "data": {}, "annotations": a} for n, a in enumerate(tasks, 1)])


def run(*words):
    return CliRunner().invoke(program, list(map(str, words)), catch_exceptions=False).stdout


@pytest.fixture
def replay(tmp_path):
    def replayed(text, *options):
        (tmp_path / "in").write_text(text)
        said = run("replay", "crowd", tmp_path / "in", "--out", tmp_path, *options)
        tasks, workers = (
            pd.read_csv(tmp_path / f"{name}.csv", dtype=str) for name in ("consensus", "workers")
        )
        found = {row.task: (row.label, int(row.reports)) for row in tasks.itertuples()}
        return found, set(workers["worker"]), said

    return replayed


OVERRULED = export(
    [by(1, choice("sad")), by(2, choice("sad")), by(9, choice("glad"), ground_truth=True)],
    [by(1, choice("sad"), ground_truth=False), by(2, choice("sad"))],
)


def test_ground_truth_is_an_outcome_and_not_a_vote(replay):
    tasks, workers, _ = replay(OVERRULED)
    assert (tasks["1"], workers) == (("glad", 2), {"1", "2"})


def test_as_outcomes_an_export_gives_only_its_ground_truth(replay, tmp_path):
    (tmp_path / "gold.json").write_text(OVERRULED)
    table = "task,worker,label\n1,a,sad\n2,a,glad\n"
    tasks, _, said = replay(table, "--outcomes", tmp_path / "gold.json")
    assert tasks == {"1": ("glad", 1), "2": ("glad", 1)}
    assert "not ground truth (4)" in said


def test_each_region_is_a_task_even_if_drawn_a_little_differently(replay):
    boxes = [
        by(1, box("big", "a", 0), box("small", "b", 6)),
        by(2, box("small", "p", 5), box("big", "q", 1), box("big", "a", 70)),
    ]
    spans = [
        by(1, choice("big", "s", start=0, end=9, text="An orange")),
        by(2, choice("big", "t", start=3, end=9, text="orange")),
    ]
    shapes = [by(n, choice("big", "g", points=[[0, n], [5, 5], [9, 0]])) for n in (1, 2)]
    items = [by(1, choice("big") | {"item_index": 0}, choice("small") | {"item_index": 1})]
    assert replay(export(boxes, spans, shapes, items))[0] == {
        "1/a": ("big", 2),
        "1/b": ("small", 2),
        "1/a#3": ("big", 1),
        "2/s": ("big", 2),
        "3/g": ("big", 2),
        "4/0": ("big", 1),
        "4/1": ("small", 1),
    }


def test_whatever_is_left_out_is_counted_and_named(replay):
    first = [
        by(1, choice("glad"), updated_at="2026-05-02T00:00:00Z"),
        by(1, choice("sad"), updated_at="2026-05-01T00:00:00Z"),
        by(2, choice("sad"), was_cancelled=True),
        by(3, result=None),
        by(4),
        by(5, {"type": "textarea", "value": {"text": ["Hm"]}}),
        by(None, choice("sad")),
        *(by(9, choice(label), ground_truth=True) for label in ("sad", "glad")),
    ]
    tasks, _, said = replay(export(first, *[[]] * 12))
    assert tasks == {"1": ("glad", 1)}
    for line in (
        "made again (1): task 1 by 1\n",
        "cancelled annotations (1): task 1 by 2\n",
        "no result (2): task 1 by 3, task 1 by 4\n",
        "type 'textarea' (1): task 1 by 5\n",
        "no annotator (1): task 1\n",
        "disagree (1): task 1\n",
        "no annotation (12): task 2, task 3,",
        "task 11 and 2 more\n",
    ):
        assert line in said


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("id,annotator,mood\n1,1,glad\n1,2,\n1.0,3,glad\n", "line 3"),
        (
            '[{"id": 1, "annotator": 1, "mood": "glad"}, {"id": 1, "annotator": 2},'
            '{"id": 1, "annotator": 3, "mood": "glad"}]',
            "item 2",
        ),
    ],
)
def test_a_row_with_no_choice_is_left_out(replay, text, place):
    tasks, workers, said = replay(text, "--task", "id", "--worker", "annotator", "--label", "mood")
    assert (tasks, workers) == ({"1": ("glad", 2)}, {"1", "3"})
    assert f"rows with no answer (1): {place}\n" in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task,worker,label\n1,a,\n", "no row has a label"),
        (export([by(1, {"type": "labels"})]), "only results of type 'labels'"),
        (export([by(1, choice("sad"))], [by(1, result=5)]), "item 2 is not a Label Studio task"),
    ],
)
def test_a_file_with_nothing_to_use_says_why(replay, text, message):
    with pytest.raises(OperatorError, match=message):
        replay(text)


def test_send_tells_of_outcomes_and_of_labels_that_wait(tmp_path, compiled):
    def send(kind, text, *options):
        (tmp_path / "in").write_text(text)
        return run("send", kind, tmp_path / "in", "--url", service.url, *options)

    with Service(tmp_path) as service:
        service.ready()
        for _ in range(2):
            assert send("reports", OVERRULED) == "Sent 4 reports and 1 outcomes.\n"
        send("transactions", "id,amount\n41.0,3\n42.0,4\n4.20,5\n")
        said = send("labels", "id,label\n41,1\n42.0,0\n4.20,0\n43,0\n")
        assert said == "Sent 4 labels; 1 still wait for a transaction with the same id.\n"
        words = "--label-word", "disputed=fraud", "--label-word", "paid=honest"
        assert send("labels", "id,label\n41,Paid\n42,Disputed\n", *words) == "Sent 2 labels.\n"
