"""The scoring loop. It only reads the state."""

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import kernel
from trueward.models.features.rows import Rows
from trueward.models.strategic.batches import Scored
from trueward.models.strategic.fields import bucket_of, is_category, slot_of
from trueward.models.strategic.losses import calibration, prior_margin, sigmoid
from trueward.models.strategic.mixture_feedback import gaussian, onto_sphere
from trueward.models.strategic.response import probe
from trueward.models.strategic.scaling import standardise
from trueward.models.strategic.state import INTERCEPT, Method, State


@kernel
def score_rows(
    state: State, method: Method, rows: Rows, seeds: NDArray[np.uint64], scored: Scored
) -> None:
    """Fill in `scored`, which starts at zero."""
    totals = state.totals[0]
    gain, offset = calibration(totals, method.hinge)
    stretch = probe(state) if method.anticipates else 0.0
    base = prior_margin(method.hinge) + state.weights[INTERCEPT] - stretch * totals["probe_pivot"]
    for row in range(len(seeds)):
        start, end = rows.starts[row], rows.starts[row + 1]
        perturbation = onto_sphere(seeds[row], rows.keys[start:end])[0] if method.perturbs else 0.0
        margin = base
        for cell in range(start, end):
            key, value = rows.keys[cell], rows.values[cell]
            if is_category(key):
                effect = state.categories[bucket_of(key, value)]["weight"]
            else:
                slot = slot_of(state, key)
                if slot == INTERCEPT:
                    continue
                weight = state.weights[slot] * (1 + stretch)
                if method.perturbs:
                    weight += perturbation * gaussian(seeds[row], key)
                effect = weight * standardise(state.scales[slot], np.float64(value))
                scored.slopes[cell] = gain * weight * state.scales[slot]["per_unit"]
            scored.effects[cell] = effect
            margin += effect
        scored.margins[row] = margin
        scored.probabilities[row] = sigmoid(gain * margin + offset)
