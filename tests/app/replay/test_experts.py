import copy
import csv
import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from typer.testing import CliRunner

from benchmarks.experts import simulated
from tests.services import Service
from trueward.cli import program
from trueward.estimators.experts import ExpertsModel
from trueward.models.experts import ALGORITHMS
from trueward.simulation.experts import contest
from trueward.streams.errors import OperatorError

BOUNDED = [algorithm for algorithm in ALGORITHMS if algorithm != "independent"]


@pytest.mark.parametrize("adversary", contest.ADVERSARIES)
@pytest.mark.parametrize("algorithm", BOUNDED)
def test_regret_stays_within_its_bound_on_hostile_sequences(algorithm, adversary):
    for experts in [2] if "pair" in algorithm else [2, 10, 200]:
        for rank in {1, experts // 2} if algorithm == "backward-heat" else {1}:
            path = contest.play(algorithm, contest.ADVERSARIES[adversary], experts, 400, 0, rank)
            assert (path <= contest.bounds(algorithm, experts, 400, rank) + 1e-9).all()


@pytest.mark.parametrize("blend", [True, False])
@pytest.mark.parametrize("algorithm", BOUNDED)
def test_combined_forecasts_stay_within_their_bound_when_outcomes_are_hostile(algorithm, blend):
    model = ExpertsModel(
        algorithm=algorithm, horizon=300 if "fixed" in algorithm else None, blend=blend
    )
    random, count = np.random.default_rng(0), 2 if "pair" in algorithm else 6
    for _ in range(300):
        row = random.integers(2, size=(1, count))
        model.partial_fit(row, 1 - model.predict(row))
        assert all(e["regret"] <= e["bound"] for e in model.standings()["experts"])


@pytest.mark.parametrize("seed", range(3))
def test_one_good_expert_is_found_among_thirty_useless_ones(seed):
    tables, labels, truth = simulated(seed)
    forecasts = ExpertsModel().predict_then_fit(tables["one good of 31"], labels)
    assert np.mean((forecasts - labels) ** 2) < np.mean((truth - labels) ** 2) + 0.005


def test_the_model_takes_frames_and_dicts_with_gaps_and_predicting_changes_nothing():
    rows = [{"a": 0.9, "b": 0.2}, {"b": 0.6, "c": 0.1}, {"a": None, "c": 0.3}, {}]
    labels = [1, 0, np.nan, 1]
    model = ExpertsModel().partial_fit(rows, labels)
    framed = ExpertsModel().partial_fit(pd.DataFrame(rows).convert_dtypes(), labels)
    before = copy.deepcopy(model.standings())
    assert framed.standings() == before
    assert before["rounds"] == 2
    answers = model.predict_proba([{"new": 0.003}, {}])
    assert answers == pytest.approx(np.array([[0.997, 0.003], [0.5, 0.5]]))
    for X, y in (([{"z": 1.5}], [1]), ([{"z": 0.5}], [2]), ([{"z": 0.5}], [1, 0]), ([0.5], [1])):
        with pytest.raises(ValueError, match=r"must be|but y has"):
            model.partial_fit(X, y)
    with pytest.raises(TypeError, match="sparse"):
        model.partial_fit(csr_array([[0.5, 0]]), [1])
    assert model.standings() == before


@pytest.fixture
def replay(tmp_path):
    def run(reports, outcomes, *options):
        paths = [tmp_path / name for name in ("reports", "outcomes", "out.csv")]
        for path, content in zip(paths, (reports, outcomes), strict=False):
            path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        arguments = ["replay", "experts", paths[0], "--outcomes", paths[1], "--out", paths[2]]
        result = CliRunner().invoke(
            program, [*map(str, arguments), *options], catch_exceptions=False
        )
        run.output = result.output
        with paths[2].open() as file:
            return {row["task"]: float(row["probability"]) for row in csv.DictReader(file)}

    return run


def history(tasks=3000, experts=4):
    random = np.random.default_rng(0)
    table = random.random((tasks, experts))
    labels = 1 * (random.random(tasks) < table[:, 0])
    task, worker = np.indices(table.shape).reshape(2, -1)
    reports = pd.DataFrame({"task": task, "worker": worker, "probability": table.ravel()})
    return table, reports, pd.DataFrame({"task": range(tasks), "label": labels})


def test_a_replay_matches_the_model_across_chunks_and_formats(replay):
    table, reports, outcomes = history()
    expected = ExpertsModel().predict_then_fit(table, outcomes["label"])
    assert list(replay(reports, outcomes).values()) == pytest.approx(expected)
    lines = "\n".join(map(json.dumps, reports.to_dict("records")))
    assert list(replay(lines, outcomes[::-1]).values()) == pytest.approx(expected)
    assert "Its bound" in replay.output


def test_a_replay_the_service_and_the_model_agree_on_the_same_events(replay, tmp_path):
    table, reports, outcomes = history(40)
    skipped = (np.random.default_rng(1).random(table.shape) < 0.3) & (np.arange(4) > 0)
    skipped[:15, 3] = True
    table[skipped], reports = np.nan, reports[~skipped.ravel()]
    model = ExpertsModel()
    expected = model.predict_then_fit(pd.DataFrame(table, columns=list("0123")), outcomes["label"])
    assert list(replay(reports, outcomes).values()) == pytest.approx(expected, abs=1e-6)

    with Service(tmp_path) as service:
        service.ready()
        for (_, rows), outcome in zip(
            reports.groupby("task"), outcomes.to_dict("records"), strict=True
        ):
            service.post("reports", rows.to_dict("records"))
            service.post("outcomes", outcome)
        served = [service.request(f"/v1/forecasts/{task}")[1] for task in outcomes["task"]]
        experts = service.request("/v1/experts")[1]["experts"]
    assert [task["probability"] for task in served] == pytest.approx(expected)
    assert experts == [pytest.approx(row) for row in model.standings()["experts"]]


@pytest.mark.parametrize("order", ["time", "task", "worker"])
def test_no_forecast_depends_on_an_outcome_that_is_dated_after_its_last_report(replay, order):
    _, reports, outcomes = history()
    random = np.random.default_rng(1)
    reports["time"] = reports["task"] + random.integers(60, size=len(reports))
    outcomes["time"] = outcomes["task"] + random.integers(100, size=len(outcomes))
    reports = reports.sort_values(order, kind="stable")
    first = replay(reports, outcomes)
    assert len(first) == 3000
    assert "came after their outcome" in replay.output
    outcomes["label"] ^= outcomes["time"] >= 1500
    second, latest = replay(reports, outcomes), reports.groupby("task")["time"].max()
    changed = [int(task) for task in first if first[task] != second[task]]
    assert latest[changed].min() > 1500


def test_reports_in_any_order_give_the_same_forecasts(replay):
    _, reports, outcomes = history(300)
    reports["time"], outcomes["time"] = reports.index, 4 * outcomes.index + 30
    assert replay(reports.sort_values("worker"), outcomes) == replay(reports, outcomes)


@pytest.mark.parametrize(
    ("reports", "outcomes", "message"),
    [
        ("task,worker,probability\na,w,0.5\nb,w,70\n", "a,1", "line 3: probability: must be from"),
        ("task,worker,probability\na,,0.5\n", "a,1", "line 2: worker: is missing"),
        ("task,worker,probability\na,w,0.5\n", "a,maybe", "line 2: label: must be 1 or 0"),
        ("task,worker,probability,project\na,w,1,p\na,w,1,q\n", "a,1", "pick with --project"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(replay, reports, outcomes, message):
    with pytest.raises(OperatorError, match=message):
        replay(reports, f"task,label\n{outcomes}\n")


def test_the_simulation_is_drawn(tmp_path):
    picture = tmp_path / "regret.html"
    arguments = ["simulate", "experts", "--rounds", "30", "--out", str(picture)]
    assert "pair-fixed" in CliRunner().invoke(program, arguments).output
    assert "pair-fixed (2 experts)" in picture.read_text()
