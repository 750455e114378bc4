import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import binom

from trueward.models.privacy.accounting import Composition
from trueward.models.privacy.costs import Cost, gaussian_delta

MU_OF_ONE = Cost(1, 0.1269367375, "gaussian")


def test_the_gaussian_trade_off():
    one = Composition([MU_OF_ONE])
    assert MU_OF_ONE.mu == approx(1)
    assert gaussian_delta(1, 1) == approx(0.1269367)
    assert one.miss_rates(np.array([0.05]))[0] == approx(0.740489, abs=1e-4)
    assert one.epsilon(1e-5) == approx(4.377178)
    assert 1 / Cost(1, 1e-5, "gaussian").mu == approx(3.730632)


def test_gaussians_compose_exactly():
    tenth = Cost(0.2, float(gaussian_delta(0.2, 0.1)), "gaussian")
    assert Composition([tenth] * 100).epsilon(1e-5) == approx(4.377178)


@pytest.mark.parametrize(
    ("cost", "times", "epsilon", "estimate"),
    [
        (Cost(0.1), 100, 4.3068, 4.377),
        (Cost(0.1, 0, "laplace"), 100, 4.2203, 4.377),
        (Cost(1), 5, 5.000, 11.48),
    ],
)
def test_repeated_releases(cost, times, epsilon, estimate):
    composition = Composition([cost] * times)
    assert composition.epsilon(1e-5) == approx(epsilon, rel=5e-4)
    assert composition.central_limit_epsilon(1e-5) == approx(estimate, rel=5e-4)


def test_with_no_delta_epsilons_add_as_decimals():
    assert Composition([Cost(0.1)] * 3).epsilon(0) == 0.3
    assert Composition([Cost(0.1, 1e-6)]).epsilon(0) == math.inf
    assert Composition([Cost(0.1, 1e-6)] * 2).epsilon(1.5e-6) == math.inf
    assert Composition([]).epsilon(1e-6) == 0


@pytest.mark.parametrize("shape", ["any", "laplace"])
def test_curves_match_their_formulas(shape):
    rates, odds = np.linspace(0.001, 0.999, 60), math.e
    expected = np.maximum(1 - odds * rates, (1 - rates) / odds)
    if shape == "laplace":
        expected = np.where((rates > 0.5 / odds) & (rates < 0.5), 1 / (4 * odds * rates), expected)
    found = Composition([Cost(1, 0, shape)]).miss_rates(rates)
    assert found == approx(expected, abs=1e-3)
    assert (found <= expected + 1e-12).all()


@given(st.floats(0.01, 2), st.floats(0.01, 2), st.integers(1, 40), st.floats(0, 1))
def test_the_grid_never_understates_delta(first, second, times, share):
    ups = np.arange(times + 1)
    losses = np.add.outer(first * (2 * ups - times), [-second, second])
    rises = [1 / (1 + math.exp(-epsilon)) for epsilon in (first, second)]
    chances = np.outer(binom.pmf(ups, times, rises[0]), [1 - rises[1], rises[1]])
    epsilon = share * losses.max()
    exact = (chances * -np.expm1(epsilon - losses).clip(max=0)).sum()
    found = Composition([Cost(first)] * times + [Cost(second)]).delta(epsilon)
    assert exact <= found <= exact + 2e-3
