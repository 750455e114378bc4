"""Steps for the intercept and the numbers' weights by the parameter-free erfi optimiser.

The weights are a learned length times a learned direction; `models.experts.optimiser` has both.
Use it as `LinearModel(optimiser="erfi")`.

References:
    Zhang, Yang, Cutkosky and Paschalidis (2024). Improving Adaptive Online Learning Using Refined
        Discretization.
"""

from trueward.models.compiled import helper
from trueward.models.experts.optimiser import descend, length
from trueward.models.strategic.state import BLOCK, Example, State

VARIANCE = 1e-4
"""The optimiser holds no belief about its weights, so the losses are all but unsmoothed."""


@helper
def move(state: State, example: Example, pull: float) -> None:
    used = int(state.totals[0]["slots_used"])
    gradient, direction = example.direction[:used], state.erfi_direction[:used]
    for slot in range(used):
        gradient[slot] = -pull * example.gradient[slot] if example.widths[slot // BLOCK] else 0.0
    before = length(state.erfi)
    # Only the change is applied, so weights that were learned another way are a starting point.
    for slot in range(used):
        state.weights[slot] -= before * direction[slot]
    descend(state.erfi, direction, gradient)
    after = length(state.erfi)
    for slot in range(used):
        state.weights[slot] += after * direction[slot]
