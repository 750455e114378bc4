"""A replay that pauses at frauds, to see whether their retries would pass."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from trueward.agents.fraud.features.transactions import Transactions
from trueward.agents.fraud.processor import TRANSACTIONS
from trueward.agents.fraud.replay_processor import Decided
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.records import APPROVE, DECISIONS, Headers
from trueward.models.features import cells
from trueward.models.features.definitions import Floats
from trueward.models.features.rows import number_key
from trueward.replay.fraud.replay import LabelDelay, Replay
from trueward.replay.fraud.stress.cheap import TIME, CheapFields
from trueward.replay.fraud.stress.results import ALL, MODEL, NOTHING, Outcome, StressResults, Way
from trueward.replay.fraud.stress.retries import HonestRows, Retries
from trueward.streams.amounts import read_amount
from trueward.streams.events import Event, Fields, read_object, read_time
from trueward.streams.files import Chunk

_APPROVED = DECISIONS.index(APPROVE)
_BATCHES_PER_HALVING = 5000
"""After each so many batches of retries, half as many frauds are sampled. That bounds the cost."""


class StressedReplay(Replay):
    """A replay that also retries frauds, against the model and history as each left them.

    Retries are decided on a scratch copy of the history, so the replay itself goes as without them.
    """

    def __init__(
        self,
        settings: FraudSettings,
        entity_key: bytes,
        delay: LabelDelay,
        fields: CheapFields,
        tries: int,
    ) -> None:
        super().__init__(settings, entity_key, delay)
        self.stress: StressResults = StressResults(fields, tries)
        self._fields, self._tries = fields, tries
        self._entities = settings.entities
        self._reader = self._processor.scoring.reader
        self._honest = HonestRows()
        self._sampler, self._identities = np.random.default_rng(0).spawn(2)
        self._batches = 0

    def _decide(
        self, chunk: Chunk, start: int, piece: Transactions, labels: NDArray[np.int8]
    ) -> Decided:
        if not self._rows:
            self._note_fields(chunk)
        read, decide = partial(self._read, chunk, start), super()._decide
        parts: list[Decided] = []
        done = 0

        def decide_until(end: int) -> None:
            nonlocal done
            rows = range(done, end)
            parts.append(decide(chunk, start + done, piece.take(rows), labels[done:end]))
            self._honest.offer(done + np.flatnonzero(labels[done:end] != 1), read)
            done = end

        frauds = np.flatnonzero(labels == 1)
        amounts = self._amounts(piece)
        for row in frauds.tolist():
            weight = 2 ** (self._batches // _BATCHES_PER_HALVING)
            if self._sampler.random() * weight < 1:
                decide_until(row + 1)
                if parts[-1].decisions[-1] != _APPROVED and self._honest.seen:
                    [fraud], stopper = read([row]), int(parts[-1].overrides[-1])
                    outcomes = self._retry(fraud, self._rows + row, piece.times[row], stopper)
                    self.stress.add_retried(stopper, amounts[row], weight, outcomes)
        if done < len(labels):
            decide_until(len(labels))
        decided = Decided(*map(np.concatenate, zip(*parts, strict=True)))
        stopped = decided.decisions[frauds] != _APPROVED
        self.stress.add_frauds(amounts[frauds], stopped, decided.overrides[frauds])
        return decided

    def _retry(self, fraud: Fields, number: int, time: float, stopper: int) -> dict[Way, Outcome]:
        cheap = self._fields.cheap
        retries = Retries(fraud, self._honest, self._fields, self._tries, seed=number)
        ways: dict[Way, list[str]] = {NOTHING: [], ALL: cheap, **{f: [f] for f in cheap}}
        tries = {way: retries.changing(fields) for way, fields in ways.items()}
        batch = self._as_batch([row for rows in tries.values() for row in rows], time)
        amounts, outcomes, end = self._amounts(batch), {}, 0
        for way, rows in tries.items():
            if rows:
                theirs = range(end, end := end + len(rows))
                headers = self._decide_retries(batch.take(theirs), ways[way])
                outcomes[way] = self._outcome(headers, amounts[theirs], stopper)
        return outcomes

    def _as_batch(self, tries: list[Fields], time: float) -> Transactions:
        bodies = (to_json(row | {"id": f"retry {i}"}) for i, row in enumerate(tries))
        batch, _ = self._reader.read([Event(TRANSACTIONS, body, math.nan) for body in bodies])
        np.copyto(batch.times, time, where=np.isnan(batch.times))
        return batch

    def _decide_retries(self, batch: Transactions, changed: list[str]) -> Headers:
        """Decide retries from memory. A fresh entity gets a hash of its own, but honest text."""
        fresh = {self._reader.spelled(field) for field in changed if field in self._fields.fresh}
        parts = self._reader.roles.parts
        renewed = (batch.entities != 0) & np.array(
            [not fresh.isdisjoint(parts[entity]) for entity in self._entities], np.bool_
        )
        hashes = self._identities.integers(1, 2**64, renewed.shape, np.uint64)
        entities = np.where(renewed, hashes, batch.entities)
        batch = replace(batch, entities=entities, former=batch.former * ~renewed)
        self._batches += 1
        return self._processor.scoring.decide_from_memory(batch, self._state())

    def _outcome(self, headers: Headers, amounts: Floats, stopper: int) -> Outcome:
        if len(passed := np.flatnonzero(headers["decision"] == _APPROVED)):
            return Outcome(evaded=True, amount=float(amounts[passed[0]]))
        # The first rule that is met decides, so a try that reached a later one evaded this one.
        order = [*(rule.number for rule in self.policy.rules), MODEL]
        later = order[order.index(stopper) + 1 :]
        return Outcome(evaded=not {*later}.isdisjoint(headers["override"].tolist()))

    def _amounts(self, batch: Transactions) -> Floats:
        amounts = cells.column(batch.rows, number_key(self._fields.amount))
        return cells.as_written(np.nan_to_num(np.abs(amounts)))

    def _note_fields(self, chunk: Chunk) -> None:
        """Sort the fields at the file's start, so that a misspelled option is refused at once."""
        for name in chunk.columns or ():
            self._fields.spelled(name)
        self._read(chunk, 0, range(len(chunk.lines)))
        self._fields.check_options()

    def _read(self, chunk: Chunk, start: int, places: Sequence[int]) -> list[Fields]:
        """Flat rows, with the time and the amount as numbers."""
        rows, amount = [], self._fields.amount
        for body in chunk.take([start + place for place in places]).events():
            flat = self._reader.roles.nesting.flatten(read_object(body))
            row = {self._fields.spelled(name): value for name, value in flat.items()}
            time = read_time(row.get(TIME))
            row[TIME] = None if math.isnan(time) else time
            rows.append(row | {amount: read_amount(amount, row.get(amount))})
        return rows
