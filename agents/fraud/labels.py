"""Joins labels to their transactions, however late, early or often they come."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

import msgspec
import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from trueward.agents.domain_events import LabelledAsFraud
from trueward.agents.fraud import metrics
from trueward.agents.fraud.features.entities import EntityHistory
from trueward.agents.fraud.learning.learner import Learner
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import packing, records, rule_activity
from trueward.agents.fraud.store.entity_order import EntityOrder
from trueward.agents.fraud.store.records import EARLY_LABEL, NO_LABEL, SCORED, Records
from trueward.agents.fraud.store.review_queue import REVIEWS, ReviewQueue
from trueward.agents.fraud.store.transaction_store import RECORDS, TransactionStore, stored_as
from trueward.streams.columnar import encode_each, read_ids, read_table
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_fields, read_id, read_yes_or_no
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, State, Store
from trueward.streams.runtime.timers import TimerQueue

Times = NDArray[np.float64] | float

_FIELDS = ("id", "label")
_WORDS = {
    **dict.fromkeys(["fraud", "fraudulent"], 1),
    **dict.fromkeys(["honest", "legit", "legitimate", "genuine"], 0),
}


def read_label(value: object) -> int:
    if value is None:
        raise Refusal("label", "is missing")
    label = read_yes_or_no(value)
    if label is None and isinstance(value, str):
        label = _WORDS.get(value.strip().lower())
    if label is None:
        raise Refusal("label", "must be 1 or true for fraud, and 0 or false for honest")
    return label


def _replaces(sent: Times, standing: Times, now: float) -> NDArray[np.bool_]:
    """Of two labels, the one sent last stands. A time in the future is wrong, and binds nothing."""
    return np.logical_or(sent >= standing, standing > now)


class _Receipt(msgspec.Struct, gc=False):
    id: str
    status: str


class Label(msgspec.Struct, gc=False):
    id: bytes
    value: int
    event: Event

    @classmethod
    def read(cls, event: Event) -> "Label":
        fields = read_fields(event.body)
        return cls(read_id("id", fields.get("id")), read_label(fields.get("label")), event)

    @classmethod
    def read_alike(cls, events: Sequence[Event]) -> "list[Label] | None":
        """The usual case, quickly: every event is sound, and has only an id and a label."""
        with suppress(Refusal, TypeError):
            if table := read_table([event.body for event in events], _FIELDS, frozenset(_FIELDS)):
                meanings = {value: read_label(value) for value in set(table["label"])}
                values = map(meanings.__getitem__, table["label"])
                return list(map(cls, read_ids("id", table["id"]), values, events))
        return None

    @classmethod
    def unpack(cls, stored: bytes) -> "Label":
        return cls.read(msgpack.decode(stored[1:], type=Event))

    def replaces(self, other: "Label | None", now: float) -> bool:
        return other is None or bool(_replaces(self.event.received, other.event.received, now))

    def pack(self) -> bytes:
        return bytes([EARLY_LABEL]) + msgpack.encode(self.bare_event())

    def bare_event(self) -> Event:
        """The event without its other fields, which may hold what must not be stored."""
        body = msgspec.json.encode({"id": self.id.decode(), "label": self.value})
        return msgspec.structs.replace(self.event, body=body)


class Labelling:
    """With a maturity window, each label is held until its transaction has matured.

    Fraud is reported early and silence counts late, so learning each as it came would overstate
    fraud. Held to the same age, both reach the model in their true proportion.
    """

    def __init__(
        self,
        settings: FraudSettings,
        store: Store,
        shards: Shards,
        learner: Learner,
        entities: EntityHistory,
        transaction_store: TransactionStore,
    ) -> None:
        self.transaction_store = transaction_store
        self.entity_order = EntityOrder(settings.entities, store, shards)
        self._settings = settings
        self._learner = learner
        self._entities = entities
        self._early = TimerQueue("early-labels", store, shards)
        self.maturing = TimerQueue("maturing", store, shards)
        self.reviews = ReviewQueue(REVIEWS, store, shards)

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        answers: dict[int, Answer] = {}
        labels = dict(enumerate(Label.read_alike(events) or ()))
        for i, event in enumerate(() if labels else events):
            try:
                labels[i] = Label.read(event)
            except Refusal as refusal:
                answers[i] = state.refuse_unreadable(event, refusal)
        state.count(metrics.LABELS["refused"], len(answers))
        positions = list(labels)
        for j, shard in state.shards.foreign([label.id for label in labels.values()]).items():
            label = labels.pop(positions[j])
            answers[positions[j]] = state.forward(shard, label.bare_event())
            state.count(metrics.LABELS["forwarded"], 1)
        early = self.accept(list(labels.values()), state)
        receipts = [
            _Receipt(label.id.decode(), "waiting" if label.id in early else "joined")
            for label in labels.values()
        ]
        answers.update(zip(labels, encode_each(receipts), strict=True))
        return [answers[i] for i in range(len(events))]

    def accept(self, labels: Sequence[Label], state: State) -> set[bytes]:
        """Join each label, or keep it until its transaction comes. Returns the ids awaited."""
        latest = {label.id: label for label in labels}
        if len(latest) < len(labels):
            latest.clear()
            for label in labels:
                if label.replaces(latest.get(label.id), state.now):
                    latest[label.id] = label
        state.count(metrics.LABELS["repeated"], len(labels) - len(latest))
        joined, stored, early, unseen = [], [], set(), []
        for label, record in zip(latest.values(), state.get(RECORDS, list(latest)), strict=True):
            if record and record[0] == SCORED:
                joined.append(label.id)
                stored.append(record)
                continue
            early.add(label.id)
            if not record:
                unseen.append(label.id)
            if label.replaces(Label.unpack(record) if record else None, state.now):
                state.put(RECORDS, [(label.id, label.pack())])
        self._early.add(state, unseen)
        state.count(metrics.LABELS["early"], len(early))
        if joined:
            found = packing.unpack(joined, stored, state)
            theirs = list(map(latest.__getitem__, found.ids))
            values = np.array([label.value for label in theirs], np.int8)
            self.join(found, values, np.array([label.event.received for label in theirs]), state)
            self.transaction_store.save(found, state)
        return early

    def join(self, found: Records, values: NDArray[np.int8], received: Times, state: State) -> None:
        """Label distinct records, in their headers."""
        headers = found.headers
        previous, labelled_before = headers["label"].copy(), headers["labelled_at"].copy()
        stands = _replaces(received, headers["labelled_at"], state.now)
        headers["label"] = np.where(stands, values, previous)
        headers["labelled_at"] = np.where(stands, received, headers["labelled_at"])
        changed, first = headers["label"] != previous, previous == NO_LABEL
        state.count(metrics.LABELS["joined"], first.sum())
        state.count(metrics.LABELS["corrected"], (changed & ~first).sum())
        state.count(metrics.LABELS["repeated"], (~changed).sum())
        counted = np.where(first, headers["learned"], previous)  # It may have matured as honest.
        rule_activity.note_labels(found, self._settings.amount, counted, headers["label"], state)
        if state.has_subscriber(LabelledAsFraud):
            frauds = list(compress(found.packed, changed & (headers["label"] == 1)))
            state.emit(LabelledAsFraud(self.entity_order.in_stored(frauds)))
        if not self._learner.is_replay:
            is_review = headers["decision"] == records.DECISIONS.index(records.REVIEW)
            reviewed = np.flatnonzero(first & is_review).tolist()
            tickets = headers["ticket"][reviewed].tolist()
            self.reviews.remove([found.ids[i] for i in reviewed], tickets, state)
        if found.entities.size:
            self._entities.note_labels(found, previous, state)
        truth = np.where(headers["maturing"], NO_LABEL, headers["label"])
        self._submit_examples(found, truth, labelled_before, state)

    def mature(self, state: State) -> bool:
        """Learn from the transactions that have matured. True if there were any."""
        window = self._settings.maturity
        scored_by = state.now - (window or 0)
        if due := self.maturing.take(state, scored_by):
            found = self.transaction_store.find(due, state)
            # An id that was erased may have been sent again.
            found = found.take(np.flatnonzero(found.headers["scored_at"] <= scored_by))
            headers = found.headers
            headers["maturing"] = False
            # A decline had no chance to go bad, nor had a failed challenge: silence says nothing.
            went_through = headers["decision"] < records.DECISIONS.index(records.DECLINE)
            honest = (headers["label"] == NO_LABEL) & went_through & (window is not None)
            state.count(metrics.LABELS["matured"], honest.sum())
            truth = np.where(honest, 0, headers["label"])
            rule_activity.note_labels(found, self._settings.amount, headers["label"], truth, state)
            self._submit_examples(found, truth, headers["labelled_at"], state)
            self.transaction_store.save(found, state)
        return bool(due)

    def give_up_waiting(self, state: State) -> bool:
        """Dead-letter the labels whose transactions never came. True if any were due."""
        due = self._early.take(state, state.now - self._settings.early_label_wait)
        ids, stored = stored_as(EARLY_LABEL, due, state)
        refusal = Refusal(
            "id", "no such transaction came within early_label_wait, or it has expired"
        )
        for label in stored:
            state.dead_letter(Label.unpack(label).event, refusal)
        state.delete(RECORDS, ids)
        state.count(metrics.LABELS["expired"], len(ids))
        return bool(due)

    def _submit_examples(
        self, found: Records, truth: NDArray[np.int8], labelled_before: Times, state: State
    ) -> None:
        """Send the learner each label that is new to it, and note that in the records."""
        headers = found.headers
        news = np.flatnonzero((truth != NO_LABEL) & (truth != headers["learned"]))
        examples = found.take(news)
        examples.headers["label"] = truth[news]
        if not self._learner.is_replay and len(news):
            matured_at = headers["scored_at"] + (self._settings.maturity or 0)
            self._count(examples, np.maximum(labelled_before, matured_at)[news], state)
            packing.note_counted(found, news, state.now)
        headers["learned"][news] = truth[news]
        headers["learned_in"][news] = (self._learner.live.version + 1) % records.SHORT_NUMBERS
        self._learner.submit(examples, state)

    def _count(self, examples: Records, guessed: NDArray[np.float64], state: State) -> None:
        """Count each label now, and take back what it corrects from when that was counted.

        Records of format 1 do not say when that was, so for them it is `guessed`.
        """
        activity, headers = self._learner.activity, examples.headers
        headers["shadow"][headers["shadow"] != self._learner.shadow_mark] = 0
        activity.note_labels(headers, state)
        if len(corrected := np.flatnonzero(headers["learned"] != NO_LABEL)):
            old = headers[corrected]
            times = packing.counted_at(examples, corrected)
            activity.take_back(old, np.where(np.isnan(times), guessed[corrected], times), state)
