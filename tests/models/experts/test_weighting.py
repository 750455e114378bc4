import math

import numpy as np
import pytest
from scipy.special import dawsn

from trueward.models.experts import Optimiser, lambda_of, regret_bound, sleeping_bound, weights
from trueward.models.experts.potential import m0


@pytest.mark.parametrize("x", [0, 1e-9, 0.5, 2, 10, 39.9, 40.1, 300])
def test_m0_agrees_with_its_dawson_form(x):
    assert m0(float(x)) == pytest.approx(math.exp(x) * (1 - 2 * x**0.5 * dawsn(x**0.5)), rel=1e-10)


def test_lambda_has_its_known_values():
    found = [lambda_of(a) for a in (0.0, 1.0, 9.0, 99.0, 999.0)]
    assert found == pytest.approx([1.3069297277, 1.723696, 2.721084, 3.713031, 4.396376], abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (([1, 0, -0.5, -1.5], 5), [0.77184, 0.18299, 0.04517, 0]),
        (([500, 499.5, 0], 100), [0.92426, 0.07574, 0]),
        (([-3, -2], 9), [0.5, 0.5]),
        (([7], 9, "multiplicative"), [1]),
        (([0, 2], 10, "pair"), [0.307955, 0.692045]),
        (([15, 0], 100, "pair"), [1, 0]),
        (([0, 1], 5, "pair-fixed", 10), [0.34375, 0.65625]),
        (([0, 2.5], 5, "pair-fixed", 10), [0.1484375, 0.8515625]),
    ],
)
def test_weights_match_worked_examples(arguments, expected):
    assert weights(*arguments) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [([], 1), ([np.nan], 1), ([0], 0), ([0, 0, 0], 1, "pair"), ([0, 0], 11, "pair-fixed", 10)],
)
def test_weights_refuse_what_has_no_answer(arguments):
    with pytest.raises(ValueError, match=r"need|exactly two"):
        weights(*arguments)


@pytest.mark.parametrize("algorithm", ["pair", "pair-fixed"])
def test_no_sequence_of_quarter_steps_takes_a_pair_past_its_bound(algorithm):
    horizon, worst = 30, {0.0: 0.0}
    for clock in range(1, horizon + 1):
        after = {}
        for gap, regret in worst.items():
            trailing = weights([0, gap], clock, algorithm, horizon)[0]
            for change in np.arange(-4, 5) / 4:
                reached = regret + trailing * change + max(0, -(gap + change))
                after[abs(gap + change)] = max(reached, after.get(abs(gap + change), -math.inf))
        worst = after
        bound = regret_bound(algorithm, clock, 2, horizon)
        assert max(worst.values()) <= bound + 1e-9
    assert max(worst.values()) > 0.94 * bound


@pytest.mark.parametrize("seed", range(3))
def test_sleepers_and_latecomers_stay_within_their_bound(seed):
    random = np.random.default_rng(seed)
    regrets, rounds, joins = np.zeros(8), np.zeros(8), random.integers(0, 300, 8)
    for now in range(800):
        awake = (joins <= now) & (random.random(8) < 0.7)
        if awake.any():
            played = weights(regrets[awake], rounds[awake] + 1)
            losses = 1.0 * (np.arange(len(played)) != played.argmin())
            regrets[awake] += played @ losses - losses
            rounds[awake] += 1
            roots = np.sqrt(rounds).sum()
            assert (regrets <= [sleeping_bound(t, roots) for t in rounds]).all()


@pytest.mark.parametrize("drift", [0, 0.05, -0.3, "hostile"])
def test_the_optimiser_stays_within_its_bound(drift):
    random = np.random.default_rng(0)
    optimiser, loss, total = Optimiser(3, largest_gradient=1), 0.0, np.zeros(3)
    for _ in range(1500):
        pull = optimiser.point if drift == "hostile" else drift
        gradient = random.normal(size=3) + pull
        gradient /= max(1, np.linalg.norm(gradient))
        loss += gradient @ optimiser.point
        total += gradient
        optimiser.step(gradient)
        for distance in (0, 1, 100):
            assert loss + distance * np.linalg.norm(total) <= optimiser.regret_bound(distance)


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_the_optimiser_fits_a_logistic_model_on_any_scale(scale):
    random = np.random.default_rng(1)
    X, truth = random.normal(size=(8000, 5)), np.array([2, -1, 0.5, 0, 1])
    y = random.random(8000) < 1 / (1 + np.exp(-X @ truth))
    optimiser, margins = Optimiser(5), []
    for x, label in zip(X * scale, y, strict=True):
        margins.append(x @ optimiser.point)
        optimiser.step(((1 + math.tanh(margins[-1] / 2)) / 2 - label) * x)
    signs = 1 - 2 * y
    excess = np.logaddexp(0, signs * margins) - np.logaddexp(0, signs * (X @ truth))
    assert excess[4000:].mean() < 0.05
    with pytest.raises(ValueError, match="finite"):
        optimiser.step([np.nan] * 5)
