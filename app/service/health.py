"""What is wrong with a running service, if anything is."""

import time
from typing import Protocol

from trueward.api.routes import Status
from trueward.service.parts import Parts
from trueward.streams.redis.relay import Relay
from trueward.streams.runtime import metrics

_HEALTHY = metrics.gauge("healthy", "0 once this process has made no progress for stall_timeout")
_OUTAGE = metrics.gauge("redis_outage", "1 while Redis is known to be down or full")


WELL = Status(None, has_started=True, is_redis_down=False)


class Child(Protocol):
    status: Status
    is_answering: bool


class Health:
    """Combines the troubles of the engines, the relay and the child into one status."""

    def __init__(self, parts: Parts, relay: Relay, child: Child | None = None) -> None:
        self._parts, self._engines, self._relay, self._child = parts, parts.engines, relay, child
        _HEALTHY.set_function(lambda: not self._stall() and (not child or child.is_answering))
        _OUTAGE.set_function(lambda: bool(self._outage()))

    def status(self) -> Status:
        engines, child = self._engines, self._child.status if self._child else WELL
        paused = next((engine.trouble for engine in engines if not engine.owner), None)
        return Status(
            self._outage() or paused or self._relay.trouble or self._stall() or child.trouble,
            has_started=child.has_started and all(engine.has_loaded for engine in engines),
            is_redis_down=(engines[0] if engines else child).is_redis_down,
        )

    def _outage(self) -> str | None:
        return next(filter(None, (engine.outage for engine in self._engines)), None)

    def _stall(self) -> str | None:
        parts, engines = self._parts, self._engines
        progress = min([parts.last_read(), *(engine.last_progress for engine in engines)])
        if time.monotonic() - progress <= parts.settings.stall_timeout:
            return None
        return f"no progress: {max(engine.trouble for engine in engines) or parts.trouble()}"
