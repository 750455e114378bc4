"""The pool stays sound on awkward streams, and falls back when it is not."""

import numpy as np
import pytest

from trueward import FraudModel
from trueward.models.ensemble import guard, pooling
from trueward.models.evaluation import average_precision

BATCH = 50


def awkward(seed, count=1500):
    """Few frauds, gaps, collinear fields, and decayed counts that are all but 0 until late."""
    random = np.random.default_rng(seed)
    y = random.random(count) < random.choice([0.02, 0.05, 0.1])
    signal = random.normal(2.5 * y)
    copies = signal[:, None] * [1e6, -1e-4] + random.normal(size=(count, 2)) * [1, 0]
    ages = random.uniform(20, 80, (count, 3)) / (1 + 0.3 * y[:, None])
    awake = np.arange(count)[:, None] > count * random.uniform(0.3, 0.7, 3)
    ages[awake & (random.random((count, 3)) < 0.1 + 0.6 * y[:, None])] = 0
    X = np.column_stack([signal, copies, np.exp(-ages), random.lognormal(3, 2, count)])
    X[:, 1:][random.random((count, 6)) < random.uniform(0, 0.6, 6)] = np.nan
    return X, y


def ordinary(count, seed=0):
    random = np.random.default_rng(seed)
    y = random.random(count) < 0.1
    return random.normal(size=(count, 3)) + np.outer(y, [2, 1, 0]), y


def play(model, X, y, late=0):
    """Scores each batch before it is learned, `late` batches later."""
    scores, waiting = [], []
    for start in range(0, len(y), BATCH):
        part = slice(start, start + BATCH)
        scores.append(model.predict_proba(X[part])[:, 1])
        waiting.append((part, model.snapshot() if late else None))
        if len(waiting) > late:
            part, scorer = waiting.pop(0)
            model.partial_fit(X[part], y[part], scored_by=scorer)
    return np.concatenate(scores)


@pytest.mark.parametrize("seed", range(24))
def test_the_pool_keeps_up_with_a_plain_learner_on_awkward_streams_without_its_guard_firing(seed):
    X, y = awkward(seed)
    # Given costs make the model anticipate a response from the first fraud on.
    costs = {"x0": 20.0, "x3": 1e-3} if seed % 2 else {}
    model = FraudModel(costs=costs, loss="hinge" if seed % 4 > 1 else "logistic")
    scores, plain = (play(m, X, y, late=seed % 3) for m in (model, FraudModel(learner="plain")))
    assert model._model.ensemble.failures == 0
    later = slice(len(y) // 2, None)
    ours, theirs = (average_precision(y[later], s[later]) for s in (scores, plain))
    assert ours > 0.7 * theirs
    assert 1 / 3 < scores[later].mean() / y[later].mean() < 3


@pytest.mark.parametrize("between", [-1e10, 0, 1e10])
@pytest.mark.parametrize("faced", [-1e10, 1e3, 1e10])
def test_no_response_moves_the_calibration_far_in_one_step(between, faced):
    state = [np.zeros(n, t) for n, t in ((1, guard.GUARD), (1, pooling.CALIBRATION))]
    responses = pooling.Responses(np.full((2, 2), float(between)), np.full((1, 2), float(faced)))
    margins, fraud = np.array([[-3.0, -np.inf]]), np.ones(1, np.int8)
    pooling.update_weights(
        *state,
        np.zeros(2, pooling.MEMBER),
        margins,
        fraud,
        responses,
        np.empty((2, 2)),
        np.empty(1),
    )
    assert state[0]["failures"] == 0
    assert abs(state[1]["gain"]) <= 0.4 and abs(state[1]["offset"]) <= 0.64


def test_a_slope_from_before_a_fields_scale_was_known_draws_a_modest_response():
    X, y = ordinary(1000)
    model = FraudModel(costs={"x2": 100.0})
    young = FraudModel().partial_fit(X * [1, 1, 1e-25], y)
    play(model, X, y)
    before, (X, y) = model._model.ensemble._calibration[0].copy(), ordinary(200, seed=1)
    encoded = model._model.encode(X)
    slopes = young._model.ensemble.score(encoded.rows, encoded.digests).scored.slopes
    assert np.abs(slopes).max() > 1e20
    model.partial_fit(X, y, scored_by=young)
    assert model._model.ensemble._calibration[0]["gain"] == pytest.approx(before["gain"], abs=0.15)


@pytest.fixture(scope="module")
def trained():
    return FraudModel().partial_fit(*ordinary(2000))


@pytest.mark.parametrize(
    "damage",
    [
        {"gain": 1.27, "offset": -217_526.0},
        {"gain": 124.0, "offset": -1000.0},
        {"offset": 500.0},
        {"offset": np.nan},
        {"on_gain": 1e20},
    ],
)
def test_a_degenerate_pool_falls_back_with_no_label_and_is_learned_again(trained, damage):
    model, (X, y) = trained.snapshot(), ordinary(2500, seed=1)
    for name, value in damage.items():
        model._model.ensemble._calibration[name] = value
    assert model.in_fallback_ and model.weights_ == {"linear": 1, "trees": 0}
    linear = FraudModel(learner="response-aware").partial_fit(*ordinary(2000))
    assert np.abs(model.predict_proba(X) - linear.predict_proba(X)).mean() < 0.005
    play(model, X, y)
    assert not model.in_fallback_ and model._model.ensemble.failures == 1
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("offset", [-20.0, 20.0])
def test_a_pool_that_is_stuck_on_wrong_scores_fails_within_fifteen_frauds(trained, offset):
    model, (X, y) = trained.snapshot(), ordinary(1000, seed=1)
    model._model.ensemble._calibration[0] = (0, offset, 1e9, 1e9, 0, 1e4)
    assert not model.in_fallback_
    end = np.flatnonzero(y)[15]
    assert model.partial_fit(X[:end], y[:end]).in_fallback_
    assert average_precision(y, model.predict_proba(X)[:, 1]) > 0.65


def test_a_pool_whose_weight_is_stuck_on_broken_trees_fails_and_leaves_them(trained):
    model, (X, y) = trained.snapshot(), ordinary(1000, seed=1)
    model._model.ensemble.forest.metadata["base"] = -1000
    model._model.ensemble._members["regret"][pooling.TREES] = 1e4
    assert model.predict_proba(X)[:, 1].max() < 1e-10
    scores = play(model, X, y)
    assert model._model.ensemble.failures == 1
    assert average_precision(y[150:], scores[150:]) > 0.65


@pytest.mark.parametrize("kind", ["separable", "no signal", "waves", "wrong labels"])
def test_the_guard_lets_a_healthy_pool_be(kind):
    X, y = ordinary(4000)
    rows = np.arange(len(y))
    if kind == "no signal":
        y = np.roll(y, 1)
    elif kind == "waves":
        wave = rows % 1000 > 900
        X[wave], y = np.array([0, 0, 4.0]) * (-1) ** (rows[wave, None] // 1000), y | wave
    else:
        X[:, 0] = y
        y = y ^ (rows % 100 == 0) if kind == "wrong labels" else y
    play(model := FraudModel(), X, y, late=2)
    assert model._model.ensemble.failures == 0
