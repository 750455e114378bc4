"""Runs a file of history through the fraud processor, revealing each label when it falls due."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.admin.changes import SetPolicy
from trueward.agents.fraud.admin.rule_results import RuleResults, rule_results
from trueward.agents.fraud.features.transactions import CLOCK_SKEW_SECONDS, Transactions
from trueward.agents.fraud.maturity.window import MaturitySummary, describe
from trueward.agents.fraud.policy.schema import ByCapacity, Policy
from trueward.agents.fraud.replay_processor import NO_LABEL, Decided, Numbers, ReplayProcessor
from trueward.agents.fraud.scoring import CONFLICT
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.ensemble import Ensemble
from trueward.models.features.rows import Rows
from trueward.replay.fraud.rows import LABEL_SOURCE, LABEL_TIME, BadRow, read_rows, times_in
from trueward.streams.durations import parse_seconds
from trueward.streams.errors import Refusal
from trueward.streams.files import Chunk, FileError
from trueward.streams.personal import redacted
from trueward.streams.runtime.state import MemoryStore, State

if TYPE_CHECKING:
    from trueward.replay.fraud.stress.results import StressResults

REMEMBERED_ROWS = 100_000
"""A repeated id is recognised at least this far back."""

_MAX_STEP_ROWS = 2048
_STEP_SHARE_OF_HISTORY = 1 / 100
_STEP_SHARE_OF_MATURITY = 1 / 50
_TICK_SECONDS = 1e-3


class LabelDelay(NamedTuple):
    rows: int = 0
    seconds: float | None = None
    dated: bool = False
    """Whether rows say when their labels came. `seconds` is then for those that do not."""

    @property
    def is_in_time(self) -> bool:
        return self.dated or self.seconds is not None

    @classmethod
    def parse(cls, text: str) -> "LabelDelay":
        return cls(rows=int(text)) if text.isdecimal() else cls(seconds=parse_seconds(text))


class Scored(NamedTuple):
    ids: list[bytes]
    scores: NDArray[np.float64]
    decisions: NDArray[np.uint8]
    labels: NDArray[np.int8]
    rows: Rows
    positions: Sequence[int]  # in the file


@dataclass
class _Pending:
    """Labels not yet revealed. `due` rises, in rows or seconds as the delay is."""

    numbers: Numbers
    labels: NDArray[np.int8]
    due: NDArray[np.float64]
    scored_at: float

    def pop(self, position: float) -> tuple[Numbers, NDArray[np.int8]]:
        n = np.searchsorted(self.due, position, side="right")
        popped = self.numbers[:n], self.labels[:n]
        self.numbers, self.labels, self.due = self.numbers[n:], self.labels[n:], self.due[n:]
        return popped


class Replay:
    """Like a live worker, it learns between batches, here called steps.

    Steps start at one row and grow with the history, so a label may be a little late but is never
    early. They do not depend on how the file is cut into chunks. Rows must come in order of time.
    """

    stress: "StressResults | None" = None

    def __init__(self, settings: FraudSettings, entity_key: bytes, delay: LabelDelay) -> None:
        self.store = MemoryStore()
        ignored = settings.ignore | {LABEL_TIME, LABEL_SOURCE}
        settings = settings.model_copy(update={"ignore": ignored})
        self._processor = ReplayProcessor(settings, entity_key, self.store)
        # Until a row is silent there is no maturity to estimate, nor any record to keep for it.
        self._window = self._processor.labelling.maturity
        self._may_mature, self._window.is_on = self._window.is_on, bool(settings.maturity)
        self._delay = delay
        self._maturity = settings.maturity
        self._last_believable = time.time() + CLOCK_SKEW_SECONDS if settings.entities else math.inf
        self._pending: list[_Pending] = []
        self._steps: deque[tuple[int, float]] = deque()  # The first row and time of recent steps.
        self._rows = 0
        self._step_end = 0
        self._latest = 0.0
        self._now = -math.inf

    @property
    def model(self) -> Ensemble:
        return self._processor.learner.live.model

    @property
    def policy(self) -> Policy:
        return self._processor.scoring.policy_store.policy

    @property
    def maturity(self) -> MaturitySummary:
        return describe(self._processor.settings, self.store)

    def rule_results(self) -> RuleResults:
        """After `finish`, they count every label."""
        return rule_results(self._processor.settings, self.store, 1, 0)

    def set_policy(self, policy: object) -> None:
        """Decide by a policy's rules and thresholds, and leave the rest. Raises a refusal."""
        if isinstance(policy, dict):
            policy = policy | dict.fromkeys(("let_through", "pinned", "shadow"))
        request = SetPolicy.read({"parts": policy})
        state = State(self.store, self.store.shards, 0.0)
        [answer] = self._processor.process([request.event(0.0)], state)
        if isinstance(answer, Refusal):
            raise answer
        self.store.commit(state.writes)

    def run(self, chunks: Iterable[Chunk], source: object = "the input") -> Iterator[Scored]:
        try:
            yield from self._run(chunks)
        except BadRow as error:
            raise FileError(f"{source}: {redacted(str(error))}") from None

    def _run(self, chunks: Iterable[Chunk]) -> Iterator[Scored]:
        for chunk in chunks:
            batch, labels = read_rows(self._processor.scoring.reader, chunk)
            clock = self._clock(chunk, batch.times)
            told, due = self._schedule(chunk, labels, clock)
            start, first_silent = 0, int(np.argmax(np.r_[told == NO_LABEL, True]))
            while start < chunk.size:
                end = self._extent(clock, start)
                if end == start:
                    self._begin_step(float(clock[start]))
                    continue
                if start < first_silent:
                    end = min(end, first_silent)
                else:
                    self._window.is_on = self._may_mature
                piece = batch.take(range(start, end))
                scores, decisions, numbers, _ = self._decide(chunk, start, piece, labels[start:end])
                self._hold_back(numbers, told[start:end], due[start:end])
                places = chunk.positions[start:end]
                yield Scored(piece.ids, scores, decisions, labels[start:end], piece.rows, places)
                start = end

    def _decide(
        self, chunk: Chunk, start: int, piece: Transactions, labels: NDArray[np.int8]
    ) -> Decided:
        """`piece` is the chunk's rows from `start`. Only a stress test looks at their labels."""
        decided, conflicts = self._processor.decide(piece, state := self._state())
        for row in conflicts:
            raise BadRow(f"{chunk.where(start + row)}: {CONFLICT}")
        self.store.commit(state.writes)
        return decided

    def finish(self) -> None:
        """Reveal the labels that were still to come, and store the model."""
        self._now = max(self._now, self._latest) + _TICK_SECONDS
        self._catch_up(math.inf)
        self._processor.learner.store_models(state := self._state())
        self._processor.entities.write_back(state)
        self.store.commit(state.writes)

    def _extent(self, clock: NDArray[np.float64], start: int) -> int:
        """Where in this chunk the current step ends."""
        end = min(len(clock), start + self._step_end - self._rows)
        if self._maturity:
            horizon = self._now + self._maturity * _STEP_SHARE_OF_MATURITY
            end = start + int(np.searchsorted(clock[start:end], horizon, side="right"))
        return end

    def _begin_step(self, at: float) -> None:
        # Where there are no times, each row takes a second.
        self._now = max(at or self._rows, self._now + _TICK_SECONDS)
        self._catch_up(at if self._delay.is_in_time else self._rows)
        self._forget()
        size = min(int(self._rows * _STEP_SHARE_OF_HISTORY), _MAX_STEP_ROWS)
        self._step_end = self._rows + max(size, 1)
        self._steps.append((self._rows, self._now))

    def _schedule(
        self, chunk: Chunk, labels: NDArray[np.int8], clock: NDArray[np.float64]
    ) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
        """The labels that will be revealed, and when."""
        delay = self._delay
        if not delay.is_in_time:
            return labels, np.arange(1.0, chunk.size + 1) + self._rows + delay.rows
        due = clock + (delay.seconds or 0)
        if not delay.dated:
            return labels, due
        undated = np.isnan(came := times_in(chunk, LABEL_TIME))
        if delay.seconds is None and self._may_mature:  # Nobody reported that these were honest.
            labels = np.where(undated & (labels == 0), NO_LABEL, labels).astype(np.int8)
        return labels, np.where(undated, due, np.maximum(came, clock))

    def _hold_back(
        self, numbers: Numbers, labels: NDArray[np.int8], due: NDArray[np.float64]
    ) -> None:
        if len(order := np.flatnonzero(labels != NO_LABEL)):
            order = order[due[order].argsort(kind="stable")]
            self._pending.append(_Pending(numbers[order], labels[order], due[order], self._now))
        self._rows += len(numbers)

    def _catch_up(self, position: float) -> None:
        state, labelling = self._state(), self._processor.labelling
        if parts := [each.pop(position) for each in self._pending if each.due[0] <= position]:
            self._pending = [each for each in self._pending if len(each.due)]
            numbers, labels = map(np.concatenate, zip(*parts, strict=True))
            self._processor.label(numbers, labels, state)
        while self._window.is_on and labelling.mature(state):
            pass
        self.store.commit(state.writes)

    def _forget(self) -> None:
        """Drop the records that nothing needs any more, which is what bounds memory."""
        needed_from = min(
            self._pending[0].scored_at if self._pending else math.inf,
            self._window.queue.first_added,
            self._now,
        )
        while len(self._steps) > 1:
            (_, scored_at), (end, _) = self._steps[0], self._steps[1]
            if scored_at >= needed_from or self._rows - end < REMEMBERED_ROWS:
                break
            self._steps.popleft()
            self._processor.forget(self._state(), scored_at)

    def _state(self) -> State:
        return State(self.store, self.store.shards, self._now)

    def _clock(self, chunk: Chunk, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """The latest time seen at each row. A row with no time is given that one."""
        for row in np.flatnonzero(times > self._last_believable).tolist():
            raise BadRow(
                f"{chunk.where(row)}: time: is in the future, which would spoil its entities' "
                "history. A time with no zone is read as UTC."
            )
        clock = np.fmax(np.fmax.accumulate(times), self._latest)
        by_capacity = isinstance(self._processor.scoring.policy_store.policy.thresholds, ByCapacity)
        if self._delay.is_in_time or self._maturity or by_capacity:
            for row in np.flatnonzero(np.isnan(times)).tolist():
                raise BadRow(
                    f"{chunk.where(row)}: time: is missing. A delay, maturity or capacity that is "
                    "a length of time needs a time in every row; --time names its column."
                )
        np.copyto(times, clock, where=np.isnan(times))
        self._latest = float(clock[-1])
        return clock
