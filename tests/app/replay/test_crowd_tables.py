"""Sets and choices in tables, and the other kinds in Label Studio's and MTurk's exports."""

import json

import pandas as pd
import pytest

from tests.app.replay.test_crowd_exports import by, export, run
from trueward import CrowdModel
from trueward.commands.common.reading import crowd_layout
from trueward.streams.errors import OperatorError
from trueward.streams.files import read_chunks


@pytest.fixture
def replay(tmp_path):
    def replayed(text, *options, file="consensus.csv"):
        (tmp_path / "in").write_text(text if isinstance(text, str) else text.to_csv(index=False))
        replayed.said = run("replay", "crowd", tmp_path / "in", "--out", tmp_path, *options)
        return pd.read_csv(tmp_path / file, keep_default_na=False)

    return replayed


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("task,worker,labels\n1,a,x|y\n1,b,y|x\n2,a,\n2,b,\n", ()),
        ("task,worker,label\n1,a,x#y\n1,b,y#x\n2,a,\n2,b,\n", ("--kind", "multi-label")),
        (
            "task,worker,tag\n1,a,x\n1,b,y\n1,b,x\n2,a,\n1,a,y\n2,b,\n",
            ("--kind", "multi-label", "--label", "tag"),
        ),
    ],
)
def test_sets_in_a_table(replay, text, options):
    found = replay(text, *options)
    assert (found["labels"].tolist(), found["reports"].tolist()) == (["x|y", ""], [2, 2])
    assert (found["probabilities.x"] > 0.5).tolist() == [True, False]


def test_a_label_that_is_spelled_in_two_ways_is_found_within_sets(replay):
    with pytest.raises(OperatorError, match="line 3: the label 'Cat' is nearly 'cat'"):
        replay("task,worker,labels\n1,a,cat|dog\n1,b,dog|Cat\n")


def test_the_rows_of_a_forecast_are_gathered_from_anywhere_in_a_table(replay):
    forecasts = {0: (0.1, 0.1, 0.8), 5: (0.5, 0.3, 0.2)}
    rows = [
        (t, "w", o, p[k], time)
        for k, o in enumerate("abc")
        for time, p in forecasts.items()
        for t in range(2000)
    ]
    table = pd.DataFrame(rows, columns=["task", "worker", "option", "probability", "time"])
    for text in table, table.to_json(orient="records", lines=True):
        found = replay(text)
        assert found["probability"].tolist() == pytest.approx([0.5, 0.3, 0.2] * 2000)
        assert found["option"][:3].tolist() == ["a", "b", "c"]
    assert CrowdModel().fit(table).predict_proba([7])[0] == pytest.approx([0.5, 0.3, 0.2])
    with pytest.raises(OperatorError, match="several rows for one task"):
        replay(table.sort_values(["task", "time"]).rename(columns={"option": "answer"}))


def test_the_rows_of_a_forecast_may_spell_an_accent_in_two_ways(replay):
    found = replay("task,worker,option,probability\n1,Zo\u00e9,a,0.2\n1,Zoe\u0301,b,0.8\n")
    assert found["probability"].tolist() == [0.2, 0.8]


def result(type_, name, **value):
    return {"from_name": name, "to_name": "x", "type": type_, "value": value}


ANSWERS = [(1, 4, 10.5, ["x", "y"]), (1, 4, 10.5, ["y", "x"]), (2, 2, -3, []), (2, 2, -3, [])]


def as_full_export():
    tasks = {1: [], 2: []}
    for worker, (task, stars, size, tags) in enumerate(ANSWERS):
        results = [result("rating", "stars", rating=stars), result("number", "size", number=size)]
        tasks[task].append(
            by(1 + worker % 2, *results, *[result("choices", "tags", choices=tags)] * bool(tags))
        )
    return export(*tasks.values())


def as_rows(cell):
    return [
        {"annotation_id": n, "annotator": 1 + n % 2, "id": task, "text": f"Text {task}"}
        | {"stars": cell([{"rating": stars}]), "size": cell([{"number": size}])}
        | ({"tags": cell({"choices": tags})} if tags else {})
        for n, (task, stars, size, tags) in enumerate(ANSWERS)
    ]


