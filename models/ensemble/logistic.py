"""Ridge logistic regression on a design's sample, by Newton's method."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from trueward.models.ensemble.design import Design, Floats

RIDGE = 5.0
"""On columns of unit variance."""
MOST_STEPS = 25
LONGEST_STEP = 1.0
SETTLED = 0.01


class Logistic(NamedTuple):
    inputs: Floats
    """The columns standardised, and then a column of ones."""
    slopes: Floats
    probabilities: Floats
    hessian: Floats


def fit_logistic(columns: Floats, design: Design) -> Logistic:
    labels, weights = design.sample.labels, design.sample.weights
    standard = (columns - columns.mean(axis=0)) / np.maximum(columns.std(axis=0), 1e-30)
    inputs = np.column_stack([standard, np.ones(len(labels))])
    slopes = np.zeros(inputs.shape[1])
    for _ in range(MOST_STEPS):
        probabilities = expit(design.offsets + inputs @ slopes)
        rooted = inputs * np.sqrt(weights * probabilities * (1 - probabilities))[:, None]
        hessian = rooted.T @ rooted + RIDGE * np.eye(len(slopes))
        gradient = (weights * (labels - probabilities)) @ inputs - RIDGE * slopes
        step = np.linalg.solve(hessian, gradient)
        if (length := np.linalg.norm(step)) < SETTLED:
            break
        slopes += step * min(1, LONGEST_STEP / length)
    return Logistic(inputs, slopes, probabilities, hessian)
