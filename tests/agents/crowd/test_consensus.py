"""How good the consensus and the workers' ratings are."""

import numpy as np
import pytest

from tests.crowd import MIXED, accuracy, report, served, votes


def test_the_consensus_beats_the_majority_and_knows_how_sure_it_is():
    reports, truth = votes(MIXED, tasks=2000, shares=(0.5, 0.3, 0.2))
    crowd, said = served(reports), np.array([int(r["label"]) for r in reports]).reshape(-1, 5)
    majority = np.mean([str(np.bincount(s).argmax()) for s in said] == np.array([*truth.values()]))
    assert accuracy(crowd, truth) > majority + 0.02
    confidence = np.mean([row["confidence"] for row in crowd.export()[0]])
    assert confidence == pytest.approx(accuracy(crowd, truth), abs=0.02)


def test_a_project_too_large_to_refit_refines_to_the_same_place(monkeypatch):
    reports, truth = votes([0.25] * 12, tasks=2000, per_task=9)
    refitted = served(reports, prior=0.3, trust_prior=True)
    refitted.rest()
    for module in ("changelog", "maintenance"):
        monkeypatch.setattr(f"trueward.agents.crowd.{module}.MOST_REPORTS_TO_REFIT", 0)
    refined = served(reports, prior=0.3, trust_prior=True)
    refined.rest()
    assert accuracy(refined, refitted.labels()) > 0.99
    assert accuracy(refined, truth) > 0.94


def test_workers_with_one_report_each_do_as_well_as_a_vote():
    reports, truth = votes([0.8] * 3000, tasks=1000, per_task=3)
    assert accuracy(served(reports), truth) > 0.87


@pytest.fixture(params=["refitted", "only refined"])
def refitted_or_not(request, monkeypatch):
    if request.param != "refitted":
        for module in ("changelog", "maintenance"):
            monkeypatch.setattr(f"trueward.agents.crowd.{module}.MOST_REPORTS_TO_REFIT", 0)


def lead_over_a_vote(reports, truth):
    (crowd := served(reports)).rest()
    is_right = np.reshape([r["label"] == truth[r["task"]] for r in reports], (len(truth), -1))
    return accuracy(crowd, truth) - np.mean(is_right.mean(axis=1) > 0.5)


@pytest.mark.parametrize(
    "crowd",
    [
        ([0.7] * 100, 1000, 3, (0.5, 0.5)),
        ([0.7] * 100, 300, 5, (0.5, 0.5)),
        ([0.65] * 20, 300, 3, (0.55, 0.45)),
        ([0.75] * 40, 100, 3, (0.55, 0.45)),
    ],
)
@pytest.mark.usefixtures("refitted_or_not")
def test_equal_workers_do_as_well_as_a_vote(crowd):
    assert min(lead_over_a_vote(*votes(*crowd, seed)) for seed in range(3)) > -0.03


@pytest.mark.parametrize("workers", [15, 180])
@pytest.mark.usefixtures("refitted_or_not")
def test_a_class_that_workers_guess_does_not_swallow_the_other(workers):
    reports, truth = votes([1] * workers, tasks=2000, per_task=3, shares=(0.45, 0.55))
    random = np.random.default_rng(1)
    habits = {f"w{n}": random.uniform(0.6, 1.2) for n in range(workers)}
    for each in reports:
        if random.random() > 0.3:
            each["label"] = str(int(random.random() < habits[each["worker"]]))
    assert lead_over_a_vote(reports, truth) > -0.03


def test_five_different_votes_settle_nothing():
    reports, _ = votes([0.7] * 30, tasks=600, shares=[0.05] * 20)
    crowd = served(reports + [report("split", f"w{n}", n) for n in range(5)])
    assert crowd.ask("GetTask", task="split")["confidence"] < 0.6


def test_a_prior_outlasts_a_typo_and_does_not_swap_two_classes_of_many():
    reports, truth = votes([0.25] * 12, per_task=9)
    crowd = served([*reports, report("t0", "w0", "l")], prior=0.3, trust_prior=True)
    assert (accuracy(crowd, truth) > 0.9, crowd.ask("GetProject")["majority_overturned"]) == (
        True,
        True,
    )
    reports, truth = votes([0.9] * 12, tasks=900, shares=(0.45, 0.3, 0.15, 0.1))
    assert accuracy(served(reports, prior={"0": 0.3, "1": 0.45, "2": 0.15, "3": 0.1}), truth) > 0.98


def test_three_inverting_workers_are_scored_truly_once_outcomes_show_it():
    reports, truth = votes([0.2] * 3, tasks=1500, per_task=3)
    crowd = served(reports, prior=0.3)
    crowd.send("outcomes", *({"task": t, "label": y} for t, y in list(truth.items())[:20]))
    assert [row["score"] for row in crowd.workers().values()] == pytest.approx([0.4] * 3, abs=0.15)


@pytest.mark.parametrize(("accuracies", "tasks"), [([0.5] * 10, 900), ([0.7] * 30, 300)])
def test_workers_who_are_all_alike_are_not_flagged(accuracies, tasks):
    crowds = (served(votes(accuracies, tasks, seed=seed)[0], batch=5000) for seed in range(5))
    assert {row["flag"] for crowd in crowds for row in crowd.workers().values()} == {None}


def test_a_few_outcomes_turn_a_wrong_crowd_around():
    reports, truth = votes([0.25] * 12, per_task=9, shares=(0.5, 0.5))
    crowd = served(reports)
    assert accuracy(crowd, truth) < 0.1
    assert {row["score_status"] for row in crowd.workers().values()} == {"scored-on-assumption"}
    crowd.send("outcomes", *({"task": t, "label": y} for t, y in list(truth.items())[:8]))
    assert accuracy(crowd, truth) > 0.9
    assert {(row["flag"], row["score_status"]) for row in crowd.workers().values()} == {
        ("contrary", "scored")
    }


def test_a_rough_prior_does_not_turn_an_honest_crowd_around():
    reports, truth = votes([0.85] * 12, tasks=1000, shares=(0.46, 0.54))
    assert accuracy(served(reports, prior=0.35), truth) > 0.95


def test_spammers_and_contrary_workers_are_flagged_and_ranked_last():
    reports, _ = votes([0.85] * 8 + [0.5, 0.15], tasks=600)
    reports += [report(f"t{task}", "constant", "0") for task in range(600)]
    workers = served(reports).workers()
    flags = {name: row["flag"] for name, row in workers.items() if row["flag"]}
    assert flags == {"w8": "spammer", "constant": "spammer", "w9": "contrary"}
    assert set(list(workers)[-3:]) == flags.keys()
    assert all(
        r["reputation_low"] < r["reputation"] < r["reputation_high"] for r in workers.values()
    )
