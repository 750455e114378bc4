"""Ranks transactions while the model has no label, which lasts as long as chargebacks take."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from trueward.agents.fraud.features.names import cell_of
from trueward.models.ensemble import Ensemble, EnsembleScores
from trueward.models.features.rows import Rows, number_key
from trueward.models.strategic import Scored

LARGEST_COUNT = 20
"""An entity that is busier, such as a merchant, is simply busy."""


def score_rows(
    model: Ensemble, rows: Rows, seeds: NDArray[np.uint64], entities: Sequence[str]
) -> EnsembleScores:
    scores = model.score(rows, seeds)
    if entities and not any(model.linear.labels_learned):
        _rank_by_velocity(scores.scored, rows, entities)
    return scores


def _rank_by_velocity(scored: Scored, rows: Rows, entities: Sequence[str]) -> None:
    """Multiply the odds of fraud by the geometric mean of the entities' counts in the last hour."""
    keys = [number_key(cell_of(f"{entity}.count_1h")) for entity in entities]
    cells = np.flatnonzero(np.isin(rows.keys, keys))
    effects = np.log(rows.values[cells].clip(1, LARGEST_COUNT)) / len(entities)
    scored.effects[cells] += effects
    lifts = np.bincount(np.searchsorted(rows.starts, cells, side="right") - 1, effects, rows.size)
    scored.probabilities[:] = expit(logit(scored.probabilities) + lifts)
