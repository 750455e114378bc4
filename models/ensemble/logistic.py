"""Ridge logistic regression on a design's sample, by Newton's method."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from trueward.models.ensemble.design import Design, Floats, Matrix

RIDGE = 5.0
"""On columns of unit variance."""
MOST_STEPS = 25
LONGEST_STEP = 1.0
SETTLED = 0.01


class Logistic(NamedTuple):
    inputs: Matrix
    """The columns standardised, and then a column of ones."""
    slopes: Floats
    probabilities: Floats
    hessian: Floats


def fit_logistic(columns: Floats, design: Design) -> Logistic:
    labels, weights = design.sample.labels, design.sample.weights
    # Single precision is twice as fast, and far finer than the noise in the slopes.
    inputs = np.ones((len(labels), columns.shape[1] + 1), np.float32, order="F")
    for standard, column in zip(inputs.T, columns.T, strict=False):
        centred = column - column.mean()
        standard[:] = centred / max(np.sqrt(centred @ centred / len(centred)), 1e-30)
    slopes = np.zeros(inputs.shape[1])
    for _ in range(MOST_STEPS):
        probabilities = expit(design.offsets + inputs @ slopes.astype(np.float32))
        roots = np.sqrt(weights * probabilities * (1 - probabilities), dtype=np.float32)
        rooted = inputs * roots[:, None]
        hessian = rooted.T @ rooted + RIDGE * np.eye(len(slopes))
        gradient = (weights * (labels - probabilities)).astype(np.float32) @ inputs - RIDGE * slopes
        step = np.linalg.solve(hessian, gradient)
        if (length := np.linalg.norm(step)) < SETTLED:
            break
        slopes += step * min(1, LONGEST_STEP / length)
    return Logistic(inputs, slopes, probabilities, hessian)
