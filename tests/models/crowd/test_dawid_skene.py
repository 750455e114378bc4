"""The label model on simulated crowds: shared errors, outcomes, lapses and agreement."""

import numpy as np
import pytest

from trueward.models.crowd.agreement import binned, interval, krippendorffs_alpha, nominal
from trueward.models.crowd.confusion import confusion_cells
from trueward.models.crowd.dawid_skene import DawidSkene
from trueward.models.crowd.lapses import votes_by_task
from trueward.models.crowd.recent import recent_accuracy
from trueward.models.crowd.reputation import FLAGS
from trueward.models.crowd.shrinkage import Agreement, has_lost_a_class


def answers(accuracy, truth, classes=2, seed=0):
    """A label by task and worker. `accuracy` is by worker, or by task and worker."""
    random, shape = np.random.default_rng(seed), (len(truth), np.shape(accuracy)[-1])
    slips = (random.random(shape) >= accuracy) * random.integers(1, classes, shape)
    return (truth[:, None] + slips) % classes


def truths(count, shares=(0.5, 0.5)):
    return np.random.default_rng(1).choice(len(shares), count, p=shares)


def fitted(labels, gold=(), pool=1, rings=(), arrivals=None):
    """Each column is shared by `pool` workers, who take turns. `gold` is of the first tasks."""
    model, count = DawidSkene(), labels.size
    tasks, workers = np.divmod(np.arange(count), labels.shape[1])
    workers = workers * pool + np.random.default_rng(2).integers(pool, size=count)
    model.make_room(len(labels), labels.shape[1] * pool, count, labels.max() + 1, 0)
    model.arrays.totals["settle_at"] = 0.95
    times = np.zeros(count) if arrivals is None else arrivals[tasks]
    model.insert(tasks, workers, labels.ravel(), times, times)
    model.view.tasks["outcome"][: len(gold)] = np.array(gold) + 1
    for worker in rings:
        model.view.workers[["weight", "ring"]][worker] = 1 / len(rings), 1
    model.fit()
    return model


def accuracy(model, truth, tasks=slice(None)):
    return (model.view.tasks["label"] == truth)[tasks].mean()


def confidence(model, tasks=slice(None)):
    return model.view.tasks["confidence"][tasks].mean()


def vote(labels, truth):
    return ((labels == truth[:, None]).mean(axis=1) > 0.5).mean()


def flags(model):
    return {w: FLAGS[flag] for w, flag in enumerate(model.reputations().flag) if flag}


def misled_judges(classes, truth):
    """On half of the tasks, the first four mostly pick the same wrong answer."""
    random = np.random.default_rng(3)
    is_lured = random.random((len(truth), 6)) < [0.9, 0.85, 0.8, 0.75, 0.3, 0.05]
    seen = (truth[:, None] + is_lured * (random.random((len(truth), 1)) < 0.55)) % classes
    return np.where(random.random(seen.shape) < 0.12, random.integers(0, classes, seen.shape), seen)


def test_near_misses_that_fool_three_workers_of_seven_do_not_become_matches():
    truth = truths(2000, (0.75, 0.25))
    is_near = (truth == 0) & (np.arange(2000) % 3 == 0)
    looks = np.column_stack([truth | is_near] * 3 + [truth] * 4)
    labels = looks ^ answers([0.9] * 3 + [0.85] * 4, np.zeros(2000, int))
    assert accuracy(fitted(labels, pool=3), truth) > vote(labels, truth) + 0.02


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.4, 0.3, 0.3)])
def test_workers_with_one_answer_for_everything_do_not_carry_the_consensus(shares):
    truth = truths(1500, shares)
    labels = answers([0.85] * 5, truth, len(shares))
    labels[:, 3:] = answers([0.95] * 2, np.ones(1500, int), len(shares), seed=1)
    assert accuracy(fitted(labels, pool=4), truth) > vote(labels[:, :3], truth) - 0.02


@pytest.mark.parametrize("shares", [(0.95, 0.05), (0.88, 0.08, 0.04)])
def test_a_rare_class_is_not_overrated(shares):
    truth = truths(3000, shares)
    labels = answers([0.7, 0.8, 0.9], truth, len(shares))
    assert accuracy(fitted(labels, pool=3), truth) > vote(labels, truth) + 0.03


