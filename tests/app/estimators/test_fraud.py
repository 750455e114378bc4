import pickle
import subprocess
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.pipeline import Pipeline, traffic
from trueward import FraudModel
from trueward.models.evaluation import average_precision
from trueward.simulation.fraudsters import Traffic


def test_it_answers_before_any_label_and_predicting_changes_nothing():
    model, rows = FraudModel(), np.random.default_rng(0).normal(size=(5, 3))
    first = model.predict_proba(rows)
    np.testing.assert_allclose(first.sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict_proba(rows), first)
    assert model.predict_proba([]).shape == model.predict_proba(rows[:0]).shape == (0, 2)


def test_it_is_the_model_that_the_service_has_even_with_late_labels():
    transactions, labels = traffic(1200)
    pipeline, model, earlier = Pipeline(), FraudModel(), None
    for start in range(0, 1200, 100):
        batch = transactions[start : start + 100]
        scores = [decision["score"] for decision in pipeline.send("transactions", *batch)]
        np.testing.assert_allclose(model.predict_proba(batch)[:, 1], scores, atol=1e-9)
        now = model.snapshot()
        if earlier:
            late = slice(start - 100, start)
            pipeline.send("labels", *labels[late])
            model.partial_fit(
                transactions[late], [x["label"] for x in labels[late]], scored_by=earlier
            )
        earlier = now


def test_one_large_fit_finds_the_true_probabilities():
    random = np.random.default_rng(0)
    X = random.normal(size=(30_000, 3))
    truth = 1 / (1 + np.exp(2 - X @ [2, -1, 0]))
    model = FraudModel().partial_fit(X, random.random(len(X)) < truth)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.015


def test_a_snapshot_learns_and_pickles_on_its_own():
    transactions, labels = traffic(400)
    y = [label["label"] for label in labels]
    model = FraudModel().partial_fit(transactions[:200], y[:200])
    copies = [model.snapshot(), pickle.loads(pickle.dumps(model)), model]
    answers = [
        c.partial_fit(transactions[200:], y[200:]).predict_proba(transactions) for c in copies
    ]
    np.testing.assert_array_equal(answers[0], answers[2])
    np.testing.assert_array_equal(answers[1], answers[2])


def test_frames_dicts_and_matrices_agree():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(300, 2))
    y = matrix[:, 0] > 0.5
    matrix[::7, 1] = np.nan
    frame = pd.DataFrame(matrix, columns=["x0", "x1"])
    answers = [
        FraudModel().partial_fit(X, y).predict_proba(X)
        for X in (matrix, frame.convert_dtypes(), frame.to_dict("records"), frame.assign(label=y))
    ]
    for other in answers[1:]:
        np.testing.assert_array_equal(other, answers[0])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [2]], [1], "2 rows"),
        ([[1]], [2], "label"),
        ([1, 2], [0, 1], "two axes"),
        ([{"amount": []}], [1], "amount: is a list"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        FraudModel().partial_fit(X, y)


def test_the_default_recovers_when_fraudsters_only_later_take_up_gaming():
    def late_precision(model):
        fraudsters, labels, scores = Traffic(), [], []
        for batch in range(600):
            X, y = fraudsters.draw(100)
            labels.append(y)
            scores.append(model.predict_proba(X)[:, 1])
            if batch > 140:
                fraudsters.show(scores[-1])
            model.partial_fit(X, y)
        return average_precision(np.ravel(labels[400:]), np.ravel(scores[400:]))

    assert late_precision(FraudModel()) > late_precision(FraudModel(learner="plain")) + 0.05


def test_after_fit_the_columns_follow_the_classes_and_the_model_still_knows_which_is_fraud():
    transactions, labels = traffic(300)
    y = np.array([label["label"] for label in labels])
    model = FraudModel().fit(transactions, np.where(y, "fraud", "legit"))
    assert model.classes_.tolist() == ["fraud", "legit"]
    expected = FraudModel().fit(transactions, y).predict_proba(transactions)
    np.testing.assert_array_equal(model.predict_proba(transactions), expected[:, ::-1])


def test_a_replay_fits_trees_without_importing_scikit_learn(tmp_path):
    transactions, labels = traffic(300)
    pd.DataFrame(transactions).merge(pd.DataFrame(labels)).to_csv(tmp_path / "in.csv", index=False)
    program = "import atexit, sys, trueward.cli; atexit.register(lambda: print(*sys.modules))"
    command = [
        sys.executable,
        "-Pc",
        f"{program}; trueward.cli.main()",
        "replay",
        "fraud",
        "in.csv",
    ]
    loaded = subprocess.check_output(
        [*command, "--out", "out.csv"], cwd=tmp_path, text=True
    ).split()
    assert "trueward.models.ensemble.refit" in loaded and "sklearn.base" not in loaded


@pytest.mark.parametrize("dtype", ["string", "category"])
def test_typed_columns_of_a_data_frame_are_read_as_plain_ones(dtype):
    kinds = {"shop": ["a", "b", None, "7"], "amount": ["1.5", None, "20", "3"], "none": [None] * 4}
    plain, y = pd.DataFrame(kinds, dtype=object).iloc[list(range(4)) * 40], [0, 1, 1, 0] * 40
    plain = plain.assign(size=[1, 2, 3, None] * 40) if dtype == "category" else plain
    typed = plain.astype(dtype)
    expected = FraudModel().fit(plain, y).predict_proba(plain)
    assert FraudModel().fit(typed, y).predict_proba(typed) == pytest.approx(expected, abs=1e-12)
    assert np.ptp(expected[:, 1]) > 0.5


def test_dates_and_decimals_mean_what_their_text_does():
    texts = pd.DataFrame({"amount": ["9.50", "900.00", None], "due": ["2026-01-01", None, None]})
    typed = pd.DataFrame(
        {
            "amount": [Decimal("9.50"), Decimal("900.00"), None],
            "due": [date(2026, 1, 1), pd.NaT, None],
        }
    )
    model = FraudModel().fit(pd.concat([texts] * 30), [0, 1, 0] * 30)
    for rows in typed, typed.to_dict("records"):
        np.testing.assert_array_equal(model.predict_proba(rows), model.predict_proba(texts))


def test_a_value_that_json_cannot_hold_is_named_by_its_type():
    with pytest.raises(ValueError, match="age: is of type Interval"):
        FraudModel().predict([{"age": pd.Interval(20, 30)}])
