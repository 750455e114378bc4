"""Transactions, checked and reduced to what may be stored."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from trueward.agents.fraud.features import json_columns
from trueward.agents.fraud.features.dates import EPOCH_PREFIX, UnreadDates, encode_ages, read_date
from trueward.agents.fraud.features.encoding import Encoded, RowEncoder, encode_columns
from trueward.agents.fraud.features.field_roles import find
from trueward.agents.fraud.features.hashing import ODD, Hasher
from trueward.agents.fraud.features.values import MASK_PREFIX
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features import cells
from trueward.models.features.rows import Rows
from trueward.streams.amounts import read_amount, read_amounts
from trueward.streams.columnar import AnyColumn, as_list, read_ids, read_times
from trueward.streams.errors import Refusal
from trueward.streams.events import (
    MAX_EVENT_BYTES,
    Event,
    Fields,
    read_id,
    read_object,
    read_time,
)
from trueward.streams.nesting import MAX_FLAT_FIELDS, may_be_nested, refuse_mixed_schemas
from trueward.streams.personal import HIDDEN, blanked, redacted

CLOCK_SKEW_SECONDS = 120
"""How far ahead of its arrival a transaction's time is believed."""

_PARTS = 8
# Flat and masked, an event may be larger than it was allowed to come. This start says so.
_GROWN, _MAX_GROWN_BYTES = b'{"%b":null,' % MASK_PREFIX.encode(), 16 * MAX_EVENT_BYTES

Columns = dict[str, AnyColumn]


@dataclass(frozen=True)
class Transactions:
    """A batch of transactions as columns, with their personal values hashed."""

    ids: list[bytes]
    times: NDArray[np.float64]
    """Each one's time. NaN where the event states none, until its driver fills that in."""
    rows: Rows
    entities: NDArray[np.uint64]
    """A keyed hash for each entity field, or 0 where it is missing."""
    former: NDArray[np.uint64]
    """The hash of each entity as it was spelled, or 0 where that is its normal form."""
    fingerprints: NDArray[np.uint64]
    """A hash of each body, which nesting, order, secrets and ignored fields do not change."""
    names: set[str]
    texts: list[bytes]
    raw: dict[str, list[Any]]
    """The fields that rules and lists look at, as they were sent. The amount is a number."""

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
            self.former[chosen],
            self.fingerprints[chosen],
            self.names,
            self.texts and [self.texts[i] for i in positions],
            {name: [column[i] for i in positions] for name, column in self.raw.items()},
        )


