import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx

from trueward.models.privacy import audit, bounds, continual, planning
from trueward.models.privacy.bounds import Interval, Region
from trueward.models.privacy.costs import Cost, Infeasible, gaussian_delta
from trueward.models.privacy.covariance import ClippedCovariance, UnbiasedCovariance
from trueward.models.privacy.means import BoundedMean, Mean, noise_limit
from trueward.models.privacy.noise import Perturbation, Sensitivity
from trueward.models.privacy.simulation import Factorisation, SimulatedNoise


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def noise():
    return SimulatedNoise(np.random.default_rng(1))


def with_mu(mu):
    return Cost(mu, float(gaussian_delta(mu, mu)), "gaussian")


def test_every_output_lies_on_a_grid_that_ignores_the_data(noise):
    added = Perturbation.calibrated(Sensitivity(3, 0.3), Cost(1))
    steps = added.add(np.array([0.1, 1 / 3, 1e-17]), noise) / added.step
    assert (steps == np.rint(steps)).all()
    assert math.log2(added.step).is_integer()


@given(arrays(float, (4, 3)), st.sampled_from([1, 2]), st.booleans(), st.booleans())
def test_any_row_is_mapped_into_the_unit_ball(rows, order, is_box, intercept):
    region = Region.box([Interval(-1, 7)] * 3) if is_box else Region.ball(1e-3, 3)
    mapped, is_whole = region.mapped(rows, order, intercept), ~np.isnan(rows).any(1)
    assert (np.linalg.norm(mapped[is_whole], order, 1) <= 1 + 1e-12).all()
    assert np.isnan(mapped[~is_whole]).all()


def test_contributions_are_bounded_by_person(noise):
    people = np.array([2, 0, 2, 2, 2, 5, 0])
    assert sorted(people[bounds.sample_by_person(people, 2, noise)]) == [0, 0, 2, 2, 5]
    values = np.array([1, 0, 1, 1, 0, np.nan, 1])
    assert bounds.mean_by_person(people, values).tolist() == [0.5, 0.75]
    assert np.isnan(bounds.resized(values[:3], 5, noise)).sum() == 2
    assert len(bounds.resized(values, 5, noise)) == 5


@pytest.mark.parametrize(("delta", "missing"), [(0, 5), (0, 15), (0, 400), (1e-6, 40)])
def test_a_mean_states_its_error_and_leaves_out_missing_values(noise, delta, missing):
    shares, mean = np.append(np.full(1000, 0.8), [np.nan] * missing), Mean(1, delta)
    value, error, deviation, _ = np.array(
        [mean.release(shares, noise, len(shares)) for _ in range(3000)]
    ).T
    assert (abs(value - 0.8) < error).mean() == approx(0.95, abs=0.015)
    assert np.sqrt(np.mean((value - 0.8) ** 2)) == approx(deviation.mean(), rel=0.06)
    assert value.mean() == approx(0.8, abs=deviation.mean() / 10)


@pytest.mark.parametrize("missing", [0, 3, 12, 25, 40, 900])
@pytest.mark.parametrize("share", [0.02, 0.5, 1])
@pytest.mark.parametrize("rows", [60, 1000])
def test_the_error_of_either_mean_covers_missing_values(noise, rows, share, missing):
    shares = np.append(np.full(rows, share), [np.nan] * missing)
    plain, bounded = Mean(1), BoundedMean(len(shares), 1, 1, 1e-6)
    for found in (
        [plain.release(shares, noise, len(shares)) for _ in range(600)],
        [bounded.release(shares, noise) for _ in range(600)],
    ):
        assert np.mean([abs(value - share) <= error for value, error, *_ in found]) > 0.92


@pytest.mark.parametrize("missing", [0, 4, 15, 60, 3000])
@pytest.mark.parametrize("kind", [ClippedCovariance, UnbiasedCovariance])
def test_the_error_of_a_covariance_covers_missing_cells(random, noise, kind, missing):
    rows = 0.6 + random.uniform(-0.05, 0.05, (4000 + missing, 2))
    rows[4000:, 0] = np.nan
    plan, truth = kind(len(rows), 2, Cost(2, 1e-6, "gaussian"), centred=True), rows[:4000]
    found = [plan.release(rows, noise) for _ in range(200)]
    misses = [
        (f.value - truth.T @ truth / 4000)[0, 0] / np.hypot(f.deviation, f.doubt[0, 0])
        for f in found
    ]
    assert 0.4 < np.sqrt(np.mean(np.square(misses))) < 1.15


