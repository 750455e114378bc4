import math

import numpy as np
import pytest
from pytest import approx
from scipy.stats import laplace
from sklearn.linear_model import LogisticRegression

from trueward.models.privacy import accuracy_first
from trueward.models.privacy.accuracy_first import Doubling, NoiseReduction
from trueward.models.privacy.costs import Infeasible
from trueward.models.privacy.fixed_epsilon import NoisyRidge, TiltedLogistic
from trueward.models.privacy.regression import Logistic, Ridge
from trueward.models.privacy.simulation import SimulatedNoise


@pytest.fixture
def noise():
    return SimulatedNoise(np.random.default_rng(1))


def sample(rows, order=2, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 5))
    x /= np.linalg.norm(x, order, axis=1, keepdims=True)
    chances = 1 / (1 + np.exp(-x @ [3, -2, 1, 0, 2]))
    return x, np.where(random.random(rows) < chances, 1.0, -1.0)


def test_noise_reduction_has_each_levels_variance_and_a_coin_for_each_cell(noise):
    draws = accuracy_first.reducing(1e6 / np.array([0.25, 0.5, 1, 2]), 200_000, noise)
    assert np.var(draws, axis=1) / 1e12 == approx([32, 8, 2, 0.5], rel=0.02)
    assert (draws[0] == draws[1]).mean() == approx(0.25, abs=0.005)
    assert accuracy_first.keep_chance(2, 1) == approx(0.235004, abs=1e-6)


def test_the_exact_factor_of_the_threshold_test():
    assert accuracy_first.threshold_factor(50, 0.1) == approx(45.50, abs=0.01)
    assert accuracy_first.threshold_factor(1000, 0.1) == approx(69.45, abs=0.01)


def test_the_logistic_solver_agrees_with_scikit_learn():
    x, y = sample(500)
    theirs = LogisticRegression(C=1 / 5, fit_intercept=False, tol=1e-10).fit(x, y).coef_[0]
    assert Logistic(500, 5, 0.01).fit(x, y).statistic == approx(theirs, abs=1e-5)


@pytest.mark.parametrize(("kind", "order"), [(Logistic, 2), (Ridge, 1)])
def test_replacing_a_row_stays_within_both_sensitivities(kind, order):
    problem, random = kind(20, 5, 0.01), np.random.default_rng(0)
    for seed in range(100):
        x, y = sample(21, order, seed)
        x[0], y[0] = (x[20], -y[20]) if seed % 2 else (x[0], y[0])
        fits = problem.fit(x[1:], y[1:]), problem.fit(x[:-1], y[:-1])
        assert abs(fits[0].statistic - fits[1].statistic).sum() <= problem.sensitivity.l1
        w = random.choice([-1, 1]) * problem.radius * x[0] / np.linalg.norm(x[0])
        first, second = (f.loss(w) - f.loss(problem.weights(f.statistic)) for f in fits)
        assert abs(first - second) <= problem.excess_sensitivity


def test_accuracy_first_meets_its_target_for_less_than_doubling(noise):
    (x, y), problem = sample(100_000), Logistic(100_000, 5, 0.005)
    best, loss = problem.fit(x, y)
    spent = {}
    for method, epsilon in (NoiseReduction, 10.3), (Doubling, 28):
        runs = [method(problem, 0.05, 0.1, epsilon).release(x, y, noise) for _ in range(10)]
        assert sum(loss(run.weights) - loss(best) <= 0.05 for run in runs) >= 9
        spent[method] = np.mean([run[1:] for run in runs], axis=0)
    assert spent[NoiseReduction] == approx([0.016, 0.30], abs=0.015)
    assert spent[Doubling] == approx([0.040, 0.59], abs=0.05)
    assert spent[NoiseReduction].sum() <= 0.6 * spent[Doubling].sum()


def test_ridge_meets_a_target_or_pays_in_full_for_nothing(noise):
    (x, y), problem = sample(50_000, 1), Ridge(50_000, 5, 0.05)
    statistic, loss = problem.fit(x, y)
    found = NoiseReduction(problem, 0.02, 0.1, 3).release(x, y, noise)
    assert loss(found.weights) - loss(problem.weights(statistic)) <= 0.02
    barely = found.test_epsilon + 2e-4
    failed = NoiseReduction(problem, 0.02, 0.1, barely).release(x, y, noise)
    assert (failed.weights, failed.ex_post_epsilon) == (None, approx(barely))
    with pytest.raises(Infeasible, match="too few rows"):
        NoiseReduction(problem, 0.02, 0.1, 1)


@pytest.mark.parametrize(("cell", "variance"), [(None, 6), (1 / math.sqrt(5), 6 * 7 / 15)])
def test_the_tilt_has_the_spread_of_its_norm(noise, cell, variance):
    plan, x = TiltedLogistic(2, 5, 1, 1000, cell), np.zeros((2, 5))
    tilts = 2000 * np.array([plan.release(x, np.ones(2), noise) for _ in range(2000)])
    assert tilts.var() == approx(variance * 4 / 0.995**2, rel=0.06)


def test_at_a_fixed_epsilon_weights_are_near_the_best(noise):
    x, y = sample(50_000)
    weights = TiltedLogistic(50_000, 5, 1, None, None).release(x, y, noise)
    assert weights == approx([3, -2, 1, 0, 2], abs=0.15)
    x, y = sample(50_000, 1)
    assert NoisyRidge(50_000, 5, 1, None).release(x, y, noise) == approx(
        np.linalg.lstsq(x, y)[0], abs=0.03
    )


def test_the_threshold_test_loses_its_epsilon_at_most():
    bars = np.linspace(-150, 150, 30_001)

    def chance_to_pass_last(earlier, last):
        passes = laplace(scale=accuracy_first.QUERY_NOISE)
        density = laplace(scale=accuracy_first.THRESHOLD_NOISE).pdf(bars)
        return density @ (passes.sf(bars - earlier) ** 19 * passes.cdf(bars - last))

    losses = [
        math.log(chance_to_pass_last(a + 1, b - 1) / chance_to_pass_last(a, b))
        for a in (-20, 0, 20)
        for b in (-20, 0, 20)
    ]
    assert 0.999 < max(losses) <= 1 + 1e-6
