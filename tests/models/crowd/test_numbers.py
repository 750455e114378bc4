import numpy as np
import pandas as pd
import pytest

from tests.kinds import coverage, numbers, rmse, table, with_workers
from trueward import CrowdModel

RANDOM = np.random.default_rng


def consensus(reports, gold=None, **settings):
    outcomes = None if gold is None else pd.DataFrame({"task": gold.index, "value": gold.array})
    return table(CrowdModel(**settings).fit(reports, outcomes).consensus(), "task")


def mean_of(reports):
    return reports.groupby("task")["value"].mean()


@pytest.mark.parametrize(
    ("crowd", "most"),
    [
        ({}, 1.02),
        ({"workers": 400, "per_task": 3}, 1.02),
        ({"noise": np.geomspace(0.3, 3, 12)}, 0.75),
        ({"bias": np.linspace(-2, 2, 12)}, 0.8),
    ],
)
def test_it_matches_the_mean_and_beats_it_where_workers_differ(crowd, most):
    reports, truth = numbers(**crowd)
    found = consensus(reports)
    assert rmse(found["value"], truth) <= most * rmse(mean_of(reports), truth)
    assert coverage(found, truth) >= 0.93


@pytest.mark.parametrize(
    "guess",
    [
        lambda random, n: random.uniform(0, 20, n),
        lambda random, n: np.full(n, 10.0),
        lambda random, n: random.normal(0, 1e12, n),
    ],
)
@pytest.mark.parametrize(("workers", "per_task"), [(12, 3), (12, 5), (1000, 3)])
def test_three_guessers_on_every_task_are_flagged_and_cost_little(guess, workers, per_task):
    (reports, truth), random = numbers(300, workers, per_task), RANDOM(1)
    guessers = {name: lambda n: guess(random, n) for name in "abc"}
    model = CrowdModel().fit(with_workers(reports, **guessers))
    found = table(model.consensus(), "task")["value"]
    assert rmse(found, truth) <= 1.06 * rmse(mean_of(reports), truth)
    assert set(table(model.workers(), "worker")["flag"].dropna().index) == set(guessers)


def test_wild_numbers_are_ignored_even_where_the_rest_agree_exactly():
    reports, truth = numbers()
    wild = reports.assign(value=reports["value"].mask(RANDOM(1).random(len(reports)) < 0.05, 1e150))
    assert rmse(consensus(wild)["value"], truth) <= 1.1 * rmse(mean_of(reports), truth)
    exact = [{"task": "t", "worker": w, "value": v} for w, v in enumerate([7, 7, 7, -1e9])]
    assert CrowdModel().fit_predict(exact) == {"t": 7}


@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1e15, 0), (-1, 0), (1, 1.7e9)])
def test_units_make_no_difference(unit, origin):
    reports, _ = numbers(noise=np.geomspace(0.3, 3, 12))
    moved = consensus(reports.assign(value=reports["value"] * unit + origin))
    assert rmse((moved["value"] - origin) / unit, consensus(reports)["value"]) < 0.01


def test_small_and_large_tasks_keep_their_own_precision():
    reports, truth = numbers(noise=0.1, bias=np.linspace(-0.1, 0.1, 12))
    found = consensus(reports.assign(value=np.exp(reports["value"])))
    assert rmse(np.log(found["value"]), truth) < 0.06
    assert np.log(found["high"] / found["low"]).median() < 0.4


def test_gold_answers_correct_and_measure_an_error_that_all_share():
    reports, truth = numbers(tasks=400)
    truth = truth + 3 + RANDOM(1).normal(0, 1.5, len(truth))
    gold, rest = truth[:40], truth[40:]
    assert coverage(consensus(reports), rest) < 0.3
    found = consensus(reports, gold)
    assert rmse(found["value"], rest) < 1.7 and 0.9 < coverage(found, rest) < 0.99
    assert rmse(found["value"], gold) < 1e-5


def test_ratings_stay_on_their_scale():
    reports, _ = numbers(bias=np.linspace(-2, 2, 12))
    found = consensus(
        reports.assign(value=(reports["value"] - 7).round().clip(1, 5)), kind="rating"
    )
    assert (found["low"].min(), found["high"].max()) == (1, 5)


@pytest.mark.parametrize("noise", [1, 4])  # At 4, the mean is nearer the truth than an answer is.
def test_constant_random_shifted_and_stretched_answers_earn_less_than_honest_ones(noise):
    (reports, truth), random = numbers(tasks=1000, noise=noise), RANDOM(1)

    def seen(n):
        return truth.to_numpy() + random.normal(0, noise, n)

    cheats = {
        "constant": lambda n: np.full(n, 10),
        "random": lambda n: random.permutation(seen(n)),
        "shifted": lambda n: seen(n) + noise + 1,
        "stretched": lambda n: 2 * seen(n) - 10,
    }
    workers = table(
        CrowdModel().fit(with_workers(reports, honest=seen, **cheats)).workers(), "worker"
    )
    scores = workers["score"]
    assert scores["honest"] > scores[list(cheats)].max() + 0.03
    assert max(scores["constant"], scores["random"]) < 0.01
    assert workers["bias"]["shifted"] == pytest.approx(noise + 1, rel=0.25)


def test_a_ring_is_flagged_and_counts_about_once():
    reports, truth = numbers(tasks=300)
    shared = truth.to_numpy() + RANDOM(1).normal(0, 3, len(truth))
    model = CrowdModel().fit(with_workers(reports, **dict.fromkeys("abc", lambda n: shared)))
    workers = table(model.workers(), "worker")
    assert set(workers.index[workers["flag"] == "ring"]) == set("abc")
    found = table(model.consensus(), "task")["value"]
    assert rmse(found, truth) < 1.06 * rmse(mean_of(reports), truth)


@pytest.mark.parametrize("values", [[0], [0, 0], [5, 5, 5], [1e200, -1e200], [1e-300, 0]])
def test_the_smallest_projects_have_finite_results(values):
    model = CrowdModel().fit([{"task": 1, "worker": w, "value": v} for w, v in enumerate(values)])
    [row] = model.consensus()
    assert -np.inf < row["low"] <= row["value"] <= row["high"] < np.inf
    assert min(values) <= row["value"] <= max(values)
    assert [worker["score"] for worker in model.workers()] == [None] * len(values)


def test_two_reports_that_disagree_both_count_and_widen_the_interval():
    reports, _ = numbers()
    split = pd.DataFrame({"task": "split", "worker": ["w0", "w1"], "value": [0, 30]})
    row = consensus(pd.concat([reports, split])).loc["split"]
    assert row["value"] == pytest.approx(15, abs=1) and row["high"] - row["low"] > 20
