"""Keyed hashes of entities and personal values, as lists, rules and look-ups need them."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.dates import read_date
from trueward.agents.fraud.features.encoding import FieldReaders
from trueward.agents.fraud.features.field_roles import FieldRoles
from trueward.agents.fraud.features.values import MASK_PREFIX, NO_HASH, digest, hash_in_text, keyed
from trueward.agents.fraud.settings import FraudSettings, parts_of
from trueward.streams.columnar import AnyColumn, dictionary_encoded
from trueward.streams.errors import Refusal
from trueward.streams.events import read_text
from trueward.streams.personal import Kind, kind_of

Hashes = NDArray[np.uint64]

ODD = np.uint64(0x9E3779B97F4A7C15)


class Hasher:
    """Hashes a value's normal form, so that `Evil@x.com` and `evil@x.com` are one entity.

    A value's **former** hash is that of its spelling as sent, under which format 1 stored it.
    """

    def __init__(self, settings: FraudSettings, key: bytes) -> None:
        self.has_key = bool(key)
        self.roles = FieldRoles(settings)
        self.fields = FieldReaders(key, settings.categorical, settings.personal)
        self._key, self._entities = key, settings.entities

    def normal(self, field: str, value: object) -> str | None:
        """A value's normal form, or None for a gap."""
        return self.fields[field].normal(value)

    def hash(self, field: str, value: object) -> bytes:
        """A value's keyed hash, or zeros for a gap. For an entity `a+b`, the value is `x|y`."""
        text = read_text(field, value)
        parts = self.roles.parts.get(field, ())
        if not text or len(parts) < 2 or text.startswith(MASK_PREFIX):
            return self.fields[field].hashes[text][:8]
        values = text.split("|" if "|" in text else "+")
        if len(values) != len(parts):
            raise Refusal(field, f"give a value for each part, as in {'|'.join(parts)}")
        sent: dict[str, AnyColumn] = {
            part: [value] for part, value in zip(parts, values, strict=True)
        }
        return bytes(self.columns(field, sent, 1)[0, :1].tobytes())

    def former_hashes(self, field: str, value: object) -> list[bytes]:
        """A value's former hashes: as it is given, and as values of its kind are often spelled."""
        text, normal = read_text(field, value), self.normal(field, value)
        if not text or not normal or not (kind := kind_of(field, text)):
            return []
        spellings = [text, normal, normal.upper(), normal.capitalize(), normal.title()]
        if kind in (Kind.CARD, Kind.IBAN):
            groups = [normal[start : start + 4] for start in range(0, len(normal), 4)]
            spellings += " ".join(groups), "-".join(groups)
        hashes = dict.fromkeys(digest(keyed(field, self._key), each) for each in spellings)
        return [each for each in hashes if each != self.hash(field, text)]

    def mask(self, field: str, value: object) -> str:
        return MASK_PREFIX + self.hash(field, value).hex()

    def mask_in(self, entity: str, sent: Mapping[str, Any]) -> str | None:
        """The handle of one transaction's entity, with its former hash if it has one."""
        if len(parts := self.roles.parts[entity]) > 1:
            hashes = self.columns(entity, {f: [sent.get(f)] for f in (entity, *parts)}, 1).tobytes()
        else:
            hashes = self.fields[entity].hashes[sent.get(entity)]
        current, former = hashes[:8], hashes[8:]
        if current == NO_HASH:
            return None
        return MASK_PREFIX + current.hex() + ("" if former == NO_HASH else f"/{former.hex()}")

    def stored(self, field: str, value: object) -> str | None:
        """What a list or a rule keeps of a value. None for a gap."""
        if (text := read_text(field, value)) is None:
            return None
        if field in self._entities:
            return self.mask(field, text)
        if self.has_key and hash_in_text(self.fields[field].cells[text][0]):
            return str(self.fields[field].protected(text))
        return text

    def token(self, field: str, value: object) -> int | str | None:
        """What is compared: the hash of an entity or a personal value, or else the normal form.

        None for a gap.
        """
        reader = self.fields[field]
        text = reader.text(value)
        if field in self._entities:
            return int.from_bytes(self.hash(field, text), "little") or None
        if not (hashed := hash_in_text(reader.cells[text][0])):
            return text
        return int.from_bytes(hashed, "little") or reader.normal(text)

    def columns(self, entity: str, sent: Mapping[str, AnyColumn], size: int) -> Hashes:
        """A row for each transaction: the entity's hash, and its former hash or 0."""
        own, parts = self._of_field(entity, sent, size), self.roles.parts.get(entity, ())
        if len(parts) > 1:
            joined = self.joined(entity, [self._of_field(p, sent, size)[:, 0] for p in parts])
            own[:, 0] = np.where(own[:, 0], own[:, 0], joined)
        return own

    def joined(self, entity: str, parts: list[Hashes]) -> Hashes:
        """The hash of an entity `a+b` from those of its parts. It is 0 if any of them is."""
        salt = np.frombuffer(digest(keyed("+".join(parts_of(entity)), self._key), ""), np.uint64)
        hashes: Hashes = reduce(lambda total, part: (total + part) * ODD, parts, salt)
        return np.where(np.logical_and.reduce(parts), hashes, np.uint64(0))

    def _of_field(self, field: str, sent: Mapping[str, AnyColumn], size: int) -> Hashes:
        if field not in sent:
            return np.zeros((size, 2), np.uint64)
        values, codes = dictionary_encoded(sent[field])
        if field in self.roles.dates:
            values = [read_date(field, value) for value in values]
        return self.fields.hashes_of(self.fields[field], values)[codes]