@pytest.mark.parametrize("share", [0.002, 0.01, 0.05])
def test_a_class_that_is_truly_rare_is_not_anchored(share):
    truth = truths(3000, (1 - share, share))
    model = fitted(answers([0.8] * 3, truth), pool=7)
    assert model.view.totals["anchor"] == 0
    assert accuracy(model, truth) > 1 - share - 0.01


def test_two_reports_a_task_show_a_lost_class_unless_the_prior_calls_it_rare():
    truth, random = truths(2000, (0.45, 0.55)), np.random.default_rng(4)
    labels = np.where(
        random.random((2000, 2)) < 0.35, truth[:, None], random.random((2000, 2)) < 0.8
    )
    sums = Agreement.of((model := fitted(labels, pool=20)).view, votes_by_task(model.view))
    assert has_lost_a_class(sums, 2, np.array([10, 1990]), None)
    assert not has_lost_a_class(sums, 2, np.array([900, 1100]), None)
    assert not has_lost_a_class(sums, 2, np.array([10, 1990]), prior=np.array([0.01, 0.99]))


@pytest.mark.parametrize("classes", [2, 4])
def test_confidence_allows_for_tasks_that_are_hard_for_everyone(classes):
    truth = truths(1500, [1 / classes] * classes)
    chances = np.where(np.arange(1500)[:, None] % 4, np.full(9, 0.85), 1 / classes)
    model = fitted(answers(chances, truth, classes), pool=5)
    assert -0.1 < confidence(model) - accuracy(model, truth) < 0.04
    assert accuracy(model, truth, model.view.tasks["confidence"] >= 0.9) >= 0.95


def test_outcomes_reveal_a_mistake_that_everyone_makes_alike():
    truth = truths(1500)
    labels = answers([0.9] * 5, truth ^ (np.arange(1500) % 4 == 0))
    assert confidence(fitted(labels, pool=4)) > 0.95
    model, rest = fitted(labels, truth[:100], pool=4), slice(100, None)
    assert confidence(model, rest) == pytest.approx(accuracy(model, truth, rest), abs=0.05)
    assert model.view.tasks["confidence"][rest].max() < 0.95


def test_judges_who_err_together_get_a_vote_and_little_confidence():
    truth = truths(600)
    model = fitted(labels := misled_judges(2, truth))
    assert accuracy(model, truth) >= vote(labels, truth)
    assert (confidence(model) < 0.7, flags(model)) == (True, {})


@pytest.mark.parametrize("tasks", [400, 4000])
def test_a_few_dozen_outcomes_outweigh_any_amount_of_agreement(tasks):
    truth = truths(tasks)
    labels = misled_judges(2, truth)
    model = fitted(labels, truth[:48])
    assert fitted(labels).reputations().reputation.argmin() == 5
    assert np.argsort(-model.reputations().reputation)[:2].tolist() == [5, 4]
    assert accuracy(model, truth, slice(48, None)) > 0.8


def test_outcomes_that_agree_with_the_crowd_take_nothing_from_it():
    truth = truths(1000)
    model = fitted(answers([0.95, 0.6, 0.6, 0.6, 0.7], truth), truth[:40])
    assert (model.view.totals["unresolved_weight"], accuracy(model, truth) > 0.93) == (1, True)


def test_a_ring_counts_once_and_is_not_rated_by_its_own_agreement():
    truth = truths(800)
    labels = answers([0.8] * 5 + [0.5], truth)[:, [0, 1, 2, 3, 4, 5, 5, 5]]
    model = fitted(labels, rings=(5, 6, 7))
    assert accuracy(model, truth) > vote(labels[:, :5], truth) - 0.02
    assert model.reputations().accuracy[5:] == pytest.approx([0.5] * 3, abs=0.05)


def with_lapse(tasks, lapse, classes=2, others=0.75):
    truth, chances = truths(tasks, [1 / classes] * classes), np.full((tasks, 5), others)
    chances[:, 0], chances[lapse, 0] = 0.92, 1 / classes
    return answers(chances, truth, classes), truth


