import lightgbm
import numpy as np
import pytest
from scipy.special import expit

from trueward.models.ensemble import boosting
from trueward.models.ensemble.binning import BINS, Binned
from trueward.models.ensemble.forest import DEPTH

PARAMETERS = {
    "objective": "binary",
    "learning_rate": boosting.LEARNING_RATE,
    "max_depth": DEPTH,
    "num_leaves": boosting.LEAVES,
    "min_data_in_leaf": boosting.FEWEST_IN_LEAF,
    "lambda_l2": boosting.RIDGE,
    "max_delta_step": boosting.LONGEST_STEP,
    "num_threads": 1,
    "verbose": -1,
}


def both(size, width, rounds, usual=-1.0):
    """What our trees and LightGBM's add to `usual`, and what they should."""
    random = np.random.default_rng(0)
    bins = random.integers(20, size=(size, width), dtype=np.uint8)
    a, b, c = (bins[:, j % width] - 6.0 for j in range(3))
    truth = a * b / 40 + (c > 8)
    labels = (random.random(size) < expit(usual + truth)).astype(np.int8)
    weights, offsets = random.uniform(0.5, 1.5, size), np.full(size, usual)
    _, ours = boosting.boost(bins, labels, weights, offsets, rounds, 0.0)
    data = lightgbm.Dataset(bins.astype(float), labels, weight=weights, init_score=offsets)
    theirs = lightgbm.train(PARAMETERS, data, rounds)
    return ours, theirs.predict(bins.astype(float), raw_score=True), truth


def test_with_every_row_and_one_input_the_trees_are_those_of_lightgbm():
    """With more, LightGBM passes over any input that was of no use to a node's parent."""
    ours, theirs, _ = both(4000, 1, rounds=10)
    assert len(np.unique(theirs)) > 10
    assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("usual", [-1.0, -4.0])
def test_with_some_rows_and_inputs_they_come_as_near_to_the_truth(usual):
    ours, theirs, truth = both(12_000, 30, rounds=100, usual=usual)
    assert np.std(ours - truth) < 1.1 * np.std(theirs - truth)


@pytest.mark.parametrize("is_category", [False, True])
@pytest.mark.parametrize("distinct", [1, 5, 300])
def test_each_value_is_within_its_bin_and_gaps_are_beyond_all(distinct, is_category):
    column = np.random.default_rng(0).integers(-1, distinct, 5000).astype(np.float32)
    column[gaps := column < 0] = np.nan
    binned = Binned.of(column, is_category)
    bins, values = binned.bins[~gaps], column[~gaps]
    assert ((binned.lowest[bins] <= values) & (values <= binned.highest[bins])).all()
    assert (binned.bins[gaps] == binned.gap).all()
    assert binned.sizes.tolist() == np.bincount(bins).tolist()
    assert binned.gap == (distinct if is_category else min(distinct, BINS - 1))


def test_a_common_value_leaves_the_other_bins_to_the_rare_ones():
    binned = Binned.of(np.append(np.zeros(9500), np.arange(1, 501)).astype(np.float32))
    assert binned.highest[0] == 0 and binned.gap > 50
