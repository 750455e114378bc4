"""Fits the floor's forest, to a design without the cheap fields."""

import numpy as np
from scipy.special import logit

from trueward.models.ensemble.design import Design
from trueward.models.ensemble.fading import most_telling
from trueward.models.ensemble.fitting import fit_forest
from trueward.models.ensemble.forest import DEPTH, MOST_TREES, NODE, NODES, Forest
from trueward.models.ensemble.logistic import fit_logistic
from trueward.models.ensemble.pooling import log_odds_of
from trueward.models.strategic.scaling import SMALLEST_UNIT

LEAVES = 2**DEPTH
HIGHEST_QUANTILE = 0.995

_SEARCH_ORDER = np.concatenate(
    [np.arange(gap - 1, LEAVES, 2 * gap) for gap in 2 ** np.arange(DEPTH)[::-1]]
)
"""Which of the rising steps each node of a binary search asks about."""


def fit_floor(design: Design) -> Forest:
    """The mean of trees and a linear model, each of whose terms is written as one more tree."""
    columns, _ = most_telling(design)
    forest = fit_forest(design, rounds=MOST_TREES - len(columns))
    shares = np.minimum(np.arange(1, LEAVES + 1) / LEAVES, HIGHEST_QUANTILE)
    terms, inputs = np.zeros((len(columns), NODES), NODE), []
    for tree, j in zip(terms, columns.tolist(), strict=True):
        column = design.matrix[:, j]
        steps = np.nanquantile(column, shares, method="lower")
        leaves = np.where(np.isnan(column), LEAVES // 2, np.searchsorted(steps[:-1], column))
        values = log_odds_of(steps) if design.keys[j] & 1 else steps.astype(np.float64)
        values = (values - values[leaves].mean()) / max(values[leaves].std(), SMALLEST_UNIT)
        # A gap goes right at the root and then left, which brings it to the median.
        tree["input"][1:LEAVES] = 2 * j + (np.arange(1, LEAVES) == 1)
        tree["threshold"][1:LEAVES], tree["step"][LEAVES:] = steps[_SEARCH_ORDER], values
        inputs.append(values[leaves])
    slopes = fit_logistic(np.column_stack(inputs), design).slopes
    terms["step"] *= slopes[:-1, None]
    nodes, metadata = np.vstack([forest.nodes, terms]), forest.metadata
    nodes["step"] /= 2
    metadata["base"] = (metadata["base"] + logit(design.usual_rate) + slopes[-1]) / 2
    return forest._replace(nodes=nodes)
