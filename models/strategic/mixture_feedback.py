"""Mixture feedback: gradients from honest examples, and only the loss from frauds.

Each transaction meets the `d` numeric weights plus `delta * u`, where `u` is a random point on the
unit sphere and `delta` is `SPHERE_RADIUS`. For a fraud,

    (d / delta) * loss * u

estimates the gradient without any model of the fraudster. After each step the weights are projected
into a ball. Here a baseline is taken off the loss and `posterior` sets the steps, so the paper's
bound on regret does not carry over. Use it as `LinearModel(learner="mixture-feedback")`.

References:
    Dong, Roth, Schutzman, Waggoner and Wu (2018). Strategic Classification from Revealed
        Preferences.
"""

import math

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper
from trueward.models.strategic.fields import is_category, mix_bits, slot_of
from trueward.models.strategic.posterior import dot, move, set_direction
from trueward.models.strategic.state import INTERCEPT, Example, State

SPHERE_RADIUS = 0.3
BALL_RADIUS = 10.0
LONGEST_STEP = 0.03
LOSS_MEMORY = 200.0
PACE = 1 / 100
"""The estimates are noisy, so steps must become much shorter than the other learners' do."""


@helper
def gaussian(seed: np.uint64, key: np.uint32) -> float:
    """A standard normal that depends only on the transaction and the field (Box-Muller)."""
    bits = mix_bits(mix_bits(seed) + np.uint64(key))
    radial = (float(bits >> np.uint64(32)) + 0.5) / 2**32
    angular = float(bits & np.uint64(0xFFFFFFFF)) / 2**32
    return math.sqrt(-2 * math.log(radial)) * math.cos(2 * math.pi * angular)


@helper
def onto_sphere(seed: np.uint64, keys: NDArray[np.uint32]) -> tuple[float, int]:
    """The factor that puts a row's Gaussians on the sphere, and how many of them there are."""
    squares, dimensions = 1e-12, 0
    for key in keys:
        if not is_category(key):
            squares += gaussian(seed, key) ** 2
            dimensions += 1
    return SPHERE_RADIUS / math.sqrt(squares), dimensions


@helper
def perturbation_effect(
    state: State, example: Example, seed: np.uint64, keys: NDArray[np.uint32]
) -> float:
    """What the transaction's perturbation adds to its margin."""
    effect = 0.0
    for key in keys:
        slot = slot_of(state, key)
        if slot != INTERCEPT:
            effect += gaussian(seed, key) * example.values[slot]
    return effect * onto_sphere(seed, keys)[0]


@helper
def step_from_loss(
    state: State,
    example: Example,
    seed: np.uint64,
    keys: NDArray[np.uint32],
    loss: float,
    pull: float,
) -> None:
    """After a plain step on a fraud, exchange the numbers' gradient for the estimated one.

    Nobody can game the intercept or a category, so their gradients stay exact. The exchange is
    cut short while the model is young and its steps are long.
    """
    totals = state.totals[0]
    # Taking off the usual loss leaves the estimate's mean alone and removes much of its noise.
    excess = loss - totals["usual_fraud_loss"]
    totals["usual_fraud_loss"] += excess / min(max(totals["fraud"], 1.0), LOSS_MEMORY)
    factor, dimensions = onto_sphere(seed, keys)
    factor *= -excess * dimensions / SPHERE_RADIUS**2
    for key in keys:
        slot = slot_of(state, key)
        example.gradient[slot] = factor * gaussian(seed, key) - pull * example.values[slot]
    example.gradient[INTERCEPT] = 0.0
    set_direction(state, example)
    length = math.sqrt(dot(example, example.direction, example.direction))
    move(state, example, LONGEST_STEP / max(length, LONGEST_STEP))


@helper
def project(state: State) -> None:
    """Keep the numeric weights where every perturbation of them lies inside the ball."""
    weights = state.weights[INTERCEPT + 1 : int(state.totals[0]["slots_used"])]
    squares = 0.0
    for weight in weights:
        squares += weight**2
    if squares > (BALL_RADIUS - SPHERE_RADIUS) ** 2:
        for slot in range(len(weights)):
            weights[slot] *= (BALL_RADIUS - SPHERE_RADIUS) / math.sqrt(squares)
