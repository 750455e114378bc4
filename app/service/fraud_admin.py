"""What a fraud operator can do, for the HTTP API and the command line alike."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from trueward.agents.fraud.admin import inspection
from trueward.agents.fraud.admin.operations import operation
from trueward.agents.fraud.admin.overview import overview
from trueward.agents.fraud.labels import read_label
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.policy import policy_store
from trueward.agents.fraud.processor import LABELS
from trueward.agents.fraud.store import packing, records, transaction_store
from trueward.api.routes import Backend
from trueward.streams.errors import Refusal
from trueward.streams.runtime.shards import shard_of
from trueward.streams.runtime.state import Store, Table

_SCANNED_PER_STEP = 2000


@dataclass(frozen=True)
class FraudAdmin:
    backend: Backend

    async def change(self, name: str, argument: object, *shard: int) -> Any:
        try:  # An event would carry NaN as null, which resets a part of the policy.
            json.dumps(argument, allow_nan=False, default=str)
        except (ValueError, RecursionError):
            raise Refusal(
                None, "it holds a number that is not finite, or is nested too deeply"
            ) from None
        return await self.backend.answer(*operation(name, argument, *shard))

    async def model(self) -> Any:
        return await self._read(inspection.describe_model)

    async def activity(self, span: str) -> Any:
        return await self._read(overview, span, time.time())

    async def decision(self, id_: str) -> Any:
        return await self._read(inspection.explain, id_)

    async def policy(self) -> Any:
        return await self.backend.read(inspection.describe_policy)

    async def thresholds(self) -> Any:
        return await self._read(inspection.describe_thresholds, time.time())

    async def lists(self) -> Any:
        return await self.backend.read(policy_store.read_lists)

    async def review_queue(self, name: str, after: str, limit: int) -> Any:
        return await self._read(inspection.queue_page, name, after, limit)

    async def versions(self) -> Any:
        return await self.backend.read(inspection.describe_versions)

    async def export(self, version: int | None) -> Any:
        return await self._read(versions.export, version)

    async def verdict(self, id_: str, verdict: object) -> Any:
        """Label a stored decision. None if there is none."""
        try:
            label = read_label(verdict)
        except Refusal:
            raise Refusal("verdict", 'must be "fraud" or "honest"') from None
        if await self.decision(id_) is None:
            return None
        await self.backend.ask(LABELS, {"id": id_, "label": label})
        return {"id": id_, "label": label}

    async def erase_entity(self, entity: object) -> dict[str, int]:
        """Nothing indexes records by entity, so this reads them all. It is safe to repeat."""
        found = await self.change("erase-entity", entity)
        hashed, count = bytes.fromhex(found.pop("hash")), self.backend.store.shard_count
        erased = Counter[str](found, transactions=0)
        for shard in range(count):
            cursor, more = 0, True
            while more:
                cursor, ids = await self.backend.read(_scan, shard, cursor, hashed)
                more = cursor != 0
                if ids:
                    erased.update(await self.change("erase-records", ids, shard))
        # Until its records had gone, a label could put it back in the sample and the history.
        found = await self.change("erase-entity", entity)
        home = shard_of(hashed, count)
        erased.update(await self.change("erase-history", found.pop("hash"), home))
        erased.update(found)
        return dict(erased)

    async def _read(self, reader: Callable[..., Any], *arguments: object) -> Any:
        settings, store = self.backend.settings.fraud, self.backend.store
        return await asyncio.to_thread(reader, settings, store, store.shard_count, *arguments)


def _scan(store: Store, shard: int, cursor: int, entity: bytes) -> tuple[int, list[str]]:
    cursor, found = store.scan(
        Table(transaction_store.RECORDS.name, shard), cursor, _SCANNED_PER_STEP
    )
    return cursor, [
        id_.decode()
        for id_, record in found.items()
        if entity in record
        and record[0] == records.SCORED
        and entity in packing.entity_bytes(record)
    ]
