"""The default model on awkward features."""

import numpy as np
import pytest

from trueward.models.evaluation import average_precision
from trueward.models.features.rows import Rows, number_key
from trueward.models.strategic import Examples, LinearModel


def learn(
    model: LinearModel, numbers: np.ndarray, labels: np.ndarray, fields: list[str] | None = None
) -> np.ndarray:
    """Score and then learn a hundred rows at a time. Returns the probabilities."""
    fields = fields or [f"n{n}" for n in range(numbers.shape[1])]
    answers = []
    for start in range(0, len(labels), 100):
        rows = Rows.of_numbers(fields, numbers[start : start + 100])
        seeds, previous = np.zeros(rows.size, np.uint64), np.full(rows.size, -1, np.int8)
        scored, some = model.score(rows, seeds), labels[start : start + 100].astype(np.int8)
        model.learn(Examples(rows, scored.slopes, scored.margins, seeds, some, previous))
        answers.append(scored.probabilities)
    return np.concatenate(answers)


def late_precision(numbers: np.ndarray, labels: np.ndarray) -> float | None:
    half = len(labels) // 2
    return average_precision(labels[half:], learn(LinearModel(), numbers, labels)[half:])


@pytest.fixture
def labels() -> np.ndarray:
    return np.random.default_rng(0).random(6000) < 0.1


@pytest.fixture
def numbers(labels: np.ndarray) -> np.ndarray:
    return np.random.default_rng(1).normal(size=(len(labels), 2)) + 1.5 * labels[:, None]


@pytest.mark.parametrize("unit", [1e-9, -1.0, 1e25])
def test_units_and_offsets_do_not_matter(numbers, labels, unit: float) -> None:
    expected = learn(LinearModel(), numbers, labels)
    answers = learn(LinearModel(), (numbers + 100) * unit, labels)
    np.testing.assert_allclose(answers, expected, atol=1e-3)


@pytest.mark.parametrize("row", [0, 1, 2, 3, 4, 5, 2000])
@pytest.mark.parametrize("outlier", [1e30, -1e30])
def test_a_wild_outlier_does_not_ruin_a_feature(numbers, labels, row: int, outlier: float) -> None:
    expected = late_precision(numbers, labels)
    numbers[row] = outlier
    assert late_precision(numbers, labels) == pytest.approx(expected, abs=0.01)


def test_a_field_that_appears_later_is_learned(numbers, labels) -> None:
    expected = late_precision(numbers, labels)
    numbers[:1500, 1] = np.nan
    assert late_precision(numbers, labels) == pytest.approx(expected, abs=0.01)


def test_a_signal_hidden_between_correlated_fields_is_found(numbers, labels) -> None:
    common = 5 * np.random.default_rng(2).normal(size=len(labels))
    hidden = np.column_stack([numbers[:, 0] + common, common])
    assert late_precision(hidden, labels) > 0.9 * average_precision(labels, numbers[:, 0])


def test_a_rare_flag_counts_for_much() -> None:
    random = np.random.default_rng(0)
    flag = random.random(20_000) < 0.01
    labels = random.random(len(flag)) < np.where(flag, 0.8, 0.005)
    probabilities = learn(LinearModel(), flag[:, None] * 0.003, labels)
    assert probabilities[flag][-50:].mean() > 0.6
    assert probabilities[~flag][-50:].mean() < 0.01


def test_junk_fields_neither_displace_nor_lock_out_real_ones(numbers, labels) -> None:
    model = LinearModel()
    learn(model, numbers[:, :1], labels, ["old"])
    for row in range(30):
        learn(model, np.ones((1, 300)), labels[:1], [f"junk {row} {n}" for n in range(300)])
    learn(model, numbers[:, 1:], labels, ["new"])
    weights = {summary.key: summary.weight for summary in model.describe()}
    assert weights[number_key("old")] > 1
    assert weights[number_key("new")] > 1


def test_describes_fields_in_their_own_units(numbers, labels) -> None:
    model = LinearModel(costs={"n0": 1e-4})
    learn(model, numbers * 100 + 7, labels)
    summaries = {summary.key: summary for summary in model.describe()}
    given, estimated = summaries[number_key("n0")], summaries[number_key("n1")]
    assert given.mean == pytest.approx(100 * numbers[:, 0].mean() + 7, abs=1)
    assert given.deviation == pytest.approx(100 * numbers[:, 0].std(), rel=0.02)
    assert given.ease == pytest.approx(1 / 1e-4 / given.deviation**2)
    assert given.ease_is_given
    assert not estimated.ease_is_given
    assert given.weight < 0.75 * estimated.weight


@pytest.mark.parametrize(
    "settings",
    [{"learner": "best"}, {"loss": "square"}, {"costs": {"a": 0}}, {"costs": {"a": np.nan}}],
)
def test_refuses_bad_settings(settings) -> None:
    with pytest.raises(ValueError, match="must be"):
        LinearModel(**settings)


def test_refuses_arrays_of_the_wrong_length() -> None:
    with pytest.raises(ValueError, match="each of 3 rows"):
        LinearModel().score(Rows.of_numbers(["a"], np.ones((3, 1))), np.zeros(2, np.uint64))
