import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from trueward import FraudModel
from trueward.models.ensemble import Forest, fitting, sample
from trueward.models.ensemble.design import Design
from trueward.models.evaluation import average_precision
from trueward.models.features.rows import Rows
from trueward.models.strategic import Examples
from trueward.simulation.fraudsters import Traffic


def examples(numbers, labels, previous=-1, first_seed=0):
    rows = Rows.of_numbers([f"x{j}" for j in range(numbers.shape[1])], numbers)
    return Examples(
        rows,
        np.zeros(len(rows.keys), np.float32),
        np.zeros(rows.size, np.float32),
        np.arange(rows.size, dtype=np.uint64) + np.uint64(first_seed),
        np.asarray(labels, np.int8),
        np.full(rows.size, previous, np.int8),
    )


def offer(kept, batch, scores=None):
    zeros = np.zeros(batch.rows.size)
    kept.add(batch, zeros if scores is None else scores, zeros, 1.0, lambda row: b"")


def curved(count, seed=0):
    """Fraud that no straight line finds, and its true probabilities."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 4))
    truth = expit(3 * X[:, 0] * X[:, 1] - 3)
    return X, random.random(count) < truth, truth


def test_flattened_trees_score_as_they_were_fitted_and_their_effects_add_up(monkeypatch):
    X, y, _ = curved(1500)
    X[::5, 1], X[::7, 2], X[:, 3] = np.nan, np.nan, X[:, 3].round() * 1e29
    kept, results, boost = sample.Sample(), [], fitting.boost
    offer(kept, batch := examples(X, y))
    monkeypatch.setattr(fitting, "boost", lambda *a: results.append(boost(*a)) or results[0])
    design = Design.of(kept.snapshot().weighted())
    forest = Forest.of_bytes(fitting.fit_forest(design).as_bytes())
    walked = forest.score(batch.rows)
    assert np.ptp(walked.margins - results[0][1]) < 1e-4 < np.ptp(walked.margins)
    explained = np.add.reduceat(walked.effects, batch.rows.starts[:-1])
    assert np.ptp((walked.margins - explained)[~np.isnan(X).any(axis=1)]) < 1e-4


def test_the_sample_is_bounded_keeps_rare_fraud_and_stands_for_the_stream():
    random = np.random.default_rng(0)
    X = random.random((100_000, 1))
    y = random.random(len(X)) < 0.02 * X[:, 0]
    whole, parts = sample.Sample(), sample.Sample()
    offer(whole, examples(X, y), 0.02 * X[:, 0])
    for start in range(0, len(X), 7000):
        part = slice(start, start + 7000)
        offer(parts, examples(X[part], y[part], first_seed=start), 0.02 * X[part, 0])
    rows, labels, weights, *_ = whole.snapshot().weighted()
    np.testing.assert_array_equal(parts.snapshot().weighted().weights, weights)
    assert (rows.size, labels.sum()) == (sample.SIZE, y.sum())
    assert np.average(labels, weights=weights) == pytest.approx(y.mean(), rel=0.05)
    assert np.average(rows.values, weights=weights) == pytest.approx(0.5, abs=0.01)


def test_the_sample_follows_a_correction():
    kept, X = sample.Sample(), np.arange(10.0)[:, None]
    offer(kept, examples(X, np.zeros(10)))
    offer(kept, examples(X[:3], np.ones(3), previous=0))
    assert kept.counts.tolist() == [7, 3]


def test_trees_take_the_weight_where_a_line_fails_and_scores_are_calibrated():
    model = FraudModel().partial_fit(*curved(12_000)[:2])
    X, y, truth = curved(20_000, seed=1)
    scores = model.predict_proba(X)[:, 1]
    assert model.weights_["trees"] > 0.8
    assert average_precision(y, scores) > average_precision(y, truth) - 0.04
    calibration_error = np.abs(np.bincount((scores * 10).astype(int), scores - truth)).sum() / len(
        y
    )
    assert calibration_error < 0.02


@pytest.mark.parametrize("useful", [True, False])
def test_a_users_own_score_is_weighted_by_its_worth_and_may_be_absent(useful):
    X, y, truth = curved(3000)
    theirs = truth if useful else np.random.default_rng(1).random(len(y))
    theirs[::10], theirs[5::50] = np.nan, 700
    frame = pd.DataFrame({"a": X[:, 2], "b": X[:, 3], "vendor": theirs})
    model = FraudModel(scores=["vendor"]).partial_fit(frame, y)
    assert model.weights_["vendor"] > 0.5 if useful else model.weights_["vendor"] < 0.2
    assert np.isfinite(model.predict_proba(frame)).all()


def test_trees_that_fraudsters_could_game_lose_their_weight():
    def play(model):
        traffic, labels, scores = Traffic(), [], []
        for _ in range(250):
            X, y = traffic.draw(200)
            traffic.show(fraud := model.predict_proba(X)[:, 1])
            model.partial_fit(X, y)
            labels.append(y)
            scores.append(fraud)
        return average_precision(np.ravel(labels[125:]), np.ravel(scores[125:]))

    model = FraudModel()
    assert play(model) > play(FraudModel(learner="plain")) + 0.07
    assert model.weights_["trees"] < 0.3


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_the_erfi_optimiser_learns_a_line(loss):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 3))
    truth = expit(X @ [2, -1, 0] - 2)
    model = FraudModel(learner="response-aware", optimiser="erfi", loss=loss)
    model.partial_fit(X * [1e6, 1e-3, 1], random.random(len(X)) < truth)
    assert np.abs(model.predict_proba(X * [1e6, 1e-3, 1])[:, 1] - truth).mean() < 0.04


@pytest.mark.parametrize("X", [np.zeros((300, 0)), np.ones((300, 2)), np.full((300, 1), "text")])
def test_rows_that_say_nothing_still_get_their_base_rate(X):
    model = FraudModel().partial_fit(X, np.arange(300) % 4 == 0)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 0.25, atol=0.1)
