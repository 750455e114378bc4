"""The computed features. To add one, write a module for it and list it here.

The model, rules, look-ups and replay then all have it. Transactions that were stored without it
count as missing it.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from trueward.models.features import cells, history
from trueward.models.features.definitions import EntityFeatures, Floats, Inputs, TransactionFeature
from trueward.models.features.rows import Rows

TRANSACTION_FEATURES: dict[str, TransactionFeature] = {}
"""By field name. Put a dot in it, as in "time.hour", so that it differs from any that is sent."""

DECAYED = "decayed"
ENTITY_FEATURES: dict[str, EntityFeatures] = {DECAYED: history.DECAYED_SUMS}
"""By the name that the histories are stored under. Give them a new one if their layout changes."""

InOwnUnits = Callable[[Floats], Floats]


def with_transaction_features(inputs: Inputs) -> Rows:
    if not TRANSACTION_FEATURES:
        return inputs.rows
    numbers = np.column_stack([feature(inputs) for feature in TRANSACTION_FEATURES.values()])
    return cells.side_by_side(inputs.rows, Rows.of_numbers(list(TRANSACTION_FEATURES), numbers))


def history_fields(entities: Iterable[str]) -> dict[str, InOwnUnits]:
    """The features of these entities by field name, each with what undoes its scaling."""
    return {
        f"{entity}.{name}": partial(group.in_own_units, name)
        for entity in entities
        for group in ENTITY_FEATURES.values()
        for name in group.names
    }


def computed_fields(entities: Iterable[str]) -> dict[str, InOwnUnits]:
    """As `history_fields`, with the transaction features too."""
    return history_fields(entities) | dict.fromkeys(TRANSACTION_FEATURES, lambda values: values)
