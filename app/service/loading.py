"""Loads a file of history into a deployment, in order of time and with each label in its turn."""

import heapq
import math
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from pydantic_core import to_json

from trueward.agents.admin import Admin
from trueward.agents.fraud.loading import CatchUp
from trueward.agents.fraud.processor import LABELS
from trueward.agents.fraud.replay_processor import NO_LABEL
from trueward.agents.fraud.scoring import PAST_TRANSACTIONS
from trueward.replay.fraud.rows import (
    LABEL_SOURCE,
    LABEL_TIME,
    BadRow,
    read_optional_label,
    times_in,
)
from trueward.streams.durations import DAY
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_object, read_time
from trueward.streams.files import Chunk

_USUAL_DELAY = 7 * DAY
_DELAY_SHARE_OF_SPAN = 1 / 10
_STEP_SHARE_OF_HISTORY = 1 / 50
_FEWEST_ROWS, _MOST_ROWS = 50, 2000
_CLOCK_SKEW_SECONDS = 120
_POLL_SECONDS = 0.01


class _Row(NamedTuple):
    place: str
    transaction: Event
    label: Event | None
    due: float


class Loader:
    """Sends history in order, so that each row is scored by what was known at its time.

    It keeps no state of its own. A second run sends all again, and the service knows the repeats.
    """

    def __init__(self, admin: Admin, delay: float | None) -> None:
        self.rows = self.labels = 0
        self.refusals: list[str] = []
        self._admin, self._delay = admin, delay
        self._pending: list[tuple[float, int, Event]] = []
        self._order = count()
        self._last_time = -math.inf
        self._sampled_times: list[float] = []

    def survey(self, chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
        """Pass the chunks on, and note the times that they span."""
        for chunk in chunks:
            with suppress(BadRow):
                times = times_in(chunk, "time")[:: chunk.size // 100 + 1]
                self._sampled_times += times[~np.isnan(times)].tolist()
            yield chunk

    def load(self, chunks: Iterable[Chunk]) -> None:
        """Send chunks to the service. They must be in order of time, and have passed `survey`."""
        step: list[_Row] = []
        for chunk in chunks:
            guess = self._guess_delay()
            for row, body in enumerate(chunk.events()):
                try:
                    step.append(self._read(chunk.where(row), body, guess))
                except Refusal as refusal:
                    self.refusals.append(f"{chunk.where(row)}: {refusal}")
                size = min(max(self.rows * _STEP_SHARE_OF_HISTORY, _FEWEST_ROWS), _MOST_ROWS)
                if len(step) >= size:
                    self._send(step)
                    step = []
        if step:
            self._send(step)
        self._catch_up(None)

    def _guess_delay(self) -> float:
        first, last = np.quantile(self._sampled_times or [0, 1e9], [0.02, 0.98]).tolist()
        return min(_USUAL_DELAY, float(last - first) * _DELAY_SHARE_OF_SPAN)

    def _read(self, place: str, body: bytes, guess: float) -> _Row:
        fields, names = read_object(body), self._admin.settings.fraud
        label, source = (
            read_optional_label(fields.pop("label", None)),
            fields.pop(LABEL_SOURCE, None),
        )
        try:
            came = read_time(fields.pop(LABEL_TIME, None))
        except Refusal as refusal:
            raise Refusal(LABEL_TIME, refusal.cause) from None
        at = read_time(fields.get("time"))
        if not at <= time.time() + _CLOCK_SKEW_SECONDS:
            raise Refusal("time", "is missing" if math.isnan(at) else "is in the future")
        if math.isnan(came) and self._delay:
            came = at + self._delay
        renames = {"id": names.id, "time": names.time}
        sent = to_json({renames.get(name, name): value for name, value in fields.items()})
        said = {"id": fields.get("id"), "label": label, "source": source or "history", "time": came}
        labelled = None if label == NO_LABEL else Event(LABELS, to_json(said), at)
        due = at + guess if math.isnan(came) else came
        return _Row(place, Event(PAST_TRANSACTIONS, sent, at), labelled, due)

    def _send(self, step: list[_Row]) -> None:
        self._catch_up(step[0].transaction.received)
        answers = self._admin.submit([row.transaction for row in step])
        for row, answer in zip(step, answers, strict=True):
            if isinstance(answer, Refusal):
                self.refusals.append(f"{row.place}: {answer}")
                continue
            self.rows += 1
            self._last_time = max(self._last_time, row.transaction.received)
            if row.label:
                heapq.heappush(self._pending, (row.due, next(self._order), row.label))

    def _catch_up(self, reached: float | None) -> None:
        admin, labels = self._admin, []
        until = self._last_time if reached is None else reached
        while self._pending and (reached is None or self._pending[0][0] <= reached):
            due, _, label = heapq.heappop(self._pending)
            # Sent no later than the history ends, it yields to any label that is given afterwards.
            labels.append(replace(label, received=max(label.received, min(due, until))))
        for start in range(0, len(labels), _MOST_ROWS):
            for answer in admin.submit(labels[start : start + _MOST_ROWS]):
                if isinstance(answer, Refusal):
                    self.refusals.append(f"a label: {answer}")
                else:
                    self.labels += 1
        requests = [CatchUp(of_shard=s, reached=reached) for s in range(admin.store.shard_count)]
        while b"true" in admin.submit([request.event(time.time()) for request in requests]):
            time.sleep(_POLL_SECONDS)
