"""Stored transactions as a table, with the names and values that look-ups show."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.features.hashing import Hasher
from trueward.agents.fraud.features.names import history_in
from trueward.agents.fraud.features.values import (
    MASK,
    MASK_PREFIX,
    PERSONAL,
    TEXT_END,
    Field,
    as_shown,
)
from trueward.agents.fraud.labels import source_in
from trueward.agents.fraud.policy import policy_store
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import member_log_odds
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.agents.fraud.store.records import DECISIONS, NO_LABEL, STATUSES, Records, is_loaded
from trueward.models.features import cells, registry
from trueward.models.features.rows import folded, number_key
from trueward.streams.personal import HIDDEN
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Store

log = logging.getLogger(__name__)

FIRST = "id", "time", "score", "decision", "label", "label_source", "label_time"
_OF_THE_MODELS = "shadow_score", "shadow_decision", "model_version", "model_status"
DETAILS = "rule", "let_through", "loaded", *_OF_THE_MODELS
"""Columns that come after the fields that were sent, and before the computed features."""
TIME = pa.timestamp("us", "UTC")

_FIRST, _SENT, _DETAILS, _COMPUTED = "0123"
_LARGEST_FLAG = 2


def rank(column: pa.Field) -> bytes:
    """The key by which a table's columns are sorted."""
    return bytes(column.metadata[b"rank"])


def computed_columns(header: Sequence[str]) -> list[str]:
    """The columns that an export added to the fields that were sent. Empty for any other header."""
    if not {*FIRST, *DETAILS} <= set(header):
        return []
    later = header[header.index(DETAILS[-1]) :]
    features = [name for name in later if "." in name or name in registry.TRANSACTION_FEATURES]
    return ["score", "decision", *DETAILS, *features]


class TrafficTable:
    """Turns stored records into Arrow tables."""

    def __init__(self, settings: FraudSettings, store: Store, shard_count: int) -> None:
        self._order = EntityOrder(settings.entities, store, Shards(shard_count, frozenset()))
        self._read_names = partial(names_by_key, store, range(shard_count))
        self._names = self._read_names()
        self._readers = Hasher(settings, b"").fields
        self._define = cache(partial(history_in, settings))
        self._rule_name = cache(partial(policy_store.override_name, store))
        self._internal = {*self._order.markers, *map(number_key, member_log_odds.cell_names())}
        self._has_warned = False

    def of(self, found: Records) -> pa.Table:
        """A table of some records, with a column for each field and feature that any has."""
        columns = {
            name: (_FIRST if name in FIRST else _DETAILS, column)
            for name, column in self._outcomes(found).items()
        }
        for part, name, column in (*self._entities(found), *self._cells(found)):
            name = f"inputs.{name}" if folded(name) in (*FIRST, *DETAILS) else name
            if name in columns:  # Numbers and text, or hashes and what they replace.
                both = columns[name][1], column
                column = pc.coalesce(*(each.cast(pa.string()) for each in both))
            columns[name] = part, column
        self._readers.trim(len(found.ids))
        fields = (pa.field(n, c.type, metadata={"rank": part}) for n, (part, c) in columns.items())
        return pa.table([column for _, column in columns.values()], schema=pa.schema(fields))

    def _outcomes(self, found: Records) -> dict[str, pa.Array]:
        own = {name: found.headers[name].copy() for name in found.headers.dtype.names or ()}
        unlabelled, unshadowed = own["label"] == NO_LABEL, own["shadow"] == 0
        rules = pa.array(own["override"], mask=own["override"] == 0)
        first = (
            pa.array(found.ids, pa.string()),
            _times(own["time"], ~np.isfinite(own["time"])),
            pa.array(own["score"]),
            pa.array(DECISIONS).take(own["decision"]),
            pa.array(own["label"], mask=unlabelled),
            pa.array([source_in(stored) or None for stored in found.sources], pa.string()),
            _times(own["labelled_at"], unlabelled),
        )
        details = (
            _mapped(self._rule_name, rules),
            pa.array(own["let_through"]),
            pa.array(is_loaded(found.headers)),
            pa.array(cells.as_written(own["shadow_score"]), mask=unshadowed),
            pa.array(DECISIONS).take(pa.array(own["shadow_decision"], mask=unshadowed)),
            pa.array(own["model_version"].astype(np.int64)),
            pa.array(STATUSES).take(own["status"]),
        )
        return dict(zip((*FIRST, *DETAILS), (*first, *details), strict=True))

    def _entities(self, found: Records) -> Iterator[tuple[str, str, pa.Array]]:
        for field, hashes in zip(self._order.known, self._order.by_field(found).T, strict=True):
            if hashes.any():
                digits = np.frombuffer(hashes.tobytes().hex().encode(), "S16")
                masks = np.strings.add(MASK_PREFIX.encode(), digits)
                yield _SENT, field, pa.array(masks, mask=hashes == 0).cast(pa.string())

    def _cells(self, found: Records) -> Iterator[tuple[str, str, pa.Array]]:
        (_, keys, values), size = found.rows, found.rows.size
        rows, texts = np.repeat(np.arange(size), found.rows.lengths), _each_text(found.texts)
        text_places = np.cumsum(keys & 1, dtype=np.int64) - 1
        for key, own in self._named(keys):
            name, numbers = self._names[key & ~1], values[own].astype(np.float64)
            if key & ~1 in self._order.value_keys:  # Until a backfill replaces them with hashes.
                yield _SENT, name, pa.array([HIDDEN]).take(_spread(0 * own, rows[own], size))
            elif key & 1:
                column = texts.take(_spread(text_places[own], rows[own], size))
                yield _SENT, name, _mapped(partial(_text_as_shown, self._readers[name]), column)
            elif feature := self._define(name):
                yield (
                    _COMPUTED,
                    feature.name,
                    _spread(feature.in_own_units(numbers), rows[own], size),
                )
            else:
                column = _spread(cells.as_written(numbers), rows[own], size)
                part = _COMPUTED if name in registry.TRANSACTION_FEATURES else _SENT
                yield part, name, _numbers_as_shown(self._readers[name], column)

    def _named(self, keys: NDArray[np.uint32]) -> list[tuple[int, NDArray[np.intp]]]:
        """Each key that has a name, and its cells, in the order in which they first come."""
        coded = pa.array(keys).dictionary_encode()
        # Narrow codes sort in linear time.
        codes = coded.indices.to_numpy().astype(np.min_scalar_type(len(coded.dictionary)))
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())
        found = dict(zip(coded.dictionary.to_pylist(), groups, strict=False))
        if (wanted := {key & ~1 for key in found} - self._internal) - self._names.keys():
            self._names = self._read_names()
        if wanted - self._names.keys() and not self._has_warned:
            self._has_warned = True
            log.warning("There were too many fields to keep all their names. Those are left out.")
        wanted &= self._names.keys()
        return [(key, own) for key, own in found.items() if key & ~1 in wanted]


