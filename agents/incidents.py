"""What has gone wrong in the last day: events that were refused over HTTP, and outages.

Each process keeps its own in memory, since Redis may be what is wrong, and stores them when it can.
"""

import os
import re
import socket
import time
import uuid
from copy import deepcopy
from typing import TypedDict

import msgspec

from trueward.agents.admin import Admin, Request
from trueward.streams.durations import DAY
from trueward.streams.redis.notes import Notes
from trueward.streams.redis.store import RedisStore
from trueward.streams.redis.tables import RedisTables

_MOST_KEPT = 100
_MOST_CHARACTERS = 300
_NEARLY_FULL = 0.9
_PLACE_IN_BODY = re.compile(r" \(byte \d+\)")

Cause = tuple[str, int, str | None, str]
"""Why events were refused: their kind, the HTTP status, the field, and what was wrong."""


class Refusals(msgspec.Struct):
    kind: str
    status: int
    field: str | None
    cause: str
    count: int
    first: float
    last: float

    @property
    def key(self) -> Cause:
        return self.kind, self.status, self.field, self.cause


class Outage(msgspec.Struct):
    """A time in which a process could not work as usual, with its latest cause."""

    process: str
    cause: str
    start: float
    end: float


class Incidents(msgspec.Struct):
    refusals: list[Refusals]
    outages: list[Outage]


def notes(store: RedisStore) -> Notes[Incidents]:
    return Notes(store, "incidents", Incidents, DAY)


class IncidentLog:
    """One process's refusals and outages. `has_news` is true until a `snapshot` is stored."""

    def __init__(self) -> None:
        self.name, self.has_news = uuid.uuid4().hex, False
        self._refusals: dict[Cause, Refusals] = {}
        self._outages: list[Outage] = []
        self._is_out = False

    def note_refusals(self, what: Cause, count: int, now: float) -> None:
        kind, status, field, cause = what
        cause = _PLACE_IN_BODY.sub("", cause)[:_MOST_CHARACTERS]
        new = Refusals(kind, status, field and field[:_MOST_CHARACTERS], cause, 0, now, now)
        known = self._refusals.pop(new.key, new)
        self._refusals[new.key] = tally = known if known.last > now - DAY else new
        tally.count, tally.last, self.has_news = tally.count + count, now, True
        if len(self._refusals) > _MOST_KEPT:
            del self._refusals[next(iter(self._refusals))]

    def note_trouble(self, trouble: str | None, now: float) -> None:
        """Start, extend or end an outage. Call it often, with the trouble or with None."""
        if trouble and not self._is_out:
            process = f"{socket.gethostname()}:{os.getpid()}"
            self._outages = [*self._outages[1 - _MOST_KEPT :], Outage(process, trouble, now, now)]
        if trouble or self._is_out:
            outage, self.has_news = self._outages[-1], True
            outage.cause, outage.end = trouble or outage.cause, now
        self._is_out = bool(trouble)

    def snapshot(self) -> Incidents:
        return deepcopy(Incidents(list(self._refusals.values()), self._outages))


class GetIncidents(Request[Incidents], kw_only=True):
    """All workers' refusals over HTTP, by cause, and their outages, in the last day."""

    def run(self, admin: Admin) -> Incidents:
        now, totals = time.time(), dict[Cause, Refusals]()
        stored = notes(admin.store).read(now).values()
        for each in (r for log in stored for r in log.refusals if r.last > now - DAY):
            if (total := totals.setdefault(each.key, each)) is not each:
                total.count += each.count
                total.first, total.last = min(total.first, each.first), max(total.last, each.last)
        outages = [outage for log in stored for outage in log.outages if outage.end > now - DAY]
        return Incidents(
            sorted(totals.values(), key=lambda refusals: -refusals.last),
            sorted(outages, key=lambda outage: -outage.end),
        )


class Room(TypedDict):
    is_full: bool
    is_nearly_full: bool


class GetRoom(Request[Room], kw_only=True):
    """Whether Redis has room for more."""

    def run(self, admin: Admin) -> Room:
        room = admin.store.memory()
        sizes = (
            (room.get(f"{of}used_bytes", 0), room.get(f"{of}limit_bytes", 0))
            for of in ("", "disk_")
        )
        return {
            # Not the store's own method, which would also change how its writer commits.
            "is_full": RedisTables.is_full(admin.store),
            "is_nearly_full": any(0 < _NEARLY_FULL * limit < used for used, limit in sizes),
        }
