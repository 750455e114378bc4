"""The peers' trees: Trueward's size, fitted to a sample of Trueward's size."""

import lightgbm
import numpy as np

TREES, SAMPLE = 100, 16_384
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "max_depth": 6,
    "num_leaves": 31,
    "min_data_in_leaf": 10,
    "feature_fraction_bynode": 0.5,
    "max_bin": 63,
    "lambda_l2": 2.0,
    "max_delta_step": 2.0,
    "force_col_wise": True,
    "verbose": -1,
}


def fit(features, labels, **options):
    """Frauds get up to half of the sample, which is weighted to stand for all the rows."""
    random, weights, rows = np.random.default_rng(0), np.empty(len(labels)), []
    for label in 1, 0:
        found = np.flatnonzero(labels == label)
        room = SAMPLE - len(rows[0]) if rows else SAMPLE // 2
        rows.append(random.permutation(found)[:room])
        weights[found] = len(found) / len(rows[-1])
    rows = np.concatenate(rows)
    data = lightgbm.Dataset(features[rows], labels[rows], weight=weights[rows], **options)
    return lightgbm.train(PARAMETERS, data, TREES)
