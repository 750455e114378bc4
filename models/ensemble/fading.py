"""Finds the fields whose evidence of fraud has faded, and when.

Fraudsters who probe change what is cheap, so those fields say less of a fraud than they did, while
the others say as much as ever. Each column becomes a log likelihood ratio, and a logistic
regression weighs them all. A cumulative sum of each weight's influence function then tests, for
every moment at once, whether it was higher before than after. Being conditional on the other
fields, the test is not misled when only approved payments get labels.

References:
    Zeileis and Hornik (2007). Generalized M-fluctuation tests for parameter instability.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trueward.models.ensemble.design import Design, Floats, of_fields
from trueward.models.ensemble.floor import GAMED
from trueward.models.ensemble.logistic import Logistic, fit_logistic

BINS = 10
PRIOR_FRAUDS = 5.0
MOST_TELLING = 48
FRAUDS_PER_BLOCK = 5
MOST_BLOCKS = 200
FEWEST_BLOCKS = 4
"""On each side of the change. Noise is measured between blocks, since frauds come in bursts."""
LEAST_Z, LEAST_Z_IF_KNOWN = 2.0, 1.5
MOST_KEPT = 0.85
LEAST_COVARIANCE_Z = 3.0
LEAST_SQUARES, LEAST_SQUARES_IF_KNOWN = 50.0, 25.0
"""Of the faded fields' z-scores together."""


def most_telling(design: Design) -> tuple[NDArray[np.intp], Floats]:
    """The columns that tell most by themselves, and their log likelihood ratios in each row."""
    labels, weights = design.sample.labels, design.sample.weights
    of_frauds, of_honest = weights * labels, weights * (1 - labels)
    of_honest *= of_frauds.sum() / of_honest.sum()
    tables, divergences = [], []
    sides = np.where(labels, of_frauds, of_honest)
    for column in design.binned:
        wide = column.merged(BINS) if column.distinct > 2 * BINS else np.arange(column.gap + 1)
        sums = np.bincount(2 * column.bins + labels, sides, 2 * len(wide))
        honest, frauds = np.bincount(wide, sums[::2]), np.bincount(wide, sums[1::2])
        ratios = np.log((frauds + PRIOR_FRAUDS) / (honest + PRIOR_FRAUDS))
        tables.append(ratios[wide])
        divergences.append((frauds - honest) @ ratios)
    chosen = np.sort(np.argsort(divergences, kind="stable")[-MOST_TELLING:])
    return chosen, np.array([tables[j].take(design.binned[j].bins) for j in chosen]).T


def find_faded(
    design: Design, fixed: Sequence[int], known: NDArray[np.uint32]
) -> tuple[NDArray[np.void], int]:
    """The fields that faded at the clearest change, if any did, and the first row after it."""
    labels = design.sample.labels
    frauds = np.flatnonzero(labels)
    starts = np.append(0, frauds[:: max(FRAUDS_PER_BLOCK, len(frauds) // MOST_BLOCKS)][1:])
    if len(starts) < 2 * FEWEST_BLOCKS or len(design.keys) < 2:
        return np.zeros(0, GAMED), 0
    columns, evidence = most_telling(design)
    keys = design.keys[columns]
    before, after, z = _changes(fit_logistic(evidence, design), design, starts)
    # Only a weight that was there can fade, so a fall below zero does not count.
    kept = np.divide(after, before, out=np.ones_like(z), where=before > 0)
    z = z.clip(0) * (before > 0) * ~of_fields(keys, fixed) / (1 - kept.clip(max=0))
    at = FEWEST_BLOCKS + int((z**2).sum(axis=1)[FEWEST_BLOCKS - 1 : 1 - FEWEST_BLOCKS].argmax())
    start, z, kept = int(starts[at]), z[at - 1], kept[at - 1].clip(0)
    faded = z > np.where(np.isin(keys, known), LEAST_Z_IF_KNOWN, LEAST_Z)
    # A field must have fallen at least half as far as is typical of those that fell.
    typical = np.average(kept, weights=z**2 * faded + 1e-30)
    faded &= kept < min((1 + typical) / 2, MOST_KEPT)
    is_same = is_known_fade(keys[faded], z[faded], known)
    if not is_same and not (keys[faded] & 1).any():
        faded &= not _is_only_a_shift(evidence[frauds], faded, frauds >= start)
    found = np.zeros(len(keys), GAMED)
    found["key"], found["kept"], found["z"] = keys, kept, z
    found["since"], found["frauds"] = design.sample.added_at[start], labels[start:].sum()
    least = LEAST_SQUARES_IF_KNOWN if is_same else LEAST_SQUARES
    return found[faded & (z[faded] @ z[faded] > least)], start


def is_known_fade(keys: NDArray[np.uint32], z: Floats, known: NDArray[np.uint32]) -> bool:
    """Whether known fields give most of the evidence.

    If one sufficed, any later change in fraud that touched it would pass for probing.
    """
    return bool(np.sum(z**2, where=np.isin(keys, known)) > z @ z / 2)


def _is_only_a_shift(frauds: Floats, faded: NDArray[np.bool_], is_late: NDArray[np.bool_]) -> bool:
    """Whether the faded numbers go with the other fields as they did before.

    Probers change most where the rest looks worst. Those who answer the weights all move alike, and
    against them the linear learner does better than a floor.
    """
    sums = np.column_stack([frauds @ faded, frauds @ ~faded])
    early, late = (
        (side - side.mean(axis=0)).prod(axis=1) for side in (sums[~is_late], sums[is_late])
    )
    error = np.sqrt(early.var() / len(early) + late.var() / len(late))
    return bool(abs(late.mean() - early.mean()) <= LEAST_COVARIANCE_Z * error)


def _changes(fit: Logistic, design: Design, starts: NDArray[np.intp]) -> tuple[Floats, ...]:
    """By boundary between blocks and by column: the weight before, after, and their z-score."""
    labels, weights, p = design.sample.labels, design.sample.weights, fit.probabilities
    scores = np.add.reduceat(fit.inputs * (weights * (labels - p))[:, None], starts)
    influence = np.linalg.solve(fit.hessian, scores.T).T[:, :-1]
    information = np.add.reduceat(weights * p * (1 - p), starts).cumsum()
    early = (information[:-1, None] / information[-1]).clip(1e-6, 1 - 1e-6)
    late, sums = 1 - early, influence.cumsum(axis=0)
    excess = sums[:-1] - early * sums[-1]
    # Differences between neighbours are not swollen by the change itself.
    noise = (np.diff(influence, axis=0) ** 2 / 2).cumsum(axis=0)
    # A few blocks can agree by chance, so each side has at least half of its share of the noise.
    early_noise = np.maximum(noise, early * noise[-1] / 2)
    late_noise = np.maximum(noise[-1] - noise, late * noise[-1] / 2)
    z = excess / np.sqrt(late**2 * early_noise + early**2 * late_noise + 1e-30)
    return fit.slopes[:-1] + excess / early, fit.slopes[:-1] - excess / late, z
