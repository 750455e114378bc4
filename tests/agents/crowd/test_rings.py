"""Rings are found, counted once and paid once, and honest workers are left alone."""

import numpy as np
import pytest

from tests.crowd import Crowd, accuracy, report, served, votes
from trueward import CrowdModel

HONEST = np.linspace(0.7, 0.9, 20)


def ring(answers, size=3, noise=0.0, classes=2, name="r", seed=1, **fields):
    """Accounts r0, r1, … that give these answers by task, each changing a share of them."""
    random = np.random.default_rng(seed)
    return [
        report(task, f"{name}{n}", str((int(label) + slip) % classes), **fields)
        for n in range(size)
        for task, label in answers.items()
        for slip in [(random.random() < noise) * random.integers(1, classes)]
    ]


def coin(tasks, classes=2, seed=2):
    return dict(zip(tasks, np.random.default_rng(seed).integers(classes, size=9999), strict=False))


def gold(truth, count):
    return [{"task": task, "label": label} for task, label in list(truth.items())[:count]]


def flagged(reports, outcomes=None, **settings):
    rows = CrowdModel(**settings).fit(reports, outcomes).workers()
    return {row["worker"] for row in rows if row["flag"] == "ring"}


def names(reports):
    return {each["worker"] for each in reports}


def totals(rows):
    return {row["worker"]: row["total"] for row in rows}


@pytest.mark.parametrize(
    ("classes", "size", "noise", "share"),
    [(2, 3, 0, 1), (2, 3, 0.2, 1), (6, 3, 0.1, 1), (2, 12, 0.1, 1), (3, 4, 0.1, 0.4)],
)
def test_a_ring_is_flagged_and_neither_captures_nor_earns(classes, size, noise, share):
    honest, truth = votes(HONEST, 500, shares=np.full(classes, 1 / classes))
    cheats = ring(coin(list(truth)[: int(500 * share)], classes), size, noise, classes)
    crowd = served(cheats + honest)
    crowd.rest()
    crowd.restart()
    assert accuracy(crowd, truth) >= accuracy(served(honest), truth) - 0.02
    rows = crowd.workers(flag="ring")
    assert set(rows) == names(cheats)
    first = rows["r0"]
    assert first["partners"] == sorted(names(cheats) - {"r0"})
    assert first["weight"] == pytest.approx(1 / size, abs=0.01)
    assert first["shared_tasks"] == 500 * share
    assert first["expected_agreement"] == pytest.approx(1 / classes, abs=0.05)
    alike = (1 - noise) ** 2 + noise**2 / (classes - 1)
    assert first["partner_agreement"] == pytest.approx(alike, abs=0.06)
    pay = totals(crowd.ask("ClosePeriod", period="jan")["rows"])
    assert {pay[name] for name in rows} == {0} and min(pay[name] for name in names(honest)) > 50
    assert pay == pytest.approx(totals(CrowdModel().fit(honest + cheats).close_period()), rel=0.01)


def test_a_busy_stream_finds_a_ring_that_has_captured_it_without_a_pause():
    honest, truth = votes(HONEST, 8000)
    reports = honest + ring(coin(list(truth)[5200:]))
    crowd = served(sorted(reports, key=lambda each: int(each["task"][1:])), batch=2000)
    more, _ = votes(HONEST, 3000, seed=5)
    crowd.send("reports", *({**each, "task": f"later {each['task']}"} for each in more))
    assert set(crowd.workers(flag="ring")) == {"r0", "r1", "r2"}
    assert accuracy(crowd, truth) > 0.92


def test_several_rings_are_told_apart():
    honest, truth = votes(HONEST, 400)
    cheats = [ring(coin(truth, seed=n), 3 + n, 0.05 * n, name=x) for n, x in enumerate("abc")]
    rows = CrowdModel().fit([*honest, *np.concatenate(cheats)]).workers()
    found = {frozenset([row["worker"], *row["partners"]]) for row in rows if row["partners"]}
    assert found == {frozenset(names(each)) for each in cheats}


@pytest.mark.parametrize(("noise", "time"), [(0, 200), (0.1, 200), (0, 100)])
def test_copies_of_an_honest_worker_earn_nothing_and_take_nothing_from_them(noise, time):
    honest, _ = votes([0.8] * 10, 800, time=100)
    source = {each["task"]: each["label"] for each in honest if each["worker"] == "w0"}
    model = CrowdModel().fit(honest + ring(source, noise=noise, time=time))
    assert {r["worker"] for r in model.workers() if r["flag"]} == {"w0", "r0", "r1", "r2"}
    pay, alone = totals(model.close_period()), totals(CrowdModel().fit(honest).close_period())
    assert pay == pytest.approx(alone | {"r0": 0, "r1": 0, "r2": 0}, rel=0.01)


