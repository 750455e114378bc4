"""Transactions, checked and reduced to what may be stored."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from trueward.agents.fraud.features.encoding import (
    TWO_SPELLINGS,
    Encoded,
    RowEncoder,
    encode_columns,
)
from trueward.agents.fraud.settings import NEVER_FEATURES, FraudSettings
from trueward.models.features import cells
from trueward.models.features.rows import Rows, folded
from trueward.streams.columnar import Column, as_list, read_ids, read_table, read_times
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_fields, read_id, read_text, read_time

MASK_PREFIX = "keyed-hash:"

_FEWEST_FOR_A_TABLE = 32
_MASK = re.compile(MASK_PREFIX + "([0-9a-f]{16})")
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Transactions:
    ids: list[bytes]
    times: NDArray[np.float64]
    """NaN where the event states none, until its driver fills them in."""
    rows: Rows
    entities: NDArray[np.uint64]
    """A keyed hash for each entity field, or 0 where it is missing."""
    fingerprints: NDArray[np.uint64]
    """Equal for equal bodies, whatever their spacing, order of fields and ignored fields."""
    names: set[str]
    texts: list[bytes]
    raw: dict[str, list[Any]]
    """The fields that rules and lists look at, exactly as they were sent."""

    def take(self, positions: Sequence[int]) -> "Transactions":
        """The transactions at these positions, which must be in rising order."""
        if len(positions) == len(self.ids):
            return self
        chosen = np.fromiter(positions, np.intp, len(positions))
        return Transactions(
            list(map(self.ids.__getitem__, positions)),
            self.times[chosen],
            cells.take(self.rows, chosen),
            self.entities[chosen],
            self.fingerprints[chosen],
            self.names,
            self.texts and [self.texts[i] for i in positions],
            {name: [column[i] for i in positions] for name, column in self.raw.items()},
        )


class TransactionReader:
    """Parses events into `Transactions`, hashing entities and dropping ignored fields."""

    def __init__(self, settings: FraudSettings, entity_key: bytes) -> None:
        self._categorical = settings.categorical
        self._dropped = ("label", *settings.ignore)
        self._hashers = {
            field: blake2b(f"{field}\0".encode(), key=entity_key, digest_size=8)
            for field in settings.entities
        }
        self._of_settings = (*settings.entities, *sorted(settings.categorical | settings.ignore))
        self.keep_raw(frozenset())

    def keep_raw(self, fields: frozenset[str]) -> None:
        """Keep these as they were sent, for rules and lists."""
        self._named = (*self._of_settings, *sorted(fields))
        self._raw = {name: name for name in fields} | _variants(tuple(fields), self._named)

    def read(self, events: Sequence[Event]) -> tuple[Transactions, dict[int, Refusal]]:
        """A transaction for every event, and by position, those that are only placeholders."""
        if len(events) >= _FEWEST_FOR_A_TABLE:
            with suppress(Refusal):
                if batch := self._read_alike(events):
                    return batch, {}
        ids, times, entities = [], [], []
        raw: dict[str, Any] = {name: [] for name in self._raw}
        encoder, refusals = RowEncoder(self._categorical), {}
        for i, event in enumerate(events):
            try:
                fields = self._respelled(read_fields(event.body))
                id_ = read_id("id", fields.pop("id", None))
                time = read_time(fields.pop("time", None))
                hashes = b""
                for name in self._hashers:
                    hashes += self.hash(name, fields.pop(name, None))
                for name in self._dropped:
                    fields.pop(name, None)
                encoder.add(fields)
            except Refusal as refusal:
                refusals[i] = refusal
                id_, time, hashes = b"", 0.0, bytes(8 * len(self._hashers))
                encoder.add(fields := {})
            for name, values in raw.items():
                values.append(fields.get(self._raw[name]))
            ids.append(id_)
            times.append(time)
            entities.append(hashes)
        table = np.frombuffer(b"".join(entities), np.uint64).reshape(len(ids), len(self._hashers))
        return _assemble(ids, np.array(times), encoder.finish(), table, raw), refusals

    def read_columns(self, columns: Mapping[str, Column]) -> Transactions:
        """Transactions from a table. A refusal does not say which row is at fault."""
        columns = self._respelled(dict(columns))
        ids = read_ids("id", columns["id"])
        times = read_times(columns.get("time", np.full(len(ids), np.nan)))
        hashes = np.zeros((len(ids), len(self._hashers)), np.uint64)
        for j, name in enumerate(self._hashers):
            digests = self._hash_all(name, as_list(columns.get(name, [])))
            hashes[: len(digests), j] = np.frombuffer(b"".join(digests), np.uint64)
        left_out = {*NEVER_FEATURES, *self._dropped, *self._hashers}
        features = {name: column for name, column in columns.items() if name not in left_out}
        gaps: Column = [None] * len(ids)
        raw = {name: as_list(features.get(key, gaps)) for name, key in self._raw.items()}
        encoded = encode_columns(features, len(ids), self._categorical)
        return _assemble(ids, times, encoded, hashes, raw)

    def masked(self, event: Event) -> Event:
        """The same transaction, fit to store: entities hashed, and ignored fields gone."""
        if not self._hashers and len(self._dropped) == 1:
            return event
        fields = self._respelled(read_fields(event.body))
        for name in self._dropped:
            fields.pop(name, None)
        for name in self._hashers.keys() & fields:
            fields[name] = self.mask(name, fields[name])
        return msgspec.structs.replace(event, body=to_json(fields))

    def mask(self, field: str, value: object) -> str:
        return MASK_PREFIX + self.hash(field, value).hex()

    def spelled(self, name: str) -> str:
        """As the settings spell it, if they name it."""
        return _variants((name,), self._of_settings).get(name, name)

    def _read_alike(self, events: Sequence[Event]) -> Transactions | None:
        """The usual case: sound events with no field that the first lacks."""
        names = tuple(read_fields(events[0].body))
        exact = self._categorical.union(
            ("id", "time"), self._hashers, self._raw, _variants(names, self._named)
        )
        columns = read_table([event.body for event in events], names, exact)
        return self.read_columns(columns) if columns and "id" in columns else None

    def _respelled(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Give `Card` the name `card` if that has a role, or it would escape its hash or rule."""
        if self._named:
            for variant, name in _variants(tuple(fields), self._named).items():
                if name in fields and name not in self._dropped:
                    raise Refusal(name, TWO_SPELLINGS)
                fields[name] = fields.pop(variant)
        return fields

    def _hash_all(self, field: str, values: list[Any]) -> list[bytes]:
        if set(map(type, values)) != {str}:
            return [self.hash(field, value) for value in values]
        # Letters and digits are a name as they stand.
        digest, read = partial(_digest, self._hashers[field]), partial(self.hash, field)
        found = {t: digest(t) if t.isascii() and t.isalnum() else read(t) for t in set(values)}
        return list(map(found.__getitem__, values))

    def hash(self, field: str, value: object) -> bytes:
        text = read_text(field, value)
        if text is None:
            return bytes(8)
        if text.startswith(MASK_PREFIX) and (masked := _MASK.fullmatch(text)):
            return bytes.fromhex(masked[1])
        return _digest(self._hashers[field], text)


def _digest(keyed: blake2b, text: str) -> bytes:
    hasher = keyed.copy()
    hasher.update(text.encode())
    return hasher.digest()


@lru_cache(maxsize=256)
def _variants(names: tuple[str, ...], known: tuple[str, ...]) -> dict[str, str]:
    spellings = {folded(name): name for name in reversed(known)}
    matches = {
        name: spellings.get(folded(name), name) for name in names if name not in NEVER_FEATURES
    }
    return {name: match for name, match in matches.items() if match != name}


def _assemble(
    ids: list[bytes],
    times: NDArray[np.float64],
    encoded: Encoded,
    entities: NDArray[np.uint64],
    raw: dict[str, Any],
) -> Transactions:
    time_bits = np.where(np.isnan(times), -np.inf, times).view(np.uint64)
    fingerprints = encoded.digests + time_bits * _ODD + entities.sum(axis=1)
    return Transactions(
        ids, times, encoded.rows, entities, fingerprints, encoded.names, encoded.texts, raw
    )
