"""The crowd through files, Python, HTTP and the command line."""

import json
from urllib.parse import quote

import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.crowd import votes
from tests.services import Service, trueward
from trueward import CrowdModel
from trueward.cli import program
from trueward.simulation.crowd.contest import run_contest
from trueward.streams.errors import OperatorError

pytestmark = pytest.mark.usefixtures("compiled")


@pytest.fixture
def replay(tmp_path):
    def run(content, *options):
        file = tmp_path / "reports"
        file.write_text(content if isinstance(content, str) else pd.DataFrame(content).to_csv())
        arguments = ["replay", "crowd", str(file), "--out", str(tmp_path / "out"), *options]
        assert CliRunner().invoke(program, arguments, catch_exceptions=False).exit_code == 0
        return (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("consensus", "workers"))

    return run


def test_a_replay_recovers_the_truth_from_a_wrong_crowd_with_a_trusted_prior(replay):
    reports, truth = votes([0.25] * 20, tasks=500, per_task=15)
    _, waiting = replay(reports, "--prior", "0.3")
    assert set(waiting["score_status"]) == {"prior-contradicts-majority"}
    consensus, workers = replay(reports, "--prior", "0.3", "--trust-prior")
    assert list(consensus.columns[:3]) == ["task", "label", "confidence"]
    assert list(workers.columns[:4]) == ["worker", "reputation", "accuracy", "reports"]
    assert (consensus["label"].astype(str) == consensus["task"].map(truth)).mean() > 0.97
    assert workers["accuracy"].mean() == pytest.approx(0.25, abs=0.02)


def test_a_replay_takes_outcomes_other_column_names_and_features(replay, tmp_path):
    (tmp_path / "gold.csv").write_text("task,label\n1,yes\n")
    table = "Question,Person,p,features.size\n1,=ann,0.2,3\n2,=ann,0.9,4\n"
    names = "--task", "question", "--worker", "person", "--probability", "p"
    consensus, workers = replay(table, *names, "--outcomes", str(tmp_path / "gold.csv"))
    assert consensus["probability"].tolist() == pytest.approx([1, 0.9], abs=0.05)
    assert workers[["worker", "score"]].values.tolist() == [["'=ann", 0.36]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("task,worker,probability\n1,a,0.5\n2,a,80\n", [], "line 3: probability: must be from 0"),
        ("task,worker,answer\n1,a,x\n", [], "line 2: label: is missing"),
        ("task,worker,label\n1,a,cat\n2,a,dog\n", ["--prior", "0.3"], "cat=0.5,dog=0.5"),
        ("task,worker,label\n1,a,cat\n", ["--prior", "0"], "above 0"),
    ],
)
def test_a_bad_replay_names_the_cause_and_writes_nothing(replay, tmp_path, table, options, message):
    with pytest.raises(OperatorError, match=message):
        replay(table, *options)
    assert not list(tmp_path.glob("out/*"))


def test_a_label_studio_export_loads_as_it_is(replay):
    def annotation(user, choice, **more):
        result = {"from_name": "mood", "type": "choices", "value": {"choices": [choice]}}
        return {
            "completed_by": user,
            "result": [result],
            "updated_at": "2026-03-01T12:00:00.1Z",
        } | more

    skipped = annotation(3, "sad", was_cancelled=True)
    export = [
        {"id": 1, "data": {"text": "Hi"}, "annotations": [annotation(1, "glad"), skipped]},
        {"id": 2, "data": {}, "annotations": [annotation({"id": 2, "email": "b@x.test"}, "sad")]},
        {"id": 3, "data": {}, "annotations": []},
    ]
    consensus, workers = replay(json.dumps(export, indent=2))
    assert consensus[["task", "label"]].values.tolist() == [[1, "glad"], [2, "sad"]]
    assert set(workers["worker"]) == {"1", "b@x.test"}