class TransactionReader(Hasher):
    """Parses events into `Transactions`, hashing what is personal and dropping what is secret."""

    def __init__(self, settings: FraudSettings, entity_key: bytes) -> None:
        super().__init__(settings, entity_key)
        self._raw: tuple[str, ...] = ()
        self._unread_dates = UnreadDates()

    def keep_raw(self, fields: frozenset[str]) -> None:
        """Keep these fields as they were sent, for rules and lists."""
        self._raw = tuple(sorted(fields))

    def spelled(self, name: str) -> str:
        return self.roles.spelled(name)

    def read(self, events: Sequence[Event]) -> tuple[Transactions, dict[int, Refusal]]:
        """A transaction for every event, and the refusals, whose rows are placeholders."""
        roles = self.roles
        arrivals = [event.received for event in events] if roles.dates else []
        if len(events) >= json_columns.FEWEST_BODIES:
            with suppress(Refusal):
                nested = json_columns.read_columns([event.body for event in events])
                refuse_mixed_schemas(nested)
                columns = roles.nesting.flatten_columns(nested)
                roles.refuse_parts_of_amount(tuple(columns))  # Only a row can show if it has both.
                return self._read_table(columns, len(events), arrivals), {}
        if len(events) >= _PARTS * json_columns.FEWEST_BODIES:
            return self._read_in_parts(events)
        ids, times, refusals = [], [], {}
        encoder = RowEncoder(self.fields)
        sent: dict[str, list[Any]] = {name: [] for name in (*roles.hashed, *roles.dates)}
        raw: dict[str, list[Any]] = {name: [] for name in self._raw}
        for i, event in enumerate(events):
            try:
                rest = roles.split(fields := self._flat(event.body))
                id_ = read_id(roles.id, rest.get(roles.id))
                time = read_time(rest.get(roles.time), roles.time)
                if type(amount := fields.get(roles.amount, 0.0)) is not float:
                    fields[roles.amount] = read_amount(roles.amount, amount)
                encoder.add(fields)
            except Refusal as refusal:
                refusals[i] = Refusal(refusal.field and redacted(refusal.field), refusal.cause)
                id_, time, rest = b"", 0.0, {}
                encoder.add(fields := {})
            for name, values in sent.items():
                values.append(rest.get(name, fields.get(name)))
            for name, value in find(raw, fields | rest).items() if raw else ():
                raw[name].append(value)
            ids.append(id_)
            times.append(time)
        return self._assemble(ids, np.array(times), arrivals, encoder.finish(), sent, raw), refusals

    def read_columns(self, columns: Mapping[str, AnyColumn]) -> Transactions:
        """Transactions from a table. A refusal does not say which row is at fault."""
        size = len(as_list(next(iter(columns.values()))))
        return self._read_table(self.roles.nesting.flatten_columns(columns), size, [math.nan])

    def masked(self, event: Event) -> Event:
        """The event with its personal values hashed, fit to store or pass on, even if refused."""
        roles = self.roles
        try:
            rest = roles.split(fields := self._flat(event.body))
            readers = self.fields.shape(tuple(fields)).fields
        except Refusal:
            return msgspec.structs.replace(event, body=blanked(event.body[:MAX_EVENT_BYTES]))
        sent = fields | rest
        if isinstance(amount := fields.get(roles.amount), str):
            with suppress(Refusal):
                fields[roles.amount] = read_amount(roles.amount, amount)
        kept = {name: rest[name] for name in (roles.id, roles.time) if name in rest}
        for (name, value), reader in zip(fields.items(), readers, strict=True):
            is_plain = type(value) is float and abs(value) < reader.plain_below
            kept[name] = value if is_plain else reader.protected(value)
        try:
            read_time(rest.get(roles.time))
        except Refusal:  # It stays unreadable, so that to send it again is to be refused again.
            kept[roles.time], sent[roles.time] = f"{HIDDEN}?", None
        for name in roles.dates:
            if not math.isnan(date := read_date(name, rest.get(name))):
                kept[name] = f"{EPOCH_PREFIX}{date}"
        for entity in self._entities:
            if mask := self.mask_in(entity, sent):
                kept[entity] = mask
        if kept == sent and event.body.count(b'":') == len(kept):
            return event
        body = to_json(kept)
        body = body if len(body) <= MAX_EVENT_BYTES else _GROWN + body[1:]
        return msgspec.structs.replace(event, body=body)

    def _flat(self, body: bytes) -> Fields:
        is_grown = body.startswith(_GROWN)
        fields = read_object(body, _MAX_GROWN_BYTES if is_grown else MAX_EVENT_BYTES)
        if is_grown or may_be_nested(body) or len(fields) > MAX_FLAT_FIELDS:
            return self.roles.nesting.flatten(fields)
        return fields

    def _read_in_parts(self, events: Sequence[Event]) -> tuple[Transactions, dict[int, Refusal]]:
        """Read a batch in several parts, so that a bad event slows only its own part."""
        parts, refusals, size = [], dict[int, Refusal](), -(-len(events) // _PARTS)
        for start in range(0, len(events), size):
            part, refused = self.read(events[start : start + size])
            parts.append(part)
            refusals |= {start + i: refusal for i, refusal in refused.items()}
        return _joined(parts), refusals

    def _read_table(self, features: Columns, size: int, arrivals: list[float]) -> Transactions:
        roles = self.roles
        rest, gaps = roles.split(features), [None] * size
        ids = read_ids(roles.id, rest.get(roles.id, gaps))
        times = read_times(rest.get(roles.time, np.full(size, np.nan)))
        read_amounts(features, roles.amount)
        every = features | rest
        sent = {name: every[name] for name in (*roles.hashed, *roles.dates) if name in every}
        found = find(self._raw, every)
        raw = {name: gaps if column is None else as_list(column) for name, column in found.items()}
        encoded = encode_columns(features, size, self.fields)
        return self._assemble(ids, times, arrivals, encoded, sent, raw)

    def _assemble(
        self,
        ids: list[bytes],
        times: NDArray[np.float64],
        arrivals: list[float],
        encoded: Encoded,
        sent: Mapping[str, AnyColumn],
        raw: dict[str, list[Any]],
    ) -> Transactions:
        rows, digests, names, texts = encoded
        hashes = np.empty((2, len(ids), len(self._entities)), np.uint64)
        for j, entity in enumerate(self._entities):
            hashes[:, :, j] = self.columns(entity, sent, len(ids)).T
        fingerprints = digests + time_bits(times) * ODD + np.add.reduce(hashes[0], 1)
        if self.roles.dates:
            unbelieved = np.isnan(times) | (times > np.add(arrivals, CLOCK_SKEW_SECONDS))
            now = np.where(unbelieved, arrivals, times)
            dates = {name: as_list(sent.get(name, [None] * len(ids))) for name in self.roles.dates}
            of_dates, ages = encode_ages(dates, now)
            for name, age in zip(self.roles.dates, ages.values(), strict=True):
                self._unread_dates.note(name, dates[name], age)
            rows, names = cells.side_by_side(rows, of_dates.rows), names | of_dates.names
            fingerprints += of_dates.digests
            raw |= {n: _or_none(age) for n, age in find(raw, ages).items() if age is not None}
        return Transactions(ids, times, rows, hashes[0], hashes[1], fingerprints, names, texts, raw)


def time_bits(times: NDArray[np.float64]) -> NDArray[np.uint64]:
    return np.fmax(times, -np.inf).view(np.uint64)


def _joined(parts: list[Transactions]) -> Transactions:
    texts = [text for part in parts for text in part.texts or [b""] * len(part.ids)]
    return Transactions(
        list(chain(*(part.ids for part in parts))),
        np.concatenate([part.times for part in parts]),
        cells.stacked([part.rows for part in parts]),
        np.concatenate([part.entities for part in parts]),
        np.concatenate([part.former for part in parts]),
        np.concatenate([part.fingerprints for part in parts]),
        set(chain(*(part.names for part in parts))),
        texts if any(texts) else [],
        {name: list(chain(*(part.raw[name] for part in parts))) for name in parts[0].raw},
    )


def _or_none(numbers: NDArray[np.float64]) -> list[Any]:
    return [None if math.isnan(number) else number for number in numbers.tolist()]
