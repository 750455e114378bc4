"""Keeps answering payments while other code is compiled, and while Redis is down.

In an outage a payment gets a quick refusal, and a provisional decision from memory.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from msgspec.structs import replace

from trueward.agents.fraud.processor import LABELS, TRANSACTIONS
from trueward.agents.fraud.provisional import PROVISIONAL
from trueward.api.routes import SKIPPED
from trueward.streams.errors import Refusal, Unavailable
from trueward.streams.events import Event
from trueward.streams.redis.relay import Relay
from trueward.streams.runtime import metrics
from trueward.streams.runtime.engine import Engine

_PROVISIONAL = metrics.counter("provisional_decisions_total", "Decisions from memory, sent in 503s")


class Payments:
    """Submits events from HTTP, holding back all but single payments until compiling is done."""

    def __init__(self, engine: Engine | None, relay: Relay) -> None:
        """`engine` is the fraud pipeline's, if this process runs that."""
        self._engine, self._relay = engine, relay
        self._thread = ThreadPoolExecutor(1, "provisional")
        self._warm = asyncio.Event()

    def submit(self, events: Sequence[Event]) -> Coroutine[Any, Any, list[bytes | Refusal]]:
        """Have events processed. Transactions and labels fail as soon as an outage is known."""
        if (engine := self._engine) and engine.is_cold:
            return self._submit_while_cold(engine, events)
        if engine and events and events[0].kind in (TRANSACTIONS, LABELS):
            return self._relay.submit(events, lambda: engine.outage)
        return self._relay.submit(events)

    async def _submit_while_cold(
        self, engine: Engine, events: Sequence[Event]
    ) -> list[bytes | Refusal]:
        """An unusual payment may time out while more code is compiled, so it asks again."""
        while engine.is_cold and len(events) == 1 and events[0].kind == TRANSACTIONS:
            try:
                return await self._relay.submit(events, lambda: engine.outage)
            except Unavailable:
                if engine.outage or engine.overloaded:
                    raise
        await self._warm.wait()
        return await self.submit(events)

    def note_warm(self) -> None:
        if self._engine:
            self._engine.is_cold = False
        self._warm.set()

    async def provisional(self, events: Sequence[Event]) -> list[bytes | Refusal]:
        """Decide from memory. Raises `Unavailable` if no model is loaded, or under overload."""
        if not (engine := self._engine) or not engine.has_loaded or engine.overloaded:
            raise Unavailable
        asked = [replace(event, kind=PROVISIONAL) for event in events if event.kind == TRANSACTIONS]
        loop = asyncio.get_running_loop()
        found = await loop.run_in_executor(self._thread, engine.from_memory, asked)
        _PROVISIONAL.inc(sum(isinstance(answer, bytes) for answer in found))
        answers = iter(cast(list[bytes | Refusal], found))
        return [next(answers) if event.kind == TRANSACTIONS else SKIPPED for event in events]
