"""The fingerprints that format 1 stored, by which retries of its transactions are recognised.

It read any digits as a number, and hashed every value as it was spelled, secrets too.
"""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from trueward.agents.fraud.features.hashing import ODD
from trueward.agents.fraud.features.transactions import time_bits
from trueward.agents.fraud.features.values import (
    MASK,
    NO_HASH,
    NUMBER,
    WORDS,
    category_cell,
    digest,
    keyed,
)
from trueward.agents.fraud.settings import NEVER_FEATURES, FraudSettings
from trueward.models.features.cells import compact
from trueward.models.features.rows import category_key, folded, number_key
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, Fields, read_fields, read_id, read_text, read_time


def fingerprints(
    settings: FraudSettings, key: bytes, events: Sequence[Event]
) -> dict[int, tuple[bytes, int]]:
    """The id and the fingerprint of each event that format 1 could read, by its position."""
    found = {}
    for i, event in enumerate(events):
        with suppress(Refusal):
            fields = read_fields(event.body)
            found[i] = read_id("id", fields.get("id")), _fingerprint(fields, settings, key)
    return found


def _fingerprint(fields: Fields, settings: FraudSettings, key: bytes) -> int:
    named = {folded(name): name for name in (*settings.entities, *settings.categorical)}
    ignored = set(map(folded, settings.ignore))
    keys, numbers, hashes = [], [], NO_HASH
    for sent, value in fields.items():
        name = named.get(folded(sent), sent)
        if (
            sent in NEVER_FEATURES
            or folded(sent) in ignored
            or not (text := read_text(name, value))
        ):
            continue
        if name in settings.entities:
            mask = MASK.fullmatch(text)
            hashes += bytes.fromhex(mask[1]) if mask else digest(keyed(name, key), text)
            continue
        word = text.lower()
        if name not in settings.categorical and (word in WORDS or NUMBER.fullmatch(text)):
            keys.append(number_key(name))
            numbers.append(WORDS[word] if word in WORDS else float(text))
        else:
            keys.append(category_key(name))
            numbers.append(category_cell(word if word in WORDS else text)[1])
    _, digests = compact(
        np.array([0, len(keys)]), np.array(keys, np.uint32), np.array(numbers, "f8")
    )
    time = time_bits(np.array([read_time(fields.get("time", math.nan))]))
    return int((digests + time * ODD + np.frombuffer(hashes, np.uint64).sum())[0])
