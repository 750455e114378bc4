"""Everything a linear model remembers, in arrays of fixed shape that start at zero."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trueward.models.experts.optimiser import STATE_SIZE

BLOCK = 64
"""Numeric fields are related to each other only within a block of this many slots."""
BLOCKS = 8
SLOTS = BLOCKS * BLOCK
INTERCEPT = 0
"""The slot of no field, so it also ends a chain of slots and answers a failed look-up."""
CHAINS = 2048
CATEGORY_BUCKETS = 2**16

Floats = NDArray[np.float64]
Record = Any
"""One element of a structured array."""


def _record_of_floats(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.float64) for name in names], align=True)


TOTALS = _record_of_floats(
    "honest",
    "fraud",
    "slots_used",
    "eviction_hand",
    "responses",  # Frauds whose response has been recorded.
    "responses_at_estimate",
    "usual_fraud_loss",
    "probe_pivot",
    # The hinge margin's calibration, as departures from its prior, and the evidence for them.
    "gain",
    "offset",
    "gain_precision",
    "offset_precision",
    "shared_precision",
)
SCALE = _record_of_floats(
    "count",
    "mean",
    "variance",
    "absolute_deviation",
    "per_unit",
    "highest",
    "second_highest",
    "lowest",
    "second_lowest",
)
RESPONSE = _record_of_floats(
    "count", "usual_value", "all_count", "lasting_value", "usual_slope", "recent_departure", "noise"
)
FIELD = np.dtype([("key", np.uint32), ("next", np.uint32), ("credit", np.uint32)], align=True)
CATEGORY = np.dtype([("weight", np.float32), ("precision", np.float32)], align=True)
_STORED_AS = {"response_matrix": "ease"}


class State(NamedTuple):
    """Arrays over numeric fields are indexed by slot; a matrix's columns span the slot's block."""

    totals: NDArray[np.void]
    chains: NDArray[np.uint16]
    fields: NDArray[np.void]
    scales: NDArray[np.void]
    weights: Floats
    covariance: Floats
    categories: NDArray[np.void]
    responses: NDArray[np.void]
    slope_by_slope: NDArray[np.float32]
    value_by_slope: NDArray[np.float32]
    response_matrix: NDArray[np.float32]
    erfi: Floats
    erfi_direction: Floats

    @classmethod
    def empty(cls) -> Self:
        return cls(
            totals=np.zeros(1, TOTALS),
            chains=np.zeros(CHAINS, np.uint16),
            fields=np.zeros(SLOTS, FIELD),
            scales=np.zeros(SLOTS, SCALE),
            weights=np.zeros(SLOTS),
            covariance=np.zeros((SLOTS, BLOCK)),
            categories=np.zeros(CATEGORY_BUCKETS, CATEGORY),
            responses=np.zeros(SLOTS, RESPONSE),
            slope_by_slope=np.zeros((SLOTS, BLOCK), np.float32),
            value_by_slope=np.zeros((SLOTS, BLOCK), np.float32),
            response_matrix=np.zeros((SLOTS, BLOCK), np.float32),
            erfi=np.zeros(STATE_SIZE),
            erfi_direction=np.zeros(SLOTS),
        )

    def plain_arrays(self) -> dict[str, NDArray[Any]]:
        """Views of the same memory, with records shown as the plain numbers they are made of."""
        return {
            _STORED_AS.get(name, name): array.view(array.dtype[0]) if array.dtype.names else array
            for name, array in self._asdict().items()
        }


class Method(NamedTuple):
    """How a model learns. A plain learner neither anticipates nor perturbs."""

    anticipates: bool
    perturbs: bool
    hinge: bool
    erfi: bool


class Example(NamedTuple):
    """Room to spread one example's numbers out by slot. It keeps nothing between examples."""

    widths: NDArray[np.int64]
    """The slots in use in each block, or zero if the example has no number there. Loops run over
    its length, since the compiler would spend seconds unrolling one over `BLOCKS`."""
    present: Floats
    values: Floats
    """Standardised."""
    slopes: Floats
    """As they were at scoring time, per standardised unit."""
    gradient: Floats
    """Of the margin with respect to the weights."""
    direction: Floats
    """In which the weights move."""
    new_keys: NDArray[np.uint32]

    @classmethod
    def empty(cls) -> Self:
        present, values, slopes, gradient, direction = np.zeros((5, SLOTS))
        new_keys = np.zeros(SLOTS, np.uint32)
        return cls(
            np.zeros(BLOCKS, np.int64), present, values, slopes, gradient, direction, new_keys
        )