@pytest.mark.parametrize(("before", "classes"), [(231, 2), (5000, 2), (100, 4)])
def test_a_worker_who_starts_to_guess_is_flagged_and_discounted(before, classes):
    labels, truth = with_lapse(before + 231, lapse := slice(before, None), classes)
    model = fitted(labels)
    assert flags(model) == {0: "declining"}
    recent = recent_accuracy(model.view, *model.credit_for(np.arange(labels.size)))
    assert recent[0] == pytest.approx((labels[-50:, 0] == truth[-50:]).mean(), abs=0.12)
    without = fitted(labels[:, 1:])
    assert accuracy(model, truth, lapse) > accuracy(without, truth, lapse) - 0.04


def test_a_lapse_that_has_ended_is_discounted_but_not_flagged():
    labels, _ = with_lapse(1200, slice(400, 700))
    model = fitted(labels)
    discounted = np.flatnonzero(model.view.reports["discount"]) // 5
    assert (flags(model), discounted[[0, -1]]) == ({}, pytest.approx([400, 700], abs=40))


def test_arrivals_outrank_the_order_of_rows():
    labels, _ = with_lapse(700, slice(0, 300))
    assert flags(fitted(labels)) == {}
    assert flags(fitted(labels, arrivals=-np.arange(700.0))) == {0: "declining"}


def test_steady_workers_hard_batches_and_sorted_classes_are_no_lapses():
    truth = np.sort(truths(2000))
    steady = np.full((2000, 5), 0.85)
    hard, biased = steady.copy(), steady.copy()
    hard[1500:], biased[truth == 1, 0] = 0.6, 0.4
    for chances, order in ((steady, truth), (hard, truths(2000)), (biased, truth)):
        assert not fitted(answers(chances, order), pool=2).view.reports["discount"].any()


def test_a_confusion_matrix_shows_a_workers_bias():
    truth = truths(3000, [1 / 3] * 3)
    labels = answers([0.9] * 5, truth, 3)
    labels[:, 1] = np.where(truth == 2, 0, truth)
    cells = confusion_cells(fitted(labels).view, np.array([1]))
    matrix = np.zeros((3, 3))
    matrix[cells.truth, cells.answer] = cells.share
    assert matrix == pytest.approx(np.eye(3)[[0, 1, 0]], abs=0.02)
    assert cells.tasks.sum() == pytest.approx(3000, abs=0.1)


def test_alpha_is_as_in_krippendorffs_own_example():
    table = ["123321412000", "123322412503", "033323422510", "123324412510"]
    table = np.array([[int(cell) for cell in row] for row in table], float)
    workers, tasks = np.nonzero(table)
    values = table[workers, tasks]
    assert krippendorffs_alpha(tasks, values, nominal) == pytest.approx(0.743, abs=5e-4)
    assert krippendorffs_alpha(tasks, values, interval) == pytest.approx(0.849, abs=5e-4)
    assert krippendorffs_alpha(np.arange(len(values)), values, nominal) is None
    assert krippendorffs_alpha(tasks, values * 0, nominal) is None


def test_bins_hardly_change_the_alpha_of_many_numbers():
    random = np.random.default_rng(0)
    table = random.lognormal(size=(3000, 1)) + random.normal(size=(3000, 3))
    exact = 1 - table.var(axis=1, ddof=1).mean() / table.var(ddof=1)
    found = krippendorffs_alpha(np.arange(9000) // 3, binned(table.ravel()), interval)
    assert found == pytest.approx(exact, abs=1e-3)


def test_the_alpha_of_large_tasks_whose_answers_all_differ_is_sampled():
    table = np.linspace(-2, 2, 200)[:, None] + np.random.default_rng(0).normal(size=(200, 500))
    exact = 1 - table.var(axis=1, ddof=1).mean() / table.var(ddof=1)
    found = krippendorffs_alpha(np.arange(table.size) // 500, table.ravel(), interval)
    assert found == pytest.approx(exact, abs=0.02)