def test_the_python_model_takes_frames_and_gives_back_their_types():
    reports, _ = votes([0.8] * 8, tasks=100)
    frame = pd.DataFrame(reports).assign(
        task=lambda f: f["task"].str[1:].astype(int), label=lambda f: f["label"].astype(int)
    )
    model = CrowdModel()
    assert model.predict([5]).tolist() == [None]
    labels = model.fit_predict(frame)
    assert (sorted(labels.index), model.classes_.tolist()) == (list(range(100)), [0, 1])
    assert model.predict_proba(labels.index).argmax(axis=1).tolist() == labels.tolist()
    online = CrowdModel()
    for _, part in frame.groupby("worker"):
        online.partial_fit(part)
    assert online.refine().consensus() == model.consensus()
    with pytest.raises(ValueError, match="row 1: label: is missing"):
        online.partial_fit(pd.DataFrame({"task": [1, 2], "worker": 0, "label": [1, None]}))
    assert online.workers() == model.workers()


def test_truth_pays_best_under_the_surrogate_rule_until_peers_share_an_unrecorded_signal():
    pay = run_contest(tasks=1000, prior=0.3, error=0.2, seed=1)
    best = {crowd: {r: max(s, key=s.get) for r, s in rules.items()} for crowd, rules in pay.items()}
    assert [crowd for crowd in best if best[crowd]["surrogate"] != "honest"] == ["colluding"]
    assert best["inverting"]["output agreement"] == "inverting"


def test_the_service_keeps_a_project_through_kill_9_and_commands_reach_it_running_or_not(tmp_path):
    project, task = "a/b c", "<x>/{1}?"
    reports, _ = votes([0.8] * 8, project=project)
    pd.DataFrame(reports).to_csv(tmp_path / "reports.csv", index=False)
    query = f"?project={quote(project)}"

    def command(*arguments):
        result = trueward(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    with Service(tmp_path) as service:
        service.ready()
        assert command("send", "reports", "reports.csv") == "Sent 1,500 reports.\n"
        command("crowd", "set", "prior=0.3", "--project", project)
        assert service.post("tasks", {"task": task, "project": project})[0] == 200
        leases = service.post("assignments", {"worker": 7, "project": project})[1]
        assert [(lease["task"], lease["worker"]) for lease in leases] == [(task, "7")]
        assert service.post("outcomes", {"task": task, "label": 1, "project": project})[0] == 200
        paths = f"/v1/tasks/{quote(task, safe='')}", "/v1/tasks/t1", "/v1/workers/w1", "/v1/workers"
        before = [service.request(path + query) for path in paths]
        assert (before[0][1]["state"], before[2][1]["score_status"]) == ("resolved", "scored")
        service.kill()
        service.start()
        assert [service.ready().request(path + query) for path in paths] == before
        assert service.request("/v1/tasks/t1")[0] == 404
        assert service.request(f"/v1/workers{query}&limit=0")[0] == 400
        assert service.request("/v1/projects")[1] == [project]
        command(
            "crowd", "pay", "--close", "jan", "--rate", 2, "--out", "pay.csv", "--project", project
        )
    pay = pd.read_csv(tmp_path / "pay.csv").set_index("worker")
    assert pay["amount"]["w1"] == pytest.approx(
        2 * before[2][1]["score"] * pay["reports"]["w1"], 1e-5
    )
    assert command("erase-worker", "w1") == f"Erased {pay['reports']['w1']} reports.\n"
    command("crowd", "export", "--out", "out", "--project", project)
    assert [len(pd.read_csv(tmp_path / f"out/{n}.csv")) for n in ("consensus", "workers")] == [
        301,
        7,
    ]


@pytest.mark.parametrize("slip", ["Cat", "cat.", "\uff43at"])
def test_a_label_typed_in_two_ways_is_named_unless_that_is_meant(tmp_path, slip):
    (file := tmp_path / "in.csv").write_text(f"task,worker,label\n1,a,cat\n2,a,{slip}\n", "utf-8")
    arguments = ["replay", "crowd", str(file), "--out", str(tmp_path)]
    assert f"line 3: the label {slip!r}" in str(CliRunner().invoke(program, arguments).exception)
    assert CliRunner().invoke(program, [*arguments, "--exact-labels"]).exit_code == 0
    assert pd.read_csv(tmp_path / "consensus.csv")["label"].tolist() == ["cat", slip]