@pytest.mark.parametrize("cost", [Cost(1), Cost(1, 1e-6, "gaussian")])
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_a_missing_row_moves_a_covariance_s_sums_no_more_than_its_noise_allows(
    random, cost, centred, dimensions
):
    plan = ClippedCovariance(1, dimensions, cost, centred=centred)
    rows = random.normal(size=(200, 1, dimensions))
    rows /= np.linalg.norm(rows, axis=2, keepdims=True)
    sums = np.array([plan.sums(row) for row in (*rows, rows[0] * np.nan)])
    order, rate = (2, cost.mu) if cost.delta else (1, cost.epsilon / math.sqrt(2))
    assert np.linalg.norm(sums - sums[:, None], order, 2).max() <= plan.deviation * rate


def test_the_limit_of_bounded_noise():
    def delta_of(limit, sensitivity):
        chances = np.exp(-abs(np.arange(-limit, limit + 1)) / sensitivity)
        return chances[:sensitivity].sum() / chances.sum()

    assert noise_limit(1, 1e-6) == approx(13.663689)
    assert math.ceil(100 * noise_limit(1, 1e-6)) == 1367
    assert delta_of(1367, 100) == approx(9.89e-7, rel=1e-3)


def test_a_bounded_mean_is_unbiased_and_never_negative(noise):
    found = BoundedMean(14, 1, 1, 1e-6).release(np.zeros(14), noise)
    assert (14 * found.deviation) ** 2 == approx(1.99975, rel=3e-4)
    with pytest.raises(Infeasible, match="14 rows"):
        BoundedMean(13, 1, 1, 1e-6)
    mean = BoundedMean(3, 1, 1, 0.09)
    values = np.array([mean.release(np.zeros(3), noise).value for _ in range(5000)])
    assert -1 <= values.min() < -0.7
    assert values.mean() == approx(0, abs=0.015)


@pytest.mark.parametrize(("dimensions", "radius"), [(5, 54.66), (20, 74.18)])
def test_the_radius_of_covariance_noise(dimensions, radius):
    plan = UnbiasedCovariance(1000, dimensions, Cost(1, 1e-6), centred=True)
    assert 1000 * plan.radius == approx(radius, rel=3e-4)


def test_clipping_halves_the_error_at_zero_and_is_biased(noise):
    cost, zeros = Cost(1, 1e-6, "gaussian"), np.zeros((10, 5))
    for kind, bias, share in (ClippedCovariance, 0.73, 0.5), (UnbiasedCovariance, 0, 1):
        plan = kind(10, 5, cost, centred=True)
        found = np.array([plan.release(zeros, noise).value for _ in range(1500)]) / plan.deviation
        assert np.trace(found.mean(0)) / 5 == approx(bias, abs=0.04)
        assert (found**2).sum((1, 2)).mean() == approx(share * 15, rel=0.05)


