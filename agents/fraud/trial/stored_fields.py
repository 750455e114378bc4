"""Fields' values as records kept them, and the conditions that those can and cannot settle."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from ipaddress import ip_network
from typing import Any

import numpy as np

from trueward.agents.fraud.features.hashing import Hasher, Hashes
from trueward.agents.fraud.features.values import (
    KEPT_CHARACTERS,
    MASK,
    MASK_PREFIX,
    NO_HASH,
    as_shown,
    hash_in_text,
)
from trueward.agents.fraud.policy.conditions import Flags
from trueward.agents.fraud.policy.schema import IN_NETWORK, ORDERINGS, STARTS_WITH, Condition
from trueward.agents.fraud.store import packing
from trueward.agents.fraud.store.entity_hashes import EXACT_IN_A_CELL
from trueward.agents.fraud.store.records import Records, rows_as_bytes
from trueward.models.features import cells
from trueward.models.features.rows import category_key, number_key
from trueward.streams.personal import HIDDEN

Verdict = bool | None
"""Whether a condition is met. None if what is stored cannot tell."""


def values_of(found: Records, name: str) -> list[Any]:
    """A field's value in each record.

    Text not kept whole is masked, with stars for what is lost.
    """
    numbers = cells.as_written(cells.column(found.rows, number_key(name)))
    values: list[Any] = [None if number != number else number for number in numbers.tolist()]
    value_of = cache(_value_of)
    for row, text in packing.texts_under(found, category_key(name)):
        values[row] = value_of(text)
    return values


def _value_of(text: bytes) -> str:
    hashed, shown = hash_in_text(text), as_shown(text)
    cut = HIDDEN * (len(shown) >= KEPT_CHARACTERS)
    return _masked(hashed or NO_HASH, shown + cut) if hashed or cut else shown


def masked_entities(hashes: Hashes) -> list[Any]:
    return [_masked(each, HIDDEN) if any(each) else None for each in rows_as_bytes(hashes.copy())]


def settle(condition: Condition, raw: dict[str, list[Any]], hasher: Hasher) -> tuple[Flags, Flags]:
    """Where a masked form shows that a condition is met, and where nothing stored can tell."""
    columns = [raw[field] for field in condition.fields if field in raw]
    judge: Callable[[Any], Verdict]
    if condition.op in ("missing", "present"):
        columns = []
    if condition.is_pattern:
        judge = _pattern_by_mask(condition)
    elif condition.op in ORDERINGS:
        judge = partial(_unless, lambda value: bool(_mask_in(value)))
    elif condition.other:
        judge = partial(_unless, lambda value: bool(_mask_in(value)) or _is_rounded(value))
    else:
        judge = partial(_unless, partial(has_lost_identity, hasher, condition.field))
    met, unsettled = np.zeros((2, len(next(iter(raw.values())))), np.bool_)
    for column in columns:
        verdicts = list(map(cache(judge), column))
        met |= [verdict is True for verdict in verdicts]
        unsettled |= [verdict is None for verdict in verdicts]
    return met, unsettled


def has_lost_identity(hasher: Hasher, field: str, value: object) -> bool:
    """Whether a stored value is rounded, cut short, or personal but unhashed.

    `hasher` has no key.
    """
    return _is_rounded(value) or hash_in_text(hasher.fields[field].cells[value][0]) == NO_HASH


def _unless(is_lost: Callable[[Any], bool], value: object) -> Verdict:
    return None if is_lost(value) else False


def _pattern_by_mask(condition: Condition) -> Callable[[Any], Verdict]:
    """A test of a pattern on masked values.

    Others get False, since the rule's own test reads them.
    """
    patterns = [str(value).casefold() for value in condition.values]
    wanted = not condition.op.startswith("not ")
    if condition.op.endswith(IN_NETWORK):
        matches = partial(_in_networks, [ip_network(p.strip(), strict=False) for p in patterns])
    elif condition.op.endswith(STARTS_WITH):
        matches = partial(_starts_with, patterns, 1)
    else:
        matches = partial(_starts_with, [pattern[::-1] for pattern in patterns], -1)

    def judge(value: object) -> Verdict:
        if not (mask := _mask_in(value)):
            return _unless(_is_rounded, value)
        return None if (found := matches(mask.casefold())) is None else found == wanted

    return judge


def _starts_with(patterns: list[str], direction: int, mask: str) -> Verdict:
    # The mask of an IPv6 address has zeros that its normal form leaves out.
    known = "" if mask.endswith(":*") else mask[::direction].partition("*")[0]
    if known.startswith(tuple(patterns)):
        return True
    return None if any(pattern.startswith(known) for pattern in patterns) else False


def _in_networks(networks: Iterable[Any], mask: str) -> Verdict:
    try:
        known = ip_network(mask.replace(".*.*", ".0.0/16").replace(":*", "::/32"))
    except ValueError:
        return None
    near = [each for each in networks if each.version == known.version and each.overlaps(known)]
    if any(each.supernet_of(known) for each in near):
        return True
    return None if near else False


def _is_rounded(value: object) -> bool:
    return isinstance(value, float) and abs(value) >= EXACT_IN_A_CELL


def _masked(hashed: bytes, shown: str) -> str:
    return f"{MASK_PREFIX}{hashed.hex()} {shown}"


def _mask_in(value: object) -> str | None:
    mask = MASK.fullmatch(value) if isinstance(value, str) else None
    return (mask[3] or HIDDEN) if mask else None
