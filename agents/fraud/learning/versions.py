"""Saved versions of the live model, and the file that carries one to another deployment."""

import zlib
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import msgpack

from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.learning.stored_model import (
    LEARNER_SHARD,
    LIVE,
    LoadedModel,
    Pages,
    inflate,
    tables_of,
)
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.records import TRAINED
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal
from trueward.streams.runtime.state import State, Store, Table

SAVE_SECONDS = 3600
LATEST_KEPT = 12
DAYS_KEPT = 30

_SAVED = Table("versions", LEARNER_SHARD)
_NOTES = Table("version-notes", LEARNER_SHARD)


class Note(msgspec.Struct):
    version: int
    saved_at: float
    reason: str
    honest: int
    fraud: int
    members: dict[str, float]


class ModelFile(msgspec.Struct):
    """It holds weights and trees, and no transaction."""

    format: Literal["trueward-fraud-model/1"]
    version: int
    settings: dict[str, list[str] | str]
    fields: list[str]
    model: bytes

    @classmethod
    def of(cls, pages: Pages, version: int, settings: FraudSettings, fields: list[str]) -> Any:
        return cls("trueward-fraud-model/1", version, _binding(settings), fields, _pack(pages))

    def pages_for(self, settings: FraudSettings) -> Pages:
        """Refuses a model that is damaged, or that was learned from other features."""
        for setting, live in (dict.fromkeys(self.settings) | _binding(settings)).items():
            if (theirs := self.settings.get(setting, [])) != live:
                raise Refusal(setting, f"the model had {theirs}, but the service has {live}")
        try:
            pages = _unpack(self.model)
            model = LoadedModel(settings, pages).model
            model.linear.check()
            if not all(np.isfinite(array).all() for array in model.arrays.values()):
                raise ValueError("it holds a number that is not finite")
        except (ValueError, KeyError, zlib.error, msgspec.DecodeError) as error:
            raise Refusal("model", f"is damaged ({error}); export it again") from None
        return pages


class Versions:
    """Keeps the latest few, the last of each recent day, and the one that is pinned."""

    def __init__(self, store: Store) -> None:
        self.notes = {note.version: note for note in read_notes(store)}

    def save_if_due(self, live: LoadedModel, pinned: int | None, state: State) -> None:
        """Each hour, and each time that the labels have doubled."""
        if live.status == TRAINED and live.version not in self.notes:
            last = self.notes[max(self.notes)] if self.notes else None
            if (
                last is None
                or state.now >= last.saved_at + SAVE_SECONDS
                or sum(live.model.linear.labels_learned) >= 2 * (last.honest + last.fraud)
            ):
                self.save(live, "routine", pinned, state)

    def save(self, live: LoadedModel, reason: str, pinned: int | None, state: State) -> None:
        if live.version in self.notes:
            return
        labels, key = live.model.linear.labels_learned, b"%d" % live.version
        note = Note(live.version, state.now, reason, *labels, live.model.weights)
        self.notes[live.version] = note
        state.put(_SAVED, [(key, _pack(live.pages()))])
        state.put(_NOTES, [(key, msgpack.encode(note))])
        rising = sorted(self.notes)
        last_of_day = {self.notes[version].saved_at // DAY: version for version in rising}
        recent = (v for day, v in last_of_day.items() if day >= state.now // DAY - DAYS_KEPT)
        for version in self.notes.keys() - {pinned, *rising[-LATEST_KEPT:], *recent}:
            del self.notes[version]
            state.delete(_SAVED, [b"%d" % version])
            state.delete(_NOTES, [b"%d" % version])


def read_notes(store: Store) -> list[Note]:
    """The newest first."""
    notes = [msgpack.decode(note, type=Note) for note in store.get_all(_NOTES).values()]
    return sorted(notes, key=lambda note: -note.version)


def read_pages(source: State | Store, version: int) -> Pages:
    [stored] = source.get(_SAVED, [b"%d" % version])
    if stored is None:
        raise Refusal("version", f"{version} is not among the saved versions")
    return _unpack(stored)


def export(settings: FraudSettings, store: Store, shard_count: int, version: int | None) -> Any:
    """A saved version, or the latest."""
    latest = LoadedModel(settings, store.get_all(tables_of(LIVE)[0]))
    version = latest.version if version is None else version
    pages = latest.pages() if version == latest.version else read_pages(store, version)
    fields = sorted(names_by_key(store, range(shard_count)).values())
    return ModelFile.of(pages, version, settings, fields)


def _binding(settings: FraudSettings) -> dict[str, list[str] | str]:
    named = {"coordinates": settings.coordinates, "features": settings.features}
    return settings.field_roles | {"loss": settings.loss} | {k: sorted(v) for k, v in named.items()}


def _pack(pages: Pages) -> bytes:
    return zlib.compress(msgpack.encode(pages), 1)


def _unpack(packed: bytes) -> Pages:
    return msgpack.decode(inflate(packed), type=dict[bytes, bytes])