@pytest.mark.parametrize(("dimensions", "error"), [(10, 0.020), (200, 0.29)])
def test_the_error_of_a_clipped_second_moment(random, noise, dimensions, error):
    rows = random.normal(size=(1000, dimensions)) / np.arange(1, dimensions + 1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    plan = ClippedCovariance(1000, dimensions, with_mu(0.5), centred=True)
    errors = [
        np.linalg.norm(plan.release(rows, noise).value - rows.T @ rows / 1000) for _ in range(9)
    ]
    assert np.mean(errors) == approx(error, rel=0.1)


@pytest.mark.parametrize("kind", [ClippedCovariance, UnbiasedCovariance])
def test_a_covariance_is_about_the_mean(random, noise, kind):
    rows = 0.4 + random.uniform(-0.2, 0.2, (20_000, 2)) @ [[1, 0.5], [0, 0.5]]
    found = kind(20_000, 2, Cost(20, 1e-6, "gaussian"), centred=False).release(rows, noise)
    assert found.value == approx(np.cov(rows.T), abs=6e-4)


def test_the_variance_of_a_tree(noise):
    tree, blocks = continual.Tree(1024, Sensitivity(500, 1), Cost(1)), continual.Blocks(0, [], [])
    sums = [tree.step(blocks, np.ones(500), noise) for _ in range(1024)]
    for step, variance in (1023, 2420), (1024, 242):
        assert tree.deviation(step) ** 2 == approx(variance, rel=1e-3)
        assert ((sums[step - 1] - step) ** 2).mean() == approx(variance, rel=0.25)
    with pytest.raises(ValueError, match="horizon"):
        tree.step(blocks, np.ones(500), noise)
    gaussian = continual.Tree(1024, Sensitivity(1, 1, 1), with_mu(1))
    assert gaussian.deviation(1023) == approx(10.49, rel=1e-3)


def test_the_square_root_factorisation(random):
    sums = Factorisation(1024, 1, 1)
    assert sums.coefficients[:4].tolist() == [1, 0.5, 0.375, 0.3125]
    assert np.convolve(sums.coefficients, sums.coefficients)[:1024] == approx(1)
    assert sums.deviations[-1] == approx(3.272554)
    assert sums.running_sums(np.zeros((1024, 500)), random)[-1].std() == approx(3.27, rel=0.1)


def test_private_experts_have_little_regret(random, noise):
    rounds, regrets = 16_384, []
    sums = Factorisation(rounds, 2 * math.sqrt(10), 1)
    assert sums.deviations[-1] == approx(26.28, abs=0.01)
    for _ in range(6):
        gains = np.where(random.random((rounds, 10)) < [0.6] + [0.5] * 9, 1.0, -1.0)
        seen = sums.running_sums(gains, random)[:-1:16]
        regularised = [continual.regularised_leader(totals, rounds) for totals in seen]
        perturbed = [continual.perturbed_leader(totals, rounds, 26.28, noise) for totals in seen]
        regrets.append([0.2 * rounds * (1 - np.mean(w, 0)[0]) for w in (regularised, perturbed)])
    assert np.mean(regrets, 0) == approx([148, 210], rel=0.2)


def test_upper_bounds_steer_tasks_to_the_best_worker(random, noise):
    skills, counts = np.array([0.6, 0.9, 0.5]), np.zeros(3)
    tree, blocks = continual.Tree(400, Sensitivity(6, 4), Cost(2)), continual.Blocks(0, [], [])
    sums = np.zeros(6)
    for step in range(1, 401):
        _, uppers = continual.optimistic_means(sums[:3], sums[3:], tree.deviation(step))
        given = 50 * (np.arange(3) == uppers.argmax())
        sums = tree.step(blocks, np.append(random.binomial(given, skills), given), noise)
        counts += given
    assert counts[1] > 0.75 * counts.sum()


def test_the_planner():
    assert planning.covariance_squared_error(50, 20, 1, math.inf) == approx(8.4)
    assert planning.rows_for_mean(0.01, Cost(1)) == 424
    rows = planning.rows_for_covariance(0.5, 20, 6, with_mu(1))
    assert planning.covariance_squared_error(rows, 20, 6, 1) == approx(0.25, rel=1e-3)


def test_fingerprints_of_a_plain_covariance(random, noise):
    def plain(rows, _=None):
        return rows.T @ rows / len(rows)

    sums = [audit.fingerprints(plain(x), x).sum() for x in random.normal(size=(500, 50, 20))]
    assert np.mean(sums) == approx(210, rel=0.02)
    trial = audit.on_covariance(plain, 50, 20)
    caught, accused = (np.array([trial(random, noise) for _ in range(2000)]) > 2.5).sum(0)
    assert (caught, accused) == (approx(644, rel=0.1), approx(24, abs=15))
    assert audit.epsilon_bound(644, 24, 2000, 1e-5, 0.95) == approx(2.83, abs=0.005)
    assert audit.epsilon_bound(500, 10, 1000, 1e-5, 0.95) == approx(3.2420, abs=1e-4)
    assert audit.epsilon_bound(20, 16, 2000, 1e-5, 0.95) == 0
