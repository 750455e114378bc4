"""What every learner promises, under every loss."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product

import numpy as np
import pytest

from trueward.models.features.rows import Rows, category_key, number_key, starts_of
from trueward.models.strategic import LEARNERS, LOSSES, Examples, LinearModel

NewModel = Callable[[], LinearModel]


@pytest.fixture(params=list(product(LEARNERS, LOSSES)), ids="/".join)
def new_model(request: pytest.FixtureRequest) -> NewModel:
    learner, loss = request.param
    return partial(LinearModel, learner=learner, loss=loss, costs={"n0": 2.0, "n1": np.inf})


def traffic(size: int, seed: int, numbers: int = 6, missing: float = 0.2) -> Examples:
    """Numbers and two categories with some cells missing, and made-up slopes."""
    random = np.random.default_rng(seed)
    labels = (random.random(size) < 0.2).astype(np.int8)
    keys = [number_key(f"n{n}") for n in range(numbers)] + [category_key("a"), category_key("b")]
    slopes = random.normal(0.3, 0.1, (size, len(keys)))
    values = random.normal(size=slopes.shape) + labels[:, None] * (1.6 - 2 * slopes)
    values[:, numbers:] = random.integers(4, size=(size, 2)) + labels[:, None]
    present = random.random(values.shape) >= missing
    rows = Rows(
        starts_of(present.sum(axis=1)),
        np.broadcast_to(np.array(keys, np.uint32), values.shape)[present],
        values[present].astype(np.float32),
    )
    margins = random.normal(size=size).astype(np.float32)
    seeds = random.integers(2**64, size=size, dtype=np.uint64)
    previous = np.full(size, -1, np.int8)
    return Examples(rows, slopes[present].astype(np.float32), margins, seeds, labels, previous)


def part(examples: Examples, start: int, end: int) -> Examples:
    (starts, keys, values), slopes, *per_row = examples
    cells = slice(starts[start], starts[end])
    rows = Rows(starts[start : end + 1] - starts[start], keys[cells], values[cells])
    return Examples(rows, slopes[cells], *(array[start:end] for array in per_row))


def play(model: LinearModel, examples: Examples, batch: int = 50) -> np.ndarray:
    """Score each batch and then learn it. Returns the probabilities."""
    answers = []
    for start in range(0, examples.rows.size, batch):
        some = part(examples, start, min(start + batch, examples.rows.size))
        scored = model.score(some.rows, some.seeds)
        assert all(np.isfinite(array).all() for array in scored)
        model.learn(some._replace(slopes=scored.slopes, margins=scored.margins))
        answers.append(scored.probabilities)
    return np.concatenate(answers)


def snapshot(model: LinearModel) -> dict[str, bytes]:
    return {name: array.tobytes() for name, array in model.arrays.items()}


def test_new_state_is_small_zero_and_the_same_shape(new_model: NewModel) -> None:
    model = new_model()
    assert snapshot(model) == snapshot(LinearModel())
    assert all(array.flags.c_contiguous and not array.any() for array in model.arrays.values())
    assert sum(array.nbytes for array in model.arrays.values()) < 1_500_000


def test_answers_low_before_any_label(new_model: NewModel) -> None:
    examples = traffic(20, seed=0)
    probabilities = new_model().score(examples.rows, examples.seeds).probabilities
    assert ((probabilities > 0.001) & (probabilities < 0.05)).all()


def test_scoring_changes_nothing(new_model: NewModel) -> None:
    model, wider = new_model(), traffic(100, seed=1, numbers=9)
    model.learn(traffic(500, seed=0))
    before = snapshot(model)
    first, second = model.score(wider.rows, wider.seeds), model.score(wider.rows, wider.seeds)
    assert snapshot(model) == before
    np.testing.assert_array_equal(first.probabilities, second.probabilities)


def test_effects_add_up_to_the_margin_less_a_constant(new_model: NewModel) -> None:
    model, examples = new_model(), traffic(500, seed=0)
    model.learn(examples)
    scored = model.score(examples.rows, examples.seeds)
    sums = np.diff(np.append(0, scored.effects.cumsum(dtype=float))[examples.rows.starts])
    assert np.ptp(scored.margins - sums) < 1e-4


def test_cell_order_is_irrelevant(new_model: NewModel) -> None:
    examples = traffic(400, seed=0, numbers=80)
    starts, keys, values = examples.rows
    row_of_cell = np.repeat(np.arange(400), np.diff(starts))
    order = np.lexsort((np.random.default_rng(0).random(len(keys)), row_of_cell))
    shuffled = examples._replace(rows=Rows(starts, keys[order], values[order]))
    np.testing.assert_allclose(play(new_model(), examples), play(new_model(), shuffled), atol=1e-5)


def test_batch_cuts_are_irrelevant(new_model: NewModel) -> None:
    whole, cut, examples = new_model(), new_model(), traffic(2000, seed=0)
    whole.learn(examples)
    for start, end in pairwise([0, 0, *range(1, 60), 700, 701, 2000]):
        cut.learn(part(examples, start, end))
    assert snapshot(cut) == snapshot(whole)


def test_restored_arrays_give_the_same_next_hundred_answers(new_model: NewModel) -> None:
    original, restored = new_model(), new_model()
    original.learn(traffic(2000, seed=0))
    restored.learn(traffic(300, seed=1, numbers=70))
    for name, array in original.arrays.items():
        restored.arrays[name][...] = array
    following = traffic(100, seed=2)
    np.testing.assert_array_equal(play(restored, following, 1), play(original, following, 1))


@pytest.mark.parametrize("fraud_share", [0, 0.3, 1])
def test_stays_finite_on_hostile_input(new_model: NewModel, fraud_share: float) -> None:
    random, size = np.random.default_rng(0), 3000
    wild = random.choice([-1, 0, 1], (size, 4)) * 10 ** random.uniform(-44, 30, (size, 4))
    steps = np.arange(size)
    columns = [
        *wild.T,
        np.full(size, 1e30),
        random.normal(size=size) * 1e-40,
        np.where(steps < size / 2, random.normal(size=size) * 1e-29, 1e30),
        np.where(steps < size / 2, 1e30, 1e-30),
        1.02**steps,
        steps,
        steps,
    ]
    numbers = np.column_stack(columns)
    numbers[random.random(size) < 0.1] = np.nan
    rows = Rows.of_numbers([f"n{n}" for n in range(len(columns))], numbers)
    examples = traffic(size, seed=0)._replace(
        rows=rows,
        slopes=np.zeros_like(rows.values),
        labels=(random.random(size) < fraud_share).astype(np.int8),
    )
    model = new_model()
    probabilities = play(model, examples)
    assert ((probabilities > 0) & (probabilities < 1)).all()
    assert probabilities[-500:].mean() == pytest.approx(fraud_share, abs=0.1)
    assert all(np.isfinite(array).all() for array in model.arrays.values())
    assert np.isfinite(np.array(model.describe(), float)).all()


def test_probabilities_are_calibrated(new_model: NewModel) -> None:
    examples = traffic(30_000, seed=0, numbers=4, missing=0)
    # A given cost would be wrong here, where nobody responds.
    model = LinearModel(**{**new_model.keywords, "costs": None})
    probabilities, labels = play(model, examples, 500)[10_000:], examples.labels[10_000:]
    surplus_by_tenth = np.bincount((10 * probabilities).astype(int), labels - probabilities)
    assert np.abs(surplus_by_tenth).sum() / len(labels) < 0.02


def test_a_correction_moves_the_count_and_most_of_the_score(new_model: NewModel) -> None:
    examples = traffic(3000, seed=0)
    wrong = np.flatnonzero(examples.labels)[-100:]
    mislabelled = examples._replace(labels=examples.labels.copy())
    mislabelled.labels[wrong] = 0
    right, corrected = new_model(), new_model()
    right.learn(examples)
    corrected.learn(mislabelled)

    def error() -> float:
        ours, theirs = (model.score(examples.rows, examples.seeds) for model in (corrected, right))
        return float(np.abs(ours.probabilities - theirs.probabilities).mean())

    before = error()
    for row in wrong:
        corrected.learn(part(examples, row, row + 1)._replace(previous=np.zeros(1, np.int8)))
    assert corrected.labels_learned == right.labels_learned
    assert error() < 0.7 * before