@pytest.mark.parametrize("others", [0.5, 0.6, 0.8])
def test_experts_who_agree_because_they_are_right_are_no_ring(others):
    assert not flagged(votes([1, 1, 0.98] + [others] * 6, 1000, per_task=9)[0])


def misled(experts):
    """A fifth of the tasks mislead all but the experts."""
    reports, seems = votes([0.9] * 8, 600, per_task=8)
    truth = {t: str(int(y) ^ (int(t[1:]) % 5 == 0)) for t, y in seems.items()}
    return reports + ring(truth, experts, noise=0.02, name="e"), truth


def test_workers_whom_the_same_tasks_mislead_are_no_ring():
    assert not flagged(misled(0)[0])


def test_gold_clears_experts_who_see_through_what_misleads_the_rest():
    reports, truth = misled(3)
    assert flagged(reports) == {"e0", "e1", "e2"}  # Copies of one fair worker look just the same.
    assert not flagged(reports, gold(truth, 50))
    assert not flagged(reports, detect_rings=False)


def test_gold_finds_a_ring_that_outnumbers_the_honest():
    honest, truth = votes([0.85] * 5, 400)
    cheats = ring(coin(truth), 9, noise=0.1)
    assert flagged(honest + cheats, gold(truth, 40)) == names(cheats)


def test_a_ring_that_knows_the_gold_answers_is_not_cleared_by_them():
    honest, truth = votes(HONEST)
    cheats = ring(coin(truth) | {each["task"]: each["label"] for each in gold(truth, 30)})
    assert flagged(honest + cheats, gold(truth, 30)) == names(cheats)


def test_gold_does_not_clear_copies_of_the_best_worker():
    honest, truth = votes([0.88] + [0.7] * 6, 800, per_task=7)
    source = {each["task"]: each["label"] for each in honest if each["worker"] == "w0"}
    assert flagged(honest + ring(source, 2), gold(truth, 300)) == {"w0", "r0", "r1"}


def test_a_ring_of_forecasters_is_found():
    random = np.random.default_rng(0)
    signal = random.normal(size=(300, 1)) + random.normal(size=(300, 9))
    signal[:, 6:] = random.normal(size=(300, 1)) + 0.2 * random.normal(size=(300, 3))
    reports = [
        {"task": task, "worker": worker, "probability": 1 / (1 + np.exp(-logit))}
        for (task, worker), logit in np.ndenumerate(signal)
    ]
    assert flagged(reports) == {6, 7, 8}


def test_a_ring_is_found_on_tasks_with_thousands_of_reports():
    honest, truth = votes([0.75] * 1500, 60, per_task=1500)
    cheats = ring(coin(truth), 500, name="w1x")
    assert flagged(honest + cheats) == names(cheats)


def test_erasing_a_member_leaves_no_trace_of_them_in_the_evidence():
    honest, truth = votes(HONEST)
    crowd = served(honest + ring(coin(truth)))
    crowd.ask("EraseWorker", worker="r0")
    assert crowd.ask("GetWorker", worker="r1")["partners"] == ["r2"]


@pytest.mark.parametrize(("size", "noise"), [(1, 0), (2, 0), (2, 0.1), (4, 0)])
@pytest.mark.parametrize("also_works", [False, True])
def test_invented_tasks_earn_nothing(size, noise, also_works):
    honest, truth = votes(HONEST)
    real = honest + ring(truth, size * also_works, noise=0.2)
    invented = ring(coin(f"made up {n}" for n in range(1000)), size, noise)
    rows = CrowdModel().fit(real + invented).close_period()
    fair = dict.fromkeys(names(invented), 0) | totals(CrowdModel().fit(real).close_period())
    assert totals(rows) == pytest.approx(fair, rel=0.02)
    assert sum(row["unscored"] for row in rows) >= 1000


@pytest.mark.parametrize(
    ("accounts", "tasks", "real_tasks"), [(3, 140, 0), (8, 1000, 0), (8, 1000, 3), (30, 1000, 0)]
)
def test_accounts_that_take_turns_to_invent_tasks_earn_nothing(accounts, tasks, real_tasks):
    honest, truth = votes([0.85] * 12)
    random = np.random.default_rng(0)
    real = honest + ring(dict(list(truth.items())[:real_tasks]), accounts)
    invented = [
        report(f"made up {task}", f"r{n}", str(label))
        for task, label in coin(range(tasks)).items()
        for n in random.permutation(accounts)[:2]
    ]
    model = CrowdModel().fit(real + invented)
    assert sum(row["unscored"] for row in model.close_period()) == len(invented)
    assert {r["worker"] for r in model.workers() if r["score_status"] == "clique"} == names(
        invented
    )