@pytest.mark.parametrize(
    "text",
    [as_full_export(), pd.DataFrame(as_rows(json.dumps)), json.dumps(as_rows(lambda cell: cell))],
    ids=["JSON", "CSV", "JSON-MIN"],
)
def test_label_studio_s_ratings_numbers_and_multiple_choices(replay, text):
    found = dict(list(replay(text).groupby("project")))
    assert found["tags"]["labels"].tolist() == ["x|y", ""]
    assert found["tags"]["reports"].tolist() == [2, 2]
    for project, values in ("stars", [4, 2]), ("size", [10.5, -3]):
        assert found[project]["value"].astype(float).tolist() == pytest.approx(values, abs=0.3)


def test_label_studio_s_pairs_rank_the_items_in_its_data(replay):
    texts = ["good " * 80, "fair", "poor"]
    tasks = [
        {"id": n, "data": {"prompt": "Hello", "answer2": texts[b], "answer1": texts[a]}}
        | {
            "annotations": [
                by(w, result("pairwise", "pw", selected="left" if a < b else "right"))
                for w in (1, 2, 3)
            ]
        }
        for n, (a, b) in enumerate([(0, 1), (2, 1), (2, 0)])
    ]
    assert [item[:4] for item in replay(json.dumps(tasks), file="ranking.csv")["item"]] == [
        "good",
        "fair",
        "poor",
    ]


def test_label_studio_s_csv_shows_its_single_choices_by_their_differences(replay):
    rows = [(n, n % 3, n // 3, f"{n // 3}.png", mood) for n, mood in enumerate("aabbbb")]
    table = pd.DataFrame(rows, columns=["annotation_id", "annotator", "id", "image", "mood"])
    assert replay(table)["label"].tolist() == ["a", "b"]
    assert replay(table, "--task", "image", "--label", "mood")["task"].tolist() == [
        "0.png",
        "1.png",
    ]


def batch(**answers):
    """Three assignments of one HIT, the last rejected. Rows stop short, as MTurk's do."""
    times = (
        "Wed Mar 04 10:15:22 PST 2020",
        "Wed Jul 01 10:15:22 PDT 2020",
        "Wed Mar 04 10:15:22 PST 2020",
    )
    columns = {
        "HITId": "H1",
        "Reward": "$0.05",
        "AssignmentId": ["S1", "S2", "S3"],
        "WorkerId": ["A", "B", "C"],
    }
    columns |= {"AssignmentStatus": ["Approved", "Submitted", "Rejected"], "SubmitTime": times}
    columns |= {
        "LifetimeApprovalRate": "100% (3/3)",
        "Input.weight": "1.5 kg",
        "Answer.comments": ["Fun", "{}", ""],
    }
    table = pd.DataFrame(columns | {f"Answer.{name}": cells for name, cells in answers.items()})
    return table.to_csv(index=False).replace("\n", ",Approve,Reject\n", 1)


@pytest.mark.parametrize(
    ("answers", "column", "expected"),
    [
        ({"animal": ["cat", "cat", "dog"]}, "label", "cat"),
        ({"animal.label": ["cat", "cat", "dog"]}, "label", "cat"),
        (
            {"animal.cat": ["true", "true", "false"], "animal.dog": ["false", "false", "true"]},
            "label",
            "cat",
        ),
        ({"taskAnswers": ['[{"animal": {"label": "cat"}}]'] * 3}, "label", "cat"),
        ({"animals": ["cat|dog", "dog|cat", "cow"]}, "labels", "cat|dog"),
        (
            {"cat.on": ["true"] * 3, "dog.on": ["true"] * 3, "cow.on": ["false"] * 3},
            "labels",
            "cat|dog",
        ),
        ({"rating": [4, 4, 1]}, "value", pytest.approx(4, abs=0.1)),
    ],
)
def test_an_mturk_batch(replay, answers, column, expected):
    [row] = replay(batch(**answers)).to_dict("records")
    assert (row["task"], row[column], row["reports"]) == ("H1", expected, 2)
    assert "rejected assignments (1): line 4" in replay.said


def test_an_mturk_batch_keeps_its_times_and_assignments_and_takes_options(replay, tmp_path):
    text = batch(size=[10, 10, 99], animal=["cat"] * 3)
    found = replay(text, "--value", "Answer.size", "--task", "Input.weight")
    assert found[["task", "value"]].to_numpy().tolist() == [["1.5 kg", 10]]
    [chunk] = read_chunks(tmp_path / "in", crowd_layout("reports", None))
    assert chunk.columns["project"] == ["size", "animal"] * 2
    assert chunk.columns["assignment"][::2] == ["S1", "S2"]
    assert chunk.columns["time"][::2] == ["2020-03-04T10:15:22-08:00", "2020-07-01T10:15:22-07:00"]
