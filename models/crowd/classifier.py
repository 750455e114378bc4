"""A classifier as the reference, for tasks that no other worker answered.

It is a softmax regression on the tasks' features, trained on surrogate labels. Its confusion is
measured on held-out tasks, and its predictions then become surrogate labels as a peer's would.

References:
    Y. Liu and Y. Chen. Machine-learning aided peer prediction. EC 2017.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from trueward.models.crowd.arrays import Floats, Indices
from trueward.models.crowd.channel import FEWEST_TASKS, STANDARD_ERRORS
from trueward.models.crowd.many_classes import WEAKEST_DIRECTION
from trueward.models.crowd.rules import surrogate_labels

MOST_EXAMPLES = 8000
_PENALTY = 2.0  # Without one, the loss on surrogates may have no minimum.


def fit(features: Floats, surrogates: Floats) -> Floats:
    """Softmax weights with the intercepts last, whose loss averages to that on the true labels."""
    from scipy.optimize import minimize  # Slow to import, and seldom needed.

    inputs = _with_ones(features)
    shape = inputs.shape[1], surrogates.shape[1]

    def loss(flat: Floats) -> tuple[float, Floats]:
        logits = inputs @ flat.reshape(shape)
        value = logsumexp(logits, axis=1).sum() - (surrogates * logits).sum()
        gradient = inputs.T @ (softmax(logits, axis=1) - surrogates)
        return value + _PENALTY / 2 * flat @ flat, gradient.ravel() + _PENALTY * flat

    start = np.zeros(shape).ravel()
    weights: Floats = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    return weights.reshape(shape)


def surrogate_labels_for(
    features: Floats, surrogates: Floats, held_out: Indices, wanted: Floats
) -> Floats:
    """For the tasks whose features are `wanted`. NaN if the classifier is of no use.

    The examples that are held out measure its confusion, and the others train it.
    """
    result = np.full((len(wanted), surrogates.shape[1]), np.nan)
    common = surrogates[held_out].sum(axis=0) >= FEWEST_TASKS
    if common.sum() < 2:
        return result
    surrogates, centre, scale = surrogates[:, common], features.mean(axis=0), features.std(axis=0)
    scale[scale == 0] = np.inf
    features, wanted = (((rows - centre) / scale).clip(-10, 10) for rows in (features, wanted))
    weights = fit(features[~held_out], surrogates[~held_out])
    guesses, truths = (
        softmax(_with_ones(features[held_out]) @ weights, axis=1),
        surrogates[held_out],
    )
    confusion = truths.T @ guesses / truths.sum(axis=0)[:, None]
    agreement = ((truths - truths.mean(axis=0)) * (guesses - guesses.mean(axis=0))).sum(axis=1)
    is_informed = agreement.sum() > STANDARD_ERRORS * np.linalg.norm(agreement)
    if is_informed and np.linalg.svd(confusion, compute_uv=False)[-1] >= WEAKEST_DIRECTION:
        result[:] = 0
        result[:, common] = surrogate_labels(
            softmax(_with_ones(wanted) @ weights, axis=1), confusion
        )
    return result


def _with_ones(features: Floats) -> Floats:
    return np.column_stack([features, np.ones(len(features))])