def team(name, skill, seed):
    return [
        {**each, "task": f"{name}{each['task']}", "worker": f"{name}{each['worker']}"}
        for each in votes([skill] * 3, 200, seed=seed)[0]
    ]


@pytest.mark.parametrize("skills", [[0.85] * 4, [0.98, 0.8, 0.8, 0.8]])
def test_fixed_teams_are_paid(skills):
    reports = [each for n, skill in enumerate(skills) for each in team(n, skill, n)]
    assert {row["reports"] for row in CrowdModel().fit(reports).close_period()} == {200}


@pytest.mark.parametrize(("skill", "status"), [(0.85, "scored-on-assumption"), (0.99, "clique")])
def test_a_team_beside_a_pool_waits_only_if_it_agrees_unusually_well(skill, status):
    rows = CrowdModel().fit(votes([0.85] * 12, per_task=3)[0] + team("x", skill, 5)).workers()
    assert {row["score_status"] for row in rows if row["worker"][0] == "x"} == {status}


def answers(kind, values, workers, noise, seed, prefix="t"):
    """Each worker's noisy reading of each value, as a number or as the better side of a pair."""
    random = np.random.default_rng(seed)
    return [
        {"task": f"{prefix}{n}", "worker": worker, "value": seen}
        if kind == "number"
        else {
            "left": f"{prefix}{n}a",
            "right": f"{prefix}{n}b",
            "worker": worker,
            "label": "left" if seen > 0 else "right",
        }
        for n, value in enumerate(values)
        for worker in workers
        for seen in [value + noise * random.normal()]
    ]


@pytest.mark.parametrize("kind", ["number", "pair"])
@pytest.mark.parametrize("prefix", ["t", "made up "])
def test_rings_and_cliques_take_no_pay_from_the_honest(kind, prefix):
    truth, made_up = np.random.default_rng(0).normal(size=(2, 400))
    honest = answers(kind, truth, "abcde", 0.6, 1)
    cheats = answers(kind, made_up, "xyz", 0, 2, prefix)
    alone, pay = (
        totals(CrowdModel(kind=kind).fit(each).close_period()) for each in (honest, honest + cheats)
    )
    assert pay == pytest.approx(alone | dict.fromkeys("xyz", 0), rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_of_two_groups_of_a_size_the_closer_is_the_ring(seed):
    truth, made_up = np.random.default_rng(seed).normal(size=(2, 200))
    reports = answers("number", truth, "abc", 0.4, 5) + answers("number", made_up, "xyz", 0.15, 6)
    assert flagged(reports, kind="number") == set("xyz")


def test_two_good_workers_who_see_a_little_more_than_the_rest_are_no_ring():
    reports, seems = votes([0.8] * 8, 1500, per_task=8)
    truth = {t: str(int(y) ^ (int(t[1:]) % 5 == 0)) for t, y in seems.items()}
    assert not flagged(reports + ring(truth, 2, noise=0.075, name="e"))


def test_a_clique_is_paid_for_tasks_that_were_given_out():
    tasks = coin(f"own {n}" for n in range(100))
    crowd = Crowd()
    crowd.send("reports", *votes(HONEST)[0], *ring(tasks, 2, noise=0.1))
    assert totals(crowd.ask("ClosePeriod", period="jan")["rows"])["r0"] == 0
    crowd.send("tasks", *({"task": task} for task in tasks))
    assert totals(crowd.ask("ClosePeriod", period="feb")["rows"])["r0"] > 100


@pytest.mark.parametrize(("misleading", "expected"), [(0, 6), (0.2, 1.7)])
def test_judges_who_err_together_are_worth_fewer(misleading, expected):
    reports, seems = votes([0.9] * 6, 600, per_task=6)
    truth = {t: str(int(y) ^ (int(t[1:]) % 10 < 10 * misleading)) for t, y in seems.items()}
    crowd = served(reports)
    crowd.send("outcomes", *gold(truth, 300))
    found = crowd.ask("GetProject")["correlation"]
    assert (found["workers_per_task"], found["outcomes"]) == (6, 300)
    assert found["effective_workers"] == pytest.approx(expected, rel=0.15)
    assert bool(found["notice"]) == bool(misleading)
