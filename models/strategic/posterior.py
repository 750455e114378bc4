"""A Gaussian belief about the weights, updated one example at a time.

Its covariance plays the part of a learning rate. It is full within a block of numeric fields, so
correlated fields are learned as fast as independent ones, and diagonal over categories. With
`g` the gradient of the margin, and `pull` and `curvature` from `losses`, an example does this:

    direction = covariance @ g
    weights += pull * direction            (with the sign of the label)
    covariance -= curvature * outer(direction, direction)
"""

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper
from trueward.models.strategic.fields import bucket_of, is_category
from trueward.models.strategic.state import BLOCK, INTERCEPT, Example, Floats, Record, State

# Prior variances; a number's is per standardised unit.
INTERCEPT_VARIANCE = 4.0
NUMBER_VARIANCE = 0.1
CATEGORY_VARIANCE = 0.15
# The variance that a weight regains with each example, so that the model never stops learning.
INTERCEPT_DRIFT = 1e-6
NUMBER_DRIFT = 3e-7
CATEGORY_DRIFT = 2e-5


@helper
def dot(example: Example, left: Floats, right: Floats) -> float:
    """The inner product over the blocks in which the example has numbers."""
    total = 0.0
    for block in range(len(example.widths)):
        left_block, right_block = left[block * BLOCK :], right[block * BLOCK :]
        for column in range(example.widths[block]):
            total += left_block[column] * right_block[column]
    return total


@helper
def add_drift(state: State, slot: int, pace: float) -> None:
    """Give a new weight its prior variance, and an old one `pace` times its drift."""
    prior = INTERCEPT_VARIANCE if slot == INTERCEPT else NUMBER_VARIANCE
    variance = state.covariance[slot, slot % BLOCK]
    if variance <= 0:
        state.covariance[slot, slot % BLOCK] = prior
    elif variance < prior:
        drift = INTERCEPT_DRIFT if slot == INTERCEPT else NUMBER_DRIFT
        state.covariance[slot, slot % BLOCK] += pace * drift


@helper
def set_direction(state: State, example: Example) -> float:
    """Set the direction to covariance times gradient. Returns the numbers' variance of margin."""
    for block in range(len(example.widths)):
        first, width = block * BLOCK, example.widths[block]
        gradient = example.gradient[first:]
        for slot in range(first, first + width):
            row, total = state.covariance[slot], 0.0
            for column in range(width):
                total += row[column] * gradient[column]
            example.direction[slot] = total
    return max(dot(example, example.gradient, example.direction), 1e-12)


@helper
def move(state: State, example: Example, step: float) -> None:
    for block in range(len(example.widths)):
        weights, direction = state.weights[block * BLOCK :], example.direction[block * BLOCK :]
        for column in range(example.widths[block]):
            weights[column] += step * direction[column]


@helper
def shrink_covariance(state: State, example: Example, curvature: float) -> None:
    for block in range(len(example.widths)):
        first, width = block * BLOCK, example.widths[block]
        direction = example.direction[first:]
        for slot in range(first, first + width):
            row, factor = state.covariance[slot], curvature * example.direction[slot]
            for column in range(width):
                row[column] -= factor * direction[column]


@helper
def _category_variance(category: Record) -> float:
    return float(1 / (1 / CATEGORY_VARIANCE + category["precision"]))


@helper
def category_belief(
    state: State, keys: NDArray[np.uint32], values: NDArray[np.float32]
) -> tuple[float, float]:
    """The mean and variance of what a row's categories add to its margin."""
    mean = variance = 0.0
    for cell in range(len(keys)):
        if is_category(keys[cell]):
            category = state.categories[bucket_of(keys[cell], values[cell])]
            mean += category["weight"]
            variance += _category_variance(category)
    return mean, variance


@helper
def update_categories(
    state: State,
    keys: NDArray[np.uint32],
    values: NDArray[np.float32],
    step: float,
    curvature: float,
) -> None:
    for cell in range(len(keys)):
        if is_category(keys[cell]):
            category = state.categories[bucket_of(keys[cell], values[cell])]
            variance = _category_variance(category)
            narrowed = variance * (1 - curvature * variance) + CATEGORY_DRIFT
            category["precision"] = max(1 / narrowed - 1 / CATEGORY_VARIANCE, 0.0)
            category["weight"] += step * variance