def _text_as_shown(field: Field, text: bytes) -> str:
    return as_shown(text) if text.startswith(PERSONAL) else str(_masked(field, text.decode()))


def _numbers_as_shown(field: Field, numbers: pa.Array) -> pa.Array:
    may_be_personal = field.plain_below <= _LARGEST_FLAG
    if may_be_personal and any(
        _masked(field, n) != n for n in numbers.unique().drop_null().tolist()
    ):
        return _mapped(lambda _: HIDDEN, numbers)
    return numbers


def _masked(field: Field, value: str | float) -> object:
    """A value masked if it is personal.

    Format 1, or earlier settings, may have stored it in clear.
    """
    protected = field.protected(value)
    mask = MASK.fullmatch(protected) if isinstance(protected, str) else None
    return mask[3] if mask and protected is not value else protected


def _each_text(texts: list[bytes]) -> pa.Array:
    joined = pa.array([b"".join(texts)], pa.large_binary())
    return pc.split_pattern(joined, TEXT_END).flatten()


def _spread(values: NDArray[Any], rows: NDArray[np.intp], size: int) -> pa.Array:
    """A column with values in some of its rows."""
    column, is_missing = np.zeros(size, values.dtype), np.ones(size, np.bool_)
    column[rows], is_missing[rows] = values, False
    return pa.array(column, mask=is_missing)


def _mapped(function: Callable[[Any], str], column: pa.Array) -> pa.Array:
    """Apply a function to a column, calling it once for each distinct value."""
    coded = column.dictionary_encode()
    return pa.array(map(function, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _times(seconds: NDArray[np.float64], is_missing: NDArray[np.bool_]) -> pa.Array:
    ticks = np.rint(np.where(is_missing, 0, seconds) * 1e6).astype(np.int64)
    return pa.array(ticks, TIME, mask=is_missing)
