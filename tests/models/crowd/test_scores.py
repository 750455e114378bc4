"""Scoring rules and error rates, against worked values and simulated crowds."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trueward.models.crowd import classifier, many_classes, two_classes
from trueward.models.crowd.dawid_skene import DawidSkene
from trueward.models.crowd.forecasts import LogOddsPool
from trueward.models.crowd.peers import Peers
from trueward.models.crowd.pool import naming_status
from trueward.models.crowd.reference import Reference
from trueward.models.crowd.rules import scores_by_truth, surrogate_labels
from trueward.models.crowd.scores import score
from trueward.models.crowd.votes import Votes

EVEN = np.array([0.5, 0.5])
CONFUSION = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]])


def rates(e0, e1):
    return np.array([[1 - e0, e0], [e1, 1 - e1]])


def crowd(confusions, shares=(0.7, 0.3), tasks=2000, seed=0):
    """Every worker answers every task."""
    random = np.random.default_rng(seed)
    truth = random.choice(len(shares), tasks, p=shares)
    said = [(random.random((tasks, 1)) > c[truth].cumsum(axis=1)).sum(axis=1) for c in confusions]
    task, worker = np.tile(np.arange(tasks), len(said)), np.repeat(np.arange(len(said)), tasks)
    return Votes(task, worker, np.concatenate(said) * 1.0, tasks, len(said), len(shares)), truth


def side(votes, prior=None, outcomes=0, features=None, trust=False):
    consensus = LogOddsPool() if (votes.value % 1).any() else DawidSkene()
    features = np.zeros((votes.tasks, 0)) if features is None else features
    consensus.make_room(votes.tasks, votes.workers, len(votes), votes.width, features.shape[1])
    consensus.insert(votes.task, votes.worker, votes.value, *np.zeros((2, len(votes))))
    consensus.view.tasks["outcome"], consensus.view.features[:] = outcomes, features
    consensus.prior, consensus.trust_prior = prior and np.array(prior), True
    consensus.fit()
    return consensus.side_information(trust)


def mean_scores(votes, rule="one-over-prior", **known):
    found = score(votes, np.arange(votes.workers), rule, side(votes, **known)).of_reports
    return np.bincount(votes.worker, found) / np.bincount(votes.worker)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("brier", [0.36, 0.96]), ("log", [-1.60944, -0.22314]), ("spherical", [0.24254, 0.97014])],
)
def test_rules_give_the_worked_values(rule, expected):
    assert scores_by_truth(rule, np.array([[0.2, 0.8]]), EVEN)[0] == pytest.approx(expected, 1e-4)


@given(
    st.sampled_from(["brier", "log", "spherical"]),
    st.lists(st.floats(0.01, 1), min_size=6, max_size=6),
)
def test_no_report_beats_the_belief(rule, weights):
    reports = np.reshape(weights, (2, 3)) / np.reshape(weights, (2, 3)).sum(axis=1, keepdims=True)
    honest, other = scores_by_truth(rule, reports, reports[0]) @ reports[0]
    assert honest >= other - 1e-12


@pytest.mark.parametrize(
    ("confusion", "report", "expected"),
    [
        (rates(0.2, 0.3), [0.2, 0.8], [0.12, 1.32]),
        (rates(0.8, 0.7), [0.2, 0.8], [1.32, 0.12]),
        (CONFUSION, [0.5, 0.3, 0.2], [0.91, 0.71, 0.31]),
    ],
)
def test_surrogate_scores_give_the_worked_values(confusion, report, expected):
    true_scores = scores_by_truth("brier", np.array([report]), EVEN)[0]
    assert surrogate_labels(np.eye(len(report)), confusion) @ true_scores == pytest.approx(expected)


def test_three_moments_give_the_rates():
    channel = two_classes.from_moments(0.35, 0.175, 0.1085, 0)
    assert channel.confusion == pytest.approx(rates(0.2, 0.3))
    assert channel.shares == pytest.approx([0.7, 0.3])


def test_exact_counts_give_the_rows_of_a_larger_matrix():
    triples = list(itertools.product(range(3), repeat=3))
    chances = [np.array([0.5, 0.3, 0.2]) @ CONFUSION[:, t].prod(axis=1) for t in triples]
    counts = np.array([np.bincount(t, minlength=3) for t in triples], float)
    rows = many_classes.from_moments(
        counts.repeat(np.round(np.multiply(chances, 1e4)).astype(int), 0)
    )
    assert np.array(sorted(rows.tolist())) == pytest.approx(CONFUSION[[1, 2, 0]], abs=1e-6)


def test_the_posterior_beats_the_moments_on_few_tasks():
    errors = []
    for seed in range(30):
        votes, _ = crowd([rates(0.2, 0.3)] * 5, tasks=200, seed=seed)
        a = votes.by_task()[:, 1]
        moments = a.mean() / 5, (a * (a - 1)).mean() / 20, (a * (a - 1) * (a - 2)).mean() / 60
        channels = two_classes.estimate(votes, None), two_classes.from_moments(*moments, 0)
        errors.append([((c.confusion - rates(0.2, 0.3)) ** 2).sum() for c in channels])
    posterior, plain = np.mean(errors, axis=0)
    assert posterior < plain


@pytest.mark.parametrize("error", [0.25, 0.75])
def test_surrogate_scores_average_to_true_ones_whichever_way_peers_lean(error):
    players = [rates(0.25, 0.25), rates(0.75, 0.75), rates(0, 1)]
    votes, _ = crowd([*players, *[rates(error, error)] * 13], tasks=6000)
    assert mean_scores(votes, prior=(0.7, 0.3))[:3] == pytest.approx([1.5, 0.5, 1], abs=0.06)


def test_many_classes_are_scored_though_peers_shift_every_label():
    shifted = np.roll(CONFUSION, 1, axis=1)
    votes, _ = crowd([CONFUSION, *[shifted] * 15], shares=(0.6, 0.3, 0.1), tasks=6000)
    found = mean_scores(votes, prior=(0.6, 0.3, 0.1))
    assert found[:2] == pytest.approx([np.trace(CONFUSION), np.trace(shifted)], abs=0.15)


def test_workers_who_cancel_each_other_out_still_make_a_reference():
    votes, _ = crowd([rates(0.2, 0.2), rates(0.8, 0.8)] * 4 + [rates(0.2, 0.2)])
    assert mean_scores(votes, prior=(0.7, 0.3))[-2:] == pytest.approx([0.4, 1.6], abs=0.1)


def test_forecasts_serve_as_references():
    random = np.random.default_rng(0)
    votes, truth = crowd([np.eye(2)] * 7, tasks=6000)
    logits = 1.2 * random.normal(1.2 * votes.value, 1) - 0.72 + np.log(3 / 7)
    votes.value[:] = 1 / (1 + np.exp(-logits))
    true_score = 1 - ((votes.value - truth[votes.task]) ** 2).mean()
    assert mean_scores(votes, "brier", prior=(0.7, 0.3)).mean() == pytest.approx(
        true_score, abs=0.03
    )


def test_a_worker_cannot_move_their_own_yardstick():
    votes, _ = crowd([rates(0.25, 0.25)] * 6, tasks=500)
    own = np.flatnonzero(votes.worker == 0)
    before = score(votes, np.arange(6), "brier", side(votes, (0.7, 0.3))).of_reports[own]
    votes.value[own[100:]] = 1
    after = score(votes, np.arange(6), "brier", side(votes, (0.7, 0.3))).of_reports[own]
    assert np.array_equal(before[:100], after[:100])
    assert not np.allclose(before[100:], after[100:])


@pytest.mark.parametrize("classes", [2, 3])
def test_a_useless_crowd_gives_no_score(classes):
    even = np.full(classes, 1 / classes)
    crowds = (crowd([np.tile(even, (classes, 1))] * 30, even, 400, seed)[0] for seed in range(20))
    assert {Reference(Peers.of(v), side(v), "scored").status for v in crowds} == {"uninformative"}


def test_balanced_classes_need_outcomes_or_trust():
    votes, truth = crowd([rates(0.75, 0.75)] * 7, shares=(0.5, 0.5))
    assert naming_status(Peers.of(votes), side(votes, (0.5, 0.5))) == "mirror-unresolved"
    outcomes = np.where(np.arange(votes.tasks) < 10, truth + 1, 0)
    assert mean_scores(votes, outcomes=outcomes).mean() == pytest.approx(0.5, abs=0.1)
    assert mean_scores(votes, trust=True).mean() == pytest.approx(1.5, abs=0.1)


def test_the_baselines_give_the_worked_values():
    votes, _ = crowd([rates(0.25, 0.25)] * 7, tasks=10_000)
    assert mean_scores(votes, "output-agreement").mean() == pytest.approx(0.625, abs=0.01)
    assert mean_scores(votes, "correlated-agreement").mean() == pytest.approx(0.105, abs=0.01)


def test_a_classifier_learns_the_true_weights_from_noisy_labels():
    random = np.random.default_rng(0)
    features = random.normal(size=(50_000, 2))
    truth = random.logistic(size=50_000) < features @ [2, -1] - 1
    noisy = truth ^ (random.random(50_000) < np.where(truth, 0.4, 0.1))
    weights = classifier.fit(features, surrogate_labels(np.eye(2)[noisy * 1], rates(0.1, 0.4)))
    assert weights[:, 1] - weights[:, 0] == pytest.approx([2, -1, -1], abs=0.15)


def test_a_lone_report_is_scored_by_its_features():
    votes, truth = crowd([rates(0.1, 0.1), rates(0.5, 0.5), *[rates(0.2, 0.2)] * 4], tasks=4500)
    features = np.random.default_rng(1).normal(truth[:, None], 1, (votes.tasks, 4))
    votes = votes[np.minimum(votes.worker, 2) == votes.task % 3]
    assert np.isnan(mean_scores(votes, prior=(0.7, 0.3))[:2]).all()
    found = mean_scores(votes, prior=(0.7, 0.3), features=features)
    assert found[:2] == pytest.approx([1.8, 1], abs=0.15)
