"""The kinds multi-label and choice."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from tests.crowd import Crowd, served
from trueward import CrowdModel
from trueward.models.crowd.consensus import Consensus

LABELS = np.array(list("abcde"))


def sets(tasks=250, seed=0):
    """Six workers who slip now and then, one who guesses, and one who always gives a."""
    random = np.random.default_rng(seed)
    truth, reports = random.random((tasks, 5)) < [0.6, 0.3, 0.3, 0.2, 0.1], []
    for task, true in enumerate(truth):
        said = {f"w{w}": true ^ (random.random(5) < 0.12) for w in random.permutation(6)[:5]}
        said |= {"guesser": random.random(5) < 0.3, "habit": LABELS == "a"}
        reports += [
            {"task": f"t{task}", "worker": w, "labels": LABELS[x].tolist()} for w, x in said.items()
        ]
    return reports, {f"t{task}": LABELS[true].tolist() for task, true in enumerate(truth)}


def choices(tasks=250, seed=0):
    """As `sets`, with three or four options."""
    random, reports, truth = np.random.default_rng(seed), [], {}
    for task in (f"t{n}" for n in range(tasks)):
        options = LABELS[: random.integers(3, 5)]
        truth[task] = str(random.choice(options))
        signal = 2.0 * (options == truth[task])
        said = {
            f"w{w}": signal + random.normal(size=len(options)) for w in random.permutation(6)[:5]
        }
        said |= {"guesser": 2 * random.normal(size=len(options)), "habit": 2.0 * (options == "a")}
        for worker, x in said.items():
            chances = dict(zip(options.tolist(), softmax(x).tolist(), strict=True))
            reports.append({"task": task, "worker": worker, "probabilities": chances})
    return reports, truth


both = pytest.mark.parametrize(("make", "field"), [(sets, "labels"), (choices, "label")])


def accuracy(crowd, truth, field):
    return np.mean([row[field] == truth[row["task"]] for row in crowd.export()[0]])


@both
def test_the_truth_is_found_and_those_who_know_nothing_are_flagged_and_earn_least(make, field):
    reports, truth = make()
    crowd = served(reports)
    crowd.rest()
    assert accuracy(crowd, truth, field) > 0.88
    workers = crowd.workers()
    assert (
        {name for name, row in workers.items() if row["flag"]}
        == {"guesser", "habit"}
        == {*list(workers)[-2:]}
    )

    crowd.send("outcomes", *({"task": task, field: true} for task, true in truth.items()))
    assert accuracy(crowd, truth, field) == 1
    for name, row in crowd.workers().items():
        assert workers[name]["score"] == pytest.approx(row["score"], rel=0.08)
    assert sorted(workers, key=lambda name: workers[name]["score"])[:2] in (
        ["guesser", "habit"],
        ["habit", "guesser"],
    )


@both
def test_restarts_change_nothing_and_a_project_can_assign_erase_and_retire(make, field):
    reports, truth = make(40)
    steady, restarted = Crowd(retire_after="1d"), Crowd(retire_after="1d")
    for crowd in steady, restarted:
        crowd.send("outcomes", {"task": "t0", field: truth["t0"]})
        for start in range(0, len(reports), 23):
            crowd.send("reports", *reports[start : start + 23])
            crowd.restart() if crowd is restarted else None
        crowd.send("reports", reports[0] | {"task": "lone"})
    assert steady.topics == restarted.topics
    assert crowd.ask("GetTask", task="t0")[field] == truth["t0"]
    assert crowd.ask("GetProject")["classes"][:3] == ["a", "b", "c"]
    assert "lone" in {row["task"] for row in crowd.ask("Assign", worker="new", count=50)}
    assert crowd.ask("EraseWorker", worker="guesser") == {"erased_reports": 40}
    crowd.rest()
    before = crowd.ask("GetTask", task="t5")
    crowd.wait(2 * 86_400)
    assert crowd.ask("GetTask", task="t5") == before | {"state": "retired"}


@both
def test_a_ring_is_found(make, field):
    reports, truth = make()
    copies = [
        r | {"worker": f"copy{n}"} for r in reports if r["worker"] == "guesser" for n in (1, 2)
    ]
    model = CrowdModel().fit(reports + copies)
    assert {w["worker"] for w in model.workers() if w["flag"] == "ring"} == {
        "guesser",
        "copy1",
        "copy2",
    }
    assert (
        np.mean([a == b for a, b in zip(model.predict(list(truth)), truth.values(), strict=True)])
        > 0.88
    )


def test_hedging_towards_what_the_others_usually_say_wins_no_weight():
    reports, _ = choices()
    for chances in (report["probabilities"] for report in reports if report["worker"] == "w0"):
        chances |= {option: 0.3 * p + 0.7 / len(chances) for option, p in chances.items()}
    assert CrowdModel().fit(reports).workers()[-3]["worker"] == "w0"


@both
def test_alpha_is_as_if_all_pairs_of_answers_were_compared(make, field):
    model = CrowdModel().fit(make(20)[0][:-6])._project.consensus
    assert model.alpha() == pytest.approx(Consensus.alpha(model))


def test_the_chance_of_a_whole_set_is_honest():
    reports, truth = sets(600, seed=1)
    model = CrowdModel().fit(pd.DataFrame(reports))
    rows = model.consensus()
    right = np.mean([row["labels"] == truth[row["task"]] for row in rows])
    assert np.mean([row["confidence"] for row in rows]) == pytest.approx(right, abs=0.04)
    chances = model.predict_proba(["t0", "unknown"])
    assert model.classes_[chances[0] > 0.5].tolist() == truth["t0"]


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ([], []),
        ("", []),
        ("y | x", ["x", "y"]),
        ("y#x", ["x", "y"]),
        ("C#", ["C#"]),
        (["a#b"], ["a#b"]),
        ("['y', 'x']", ["x", "y"]),
        ([2, "2", 1], ["1", "2"]),
        ([c * 200 for c in "xy"], [c * 200 for c in "xy"]),
    ],
)
def test_a_set_may_be_written_in_several_ways(sent, meant):
    crowd = served([{"task": "t", "worker": w, "labels": sent} for w in "abc"])
    crowd.send("outcomes", {"task": "gold", "labels": sent})
    crowd.rest()
    assert (
        crowd.ask("GetTask", task="t")["labels"]
        == crowd.ask("GetTask", task="gold")["labels"]
        == meant
    )


@pytest.mark.parametrize(
    ("earlier", "answer", "cause"),
    [
        ({"labels": ["x", "y"]}, {"labels": "x, y"}, "looks like several"),
        ({"labels": ["x"]}, {"labels": ["x|y"]}, "cannot contain"),
        ({"labels": ["x"]}, {"labels": list(range(300))}, "limit of 256"),
        ({"label": "x#y"}, {"label": "y#x"}, "multi-label"),
        ({"label": "x"}, {"label": "x|y"}, "multi-label"),
        ({"label": "x|y"}, {"label": "y"}, "multi-label"),
        ({"probability": 0.5}, {"option": "a", "probability": 0.5}, "probabilities"),
        ({"probabilities": {"a": 1}}, {"probabilities": {"a": 30, "b": 70}}, "from 0 to 1"),
        ({"probabilities": {"a": 1}}, {"probabilities": {"a": 0.3, "b": 0.3}}, "add up to 0.6"),
        ({"probabilities": {"a": 1}}, {"probabilities": [0.5, 0.5]}, "must be an object"),
    ],
)
def test_what_could_be_misread_is_refused(earlier, answer, cause):
    crowd = served([{"task": "t", "worker": "a", **earlier}])
    assert cause in str(crowd.send("reports", {"task": "t", "worker": "b", **answer})[0])


def test_a_choice_is_scored_over_time_and_its_outcome_must_be_an_option():
    crowd, wrong, right = Crowd(), {"a": 0, "b": 1, "c": 0, "d": 0}, {"a": 1}
    crowd.send("reports", {"task": "t", "worker": "turncoat", "probabilities": wrong})
    crowd.wait(900)
    crowd.send(
        "reports",
        *({"task": "t", "worker": w, "probabilities": right} for w in ("turncoat", "late")),
    )
    crowd.send(
        "reports",
        {"task": "t", "worker": "late", "probabilities": right | {"b": 0, "c": 0, "d": 0}},
    )
    crowd.wait(100)
    assert "none of the task's options" in str(crowd.send("outcomes", {"task": "t", "label": "A"}))
    crowd.send("outcomes", {"task": "t", "label": "a"})
    crowd.rest()
    scores = {name: row["score"] for name, row in crowd.workers().items()}
    assert scores == pytest.approx({"turncoat": 0.1, "late": 0.9 * 0.625 + 0.1})
