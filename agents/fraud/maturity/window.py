"""Decides which labels are held back, and which transactions have matured.

Fraud is reported early and silence counts late, so learning each as it came would overstate fraud.
Held to the same age, both reach the model in their true proportion.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.agents.fraud.maturity.cohorts import CohortTable, Flags, Floats, Verdict, judge
from trueward.agents.fraud.maturity.queue import EventTimeQueue
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.records import APPROVE, DECISIONS, NO_LABEL, Headers, Records
from trueward.streams.durations import DAY
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table
from trueward.streams.runtime.timers import TimerQueue

NOTES = "maturity-notes"
GRACE_SECONDS = 10
"""Transactions that arrive already old mature once such events have paused for this long, so that
their labels can follow them."""

_HOUR = 3600.0
_UNITS = (DAY, "days"), (_HOUR, "hours"), (60, "minutes"), (1, "seconds")
_FOLLOW_SECONDS = 5
_LOADING_SECONDS = 60
_BUCKETS_PER_WINDOW = 50
_NOTES, _ESTIMATE = Table(NOTES, LEARNER_SHARD), b"estimate"


class MaturitySummary(TypedDict):
    seconds: float | None
    """The maturity. Null while a transaction with no label teaches nothing."""
    estimated: bool
    reports: int
    """The frauds that an estimate rests on."""


def describe(settings: FraudSettings, store: Store) -> MaturitySummary:
    [stored] = store.get(_NOTES, [_ESTIMATE])
    if settings.maturity or not settings.estimate_maturity or not stored:
        return {"seconds": settings.maturity, "estimated": False, "reports": 0}
    return msgspec.json.decode(stored, type=MaturitySummary)


def in_words(summary: MaturitySummary) -> str:
    seconds = summary["seconds"] or 0
    size, unit = next((s, u) for s, u in _UNITS if seconds >= 2 * s or s == 1)
    basis = f", estimated from {summary['reports']:,} reports of fraud" * summary["estimated"]
    return f"Maturity: silence counts as honest after {seconds / size:.3g} {unit}{basis}"


def times_of(headers: Headers) -> Floats:
    """The time that each transaction ages from: its own, or its arrival if that is zero."""
    return np.where(headers["time"] > 0, headers["time"], headers["scored_at"])


class Maturity:
    """The window is the `maturity` setting, or else an estimate, if only fraud is reported.

    Attributes:
        is_on: Whether new transactions may ever mature.
        wait: The window in force, if any.
    """

    def __init__(self, settings: FraudSettings, store: Store, shards: Shards) -> None:
        self.is_on = bool(settings.maturity or settings.estimate_maturity)
        self.wait = settings.maturity
        self._width = math.ceil(min(_HOUR, (settings.maturity or math.inf) / _BUCKETS_PER_WINDOW))
        self.queue = EventTimeQueue(store, shards)
        self._settings = settings
        self._cohorts = CohortTable(store, shards)
        # By arrival: the labels that are held, and in format 1, every transaction.
        self._held = TimerQueue("maturing", store, shards)
        [self._shown] = store.get(_NOTES, [_ESTIMATE])
        self._late_at = self._followed_at = self._labelled_until = -math.inf
        self._loading = -math.inf, 0.0

    def note_loading(self, reached: float | None, state: State) -> None:
        """While history is loaded, the time that it has reached stands for the present."""
        self._loading = state.now + _LOADING_SECONDS, math.inf if reached is None else reached

    def add(self, ids: Sequence[bytes], headers: Headers, state: State) -> None:
        """Count transactions, and queue those that are `maturing`."""
        if not self.is_on:
            return
        times, waiting = times_of(headers), headers["maturing"]
        self._cohorts.note_transactions(times, state)
        if not waiting.all():
            ids, times = list(compress(ids, waiting)), times[waiting]
        # While honest transactions get labels, the queue is discarded a day at a time.
        is_discarded = self.wait is None and self._labelled_until > -math.inf
        self.queue.add(state, ids, times, int(DAY) if is_discarded else self._width)
        if len(times) and times.min() < state.now - _HOUR:
            self._late_at = state.now

    def note_labels(
        self,
        headers: Headers,
        previous: NDArray[np.int8],
        state: State,
        came: Floats | float = math.nan,
        by_analyst: Flags | bool = False,
    ) -> None:
        """Count new labels. `came` has the times that they state, or NaN."""
        if not self.is_on or not len(headers):
            return
        times, labels, arrived = times_of(headers), headers["label"], headers["labelled_at"]
        # Old transactions whose labels follow at once are history, which hides the real delay.
        hidden = (headers["scored_at"] - times > _HOUR) & (arrived - headers["scored_at"] < DAY)
        unstated = np.where(hidden, np.nan, arrived)
        waited = (np.where(came <= state.now + _HOUR, came, unstated) - times).clip(0)
        news = (labels != previous) & np.logical_not(by_analyst)
        honest, approved = news & (labels == 0), headers["decision"] == DECISIONS.index(APPROVE)
        kinds = previous == NO_LABEL, honest, honest & approved, news & (labels == 1)
        self._cohorts.note_labels(times, kinds, waited, state)
        if (hidden & headers["maturing"]).any():
            self._late_at = state.now

    def take_back_verdicts(self, headers: Headers, state: State) -> None:
        """Count these transactions as unlabelled again. A verdict counts for nothing else."""
        if self.is_on:
            self._cohorts.take_back_labelled(times_of(headers), state)

    def hold(self, found: Records, state: State) -> Flags:
        """Which of these labels must wait until their transactions mature."""
        held: Flags = found.headers["maturing"].copy()
        # Only a report of fraud can begin a wait, so most batches need no new judgement.
        if not held.any() or (self.wait is None and not found.headers["label"].any()):
            return np.zeros_like(held)
        now = self._now(state)
        only_fraud = self._judge(now, state).wait is not None
        if self.wait is None:
            return np.zeros_like(held)
        if not only_fraud:
            held &= times_of(found.headers) > now - self.wait
        self._held.add(state, list(compress(found.ids, held)))
        return held

    def take(self, state: State) -> tuple[list[bytes], float]:
        """Some of the ids that may be due, and the latest time that a mature one has."""
        if not self._followed_at <= state.now < self._followed_at + _FOLLOW_SECONDS:
            self._cohorts.follow(state.store, state.shards.count)
            self._followed_at = state.now
        self._judge(now := self._now(state), state)
        if self.wait is None:
            return self._held.take(state, math.inf), math.inf
        until = now - self.wait
        if state.now < self._loading[0]:
            return self.queue.take(state, until, math.inf), until
        is_quiet = state.now >= self._late_at + GRACE_SECONDS
        added_by = max(until, state.now - (GRACE_SECONDS if is_quiet else _HOUR))
        return self.queue.take(state, until, added_by) or self._held.take(state, until), until

    def discard(self, state: State) -> bool:
        """Forget some of the transactions whose silence can never count. True if there were any."""
        if self.wait is not None:
            return False
        expired = state.now - self._settings.retention
        return bool(
            self.queue.drop(state, self._labelled_until)
            or self.queue.take(state, expired + _HOUR, expired)
        )

    def _now(self, state: State) -> float:
        until, reached = self._loading
        return min(reached, state.now) if state.now < until else state.now

    def _judge(self, now: float, state: State) -> Verdict:
        settings = self._settings
        verdict = judge(self._cohorts.total(), now, settings.retention / 2)
        if settings.maturity or not settings.estimate_maturity:
            return verdict
        self.wait = wait = verdict.wait
        self._labelled_until = verdict.labelled_until
        summary = MaturitySummary(
            seconds=wait and round(wait), estimated=True, reports=verdict.reports
        )
        shown = msgspec.json.encode(summary) if wait else None
        if shown != self._shown and LEARNER_SHARD in state.shards.owned:
            state.put(_NOTES, [(_ESTIMATE, shown)])
            self._shown = shown
        return verdict
