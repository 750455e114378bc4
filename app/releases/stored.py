"""The service's own data as sources. Whether a field or a project exists is never let on."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trueward.agents.crowd.admin import REQUEST, ExportCredits
from trueward.agents.crowd.credits import Reports
from trueward.agents.crowd.snapshots import decompressed
from trueward.agents.fraud.features.transactions import MASK_PREFIX
from trueward.agents.fraud.policy import policy_store
from trueward.agents.fraud.store import packing, records, transaction_store
from trueward.agents.fraud.store.entity_order import hash_in, places_of
from trueward.agents.fraud.store.member_log_odds import cell_names
from trueward.models.features import cells, registry
from trueward.models.features.rows import category_key, number_key
from trueward.releases.columns import Columns, Texts, as_cells, require
from trueward.releases.site import Site
from trueward.releases.sources import LIVE, SCORE, SHADOW
from trueward.service import deployment
from trueward.streams.errors import Refusal
from trueward.streams.runtime.state import Table

_SCANNED_PER_STEP = 5000
_DECLINE = records.DECISIONS.index(records.DECLINE)


@dataclass(frozen=True)
class StoredTransactions:
    site: Site
    name: str = "stored transactions"

    def check(self, person: str | None, columns: Sequence[str]) -> None:
        """That a release may use these. The answer follows from the settings alone."""
        known = deployment.known_entities(self.site.store)
        if person not in known:
            listed = ", ".join(sorted(known)) or "it has none"
            raise Refusal("person", f"must be one of the service's entities: {listed}")
        mixed = set(map(number_key, [*registry.history_fields(known), *cell_names()]))
        for column in columns:
            if number_key(column) in mixed or column in (SCORE, LIVE, SHADOW, *known):
                raise Refusal(column, "draws on other people's data, or names a person")

    def read(self, numbers: Sequence[str], texts: Sequence[str]) -> Columns:
        store = self.site.store
        places = {name: places_of(name, store, range(store.shard_count)) for name in texts}
        shadow = records.shadow_mark(policy_store.read_in_force(store).shadow_number)
        as_numbers: dict[str, list[Any]] = {name: [np.zeros(0)] for name in numbers}
        as_texts: dict[str, list[Any]] = {name: [] for name in texts}
        size = 0
        for batch in self._batches():
            size += len(batch.packed)
            for name in numbers:
                as_numbers[name].append(_numbers(name, batch, shadow))
            for name in texts:
                known = places[name]
                as_texts[name] += _hashes(batch, known) if known else _texts(name, batch, shadow)
        return Columns(
            size,
            {name: np.concatenate(parts) for name, parts in as_numbers.items()},
            {name: Texts.of(as_cells(values)) for name, values in as_texts.items()},
        )

    def _batches(self) -> Iterator[records.Records]:
        store = self.site.store
        for shard in range(store.shard_count):
            table, cursor, more = Table(transaction_store.RECORDS.name, shard), 0, True
            seen: set[bytes] = set()  # A scan may give a key twice.
            while more:
                cursor, found = store.scan(table, cursor, _SCANNED_PER_STEP)
                new = {i: r for i, r in found.items() if r[0] == records.SCORED and i not in seen}
                seen.update(found)
                more = cursor != 0
                if new:
                    yield packing.unpack(list(new), list(new.values()), store)


def _numbers(name: str, batch: records.Records, shadow: int) -> Any:
    headers = batch.headers
    if name == "label":
        return np.where(headers["label"] == records.NO_LABEL, np.nan, headers["label"])
    if name == SHADOW:
        return np.where(headers["shadow"] == shadow, headers["shadow_decision"] == _DECLINE, np.nan)
    if name == LIVE:
        return 1.0 * (headers["decision"] == _DECLINE)
    return headers["score"] if name == SCORE else cells.column(batch.rows, number_key(name))


def _hashes(batch: records.Records, places: dict[int, int | None]) -> list[str | None]:
    hashes = (hash_in(record, places) for record in batch.packed)
    return [MASK_PREFIX + found.hex() if found else None for found in hashes]


def _texts(name: str, batch: records.Records, shadow: int) -> list[str]:
    starts, keys, _ = batch.rows
    found = [f"{number:.9g}" for number in _numbers(name, batch, shadow).tolist()]
    categories_before = np.append(0, np.cumsum(keys & 1, dtype=np.intp))
    positions = np.flatnonzero(keys == category_key(name))
    for position, row in zip(
        positions, np.searchsorted(starts, positions, "right") - 1, strict=True
    ):
        own = packing.texts_of(batch.packed[row], starts[row + 1] - starts[row])
        found[row] = own[categories_before[position] - categories_before[starts[row]]]
    return found


@dataclass(frozen=True)
class StoredReports:
    site: Site
    project: str

    @property
    def name(self) -> str:
        return f"the reports of project {self.project}"

    def check(self, person: str | None, columns: Sequence[str]) -> None:
        if person not in ("worker", "task"):
            raise Refusal("person", "must be worker or task")

    def read(self, numbers: Sequence[str], texts: Sequence[str]) -> Columns:
        require(numbers, ("label", "probability", "credit"))
        require(texts, ("task", "worker", "label"))
        answer = self.site.ask(REQUEST, ExportCredits(project=self.project))
        stored: Reports = decompressed(base64.b64decode(answer), Reports) if answer else Reports()
        size = len(stored.codes.get("task", b"")) // 4
        named = {"task": Texts(np.full(size, -1), [])}
        named["worker"] = named["label"] = named["task"]
        for name, codes in stored.codes.items():
            named[name] = Texts(np.frombuffer(codes, "i4").astype(np.intp), stored.names[name])
        found = {"label": named["label"].as_numbers(), "probability": np.full(size, np.nan)}
        found |= {"credit": found["probability"]}
        found |= {name: np.frombuffer(values) for name, values in stored.numbers.items()}
        return Columns(size, {n: found[n] for n in numbers}, {n: named[n] for n in texts})
