"""The two kinds of computed feature. `registry` lists those that are in use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.features.rows import Rows

Floats = NDArray[np.float64]
HistoryRows = NDArray[np.intp]
"""For each change, the row of the history that it belongs to."""
Labels = NDArray[np.int8]


class Inputs(NamedTuple):
    """A batch of transactions. `cells.column` reads any other field from `rows`."""

    times: Floats
    amounts: Floats
    """NaN where there is none."""
    rows: Rows


TransactionFeature = Callable[[Inputs], Floats]
"""Gives a number for each transaction from that transaction alone, or NaN if it has none."""


def _unless_empty(kept: Floats, seeds: Floats) -> Floats:
    return np.where(kept.any(axis=1, keepdims=True), kept, seeds)


@dataclass(frozen=True)
class EntityFeatures:
    """Features from each entity's history: `width` floats, which are all zero at first.

    A transaction or label makes a *change*, which is itself a history. Workers send each other
    changes, so `merge` must give the same result in any order and grouping.

    Attributes:
        names: The features. For the entity `card`, the feature `x` is the field `card.x`.
        of_transactions: Each transaction's change.
        merge: `(histories, owners, changes)`: adds the changes, in place.
        observe: `(histories, owners, changes, shared)`: merges them in order, and returns a row of
            features for each, as it found its history. NaN means unknown.
        of_labels: `(times, labels, previous labels or -1)`: each label's change, if labels count.
        choose_seed: Picks a stored history, or the one from a replay that seeds the service.
        in_own_units: `(name, values)`: as rules and look-ups see them, if the model sees a log.
        shared_width: The floats in `shared`, which a worker keeps for all entities together.
    """

    names: tuple[str, ...]
    width: int
    of_transactions: Callable[[Inputs], Floats]
    merge: Callable[[Floats, HistoryRows, Floats], None]
    observe: Callable[[Floats, HistoryRows, Floats, Floats], Floats]
    of_labels: Callable[[Floats, Labels, Labels], Floats] | None = None
    choose_seed: Callable[[Floats, Floats], Floats] = _unless_empty
    in_own_units: Callable[[str, Floats], Floats] = lambda name, values: values
    shared_width: int = 0
