"""Where a cell's weight lives: a slot for a numeric field, a hashed bucket for a category."""

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.strategic.state import BLOCK, CATEGORY_BUCKETS, CHAINS, INTERCEPT, SLOTS, State

MOST_CREDIT = 10_000
"""Each sighting earns a field one credit, and each pass of the eviction hand takes one."""


@helper
def mix_bits(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper
def is_category(key: np.uint32) -> bool:
    return bool(key & 1)


@helper
def bucket_of(key: np.uint32, code: np.float32) -> np.uint64:
    pair = np.uint64(key) << np.uint64(32) | np.uint64(code)
    return mix_bits(pair) % np.uint64(CATEGORY_BUCKETS)


@helper
def _chain_of(key: np.uint32) -> np.uint32:
    return np.uint32((key >> 1) & (CHAINS - 1))


@helper
def slot_of(state: State, key: np.uint32) -> int:
    """The field's slot, or `INTERCEPT` if it has none."""
    slot = int(state.chains[_chain_of(key)])
    while slot != INTERCEPT and state.fields[slot]["key"] != key:
        slot = int(state.fields[slot]["next"])
    return slot


@kernel
def find_slots(state: State, keys: NDArray[np.uint32], slots: NDArray[np.int64]) -> None:
    for i in range(len(keys)):
        slots[i] = slot_of(state, keys[i])


@helper
def admit_fields(state: State, keys: NDArray[np.uint32], new_keys: NDArray[np.uint32]) -> None:
    """Credit a row's known fields and find slots for the others, if there is room."""
    count = 0
    for key in keys:
        if is_category(key):
            continue
        slot = slot_of(state, key)
        if slot != INTERCEPT:
            state.fields[slot]["credit"] = min(state.fields[slot]["credit"] + 1, MOST_CREDIT)
        elif count < len(new_keys):
            # Kept sorted, so that the order of cells does not decide who shares a block.
            place = count
            while place > 0 and new_keys[place - 1] > key:
                new_keys[place] = new_keys[place - 1]
                place -= 1
            new_keys[place] = key
            count += 1
    for key in new_keys[:count]:
        slot = _vacant_slot(state) if slot_of(state, key) == INTERCEPT else INTERCEPT
        if slot != INTERCEPT:
            field = state.fields[slot]
            field["key"], field["next"], field["credit"] = key, state.chains[_chain_of(key)], 1
            state.chains[_chain_of(key)] = slot


@helper
def _vacant_slot(state: State) -> int:
    """An unused slot, else the next one round the table if it is out of credit, else none."""
    totals = state.totals[0]
    if totals["slots_used"] < SLOTS:
        totals["slots_used"] += 1
        return int(totals["slots_used"]) - 1
    slot = int(totals["eviction_hand"]) % (SLOTS - 1) + 1
    totals["eviction_hand"] = slot
    if state.fields[slot]["credit"] > 0:
        state.fields[slot]["credit"] -= 1
        return INTERCEPT
    _unlink(state, slot)
    _forget(state, slot)
    return slot


@helper
def _unlink(state: State, slot: int) -> None:
    field = state.fields[slot]
    chain = _chain_of(field["key"])
    before = state.chains[chain]
    if before == slot:
        state.chains[chain] = field["next"]
        return
    while state.fields[before]["next"] != slot:
        before = state.fields[before]["next"]
    state.fields[before]["next"] = field["next"]


@helper
def _forget(state: State, slot: int) -> None:
    # A count of zero makes the rest of each record start again.
    state.scales[slot]["count"] = state.scales[slot]["per_unit"] = 0
    state.responses[slot]["count"] = 0
    state.weights[slot] = state.erfi_direction[slot] = 0
    column = slot % BLOCK
    for other in range(BLOCK):
        row = slot - column + other
        state.covariance[slot, other] = state.covariance[row, column] = 0
        for matrix in (state.slope_by_slope, state.value_by_slope, state.response_matrix):
            matrix[slot, other] = matrix[row, column] = 0
