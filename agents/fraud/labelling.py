"""Joins labels to their transactions, however late, early or often they come."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from trueward.agents.domain_events import LabelledAsFraud
from trueward.agents.fraud import metrics
from trueward.agents.fraud.features.entities import EntityHistory
from trueward.agents.fraud.labels import ANALYST, Label
from trueward.agents.fraud.learning.learner import Learner
from trueward.agents.fraud.maturity.upgrade import Upgrade
from trueward.agents.fraud.maturity.window import Maturity, times_of
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import packing, records, rule_activity
from trueward.agents.fraud.store.records import EARLY_LABEL, NO_LABEL, SCORED, Records
from trueward.agents.fraud.store.review_queue import REVIEWS, ReviewQueue
from trueward.agents.fraud.store.transaction_store import RECORDS, TransactionStore, stored_as
from trueward.streams.columnar import encode_each
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, State, Store
from trueward.streams.runtime.timers import TimerQueue

Times = NDArray[np.float64] | float

JOINED, WAITING, OVERRULED = "joined", "waiting", "overruled"
HOLD_SECONDS = 60
"""How long a verdict that may yet be undone is kept from the model."""

_REVIEW = records.DECISIONS.index(records.REVIEW)
_HELD = 1 - NO_LABEL  # Added to a label, it leaves 0 to mean that nothing is held.


class _Receipt(msgspec.Struct, gc=False):
    id: str
    status: str


class Labelling:
    """Keeps each label in its transaction's record, and passes it to the learner when it is due."""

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
        self.entity_order = entities.order
        self._settings = settings
        self._learner = learner
        self._entities = entities
        self._early = TimerQueue("early-labels", store, shards)
        self._held = TimerQueue("held-verdicts", store, shards)
        self.maturity = Maturity(settings, store, shards)
        self.upgrade = Upgrade(self.maturity, transaction_store, store, shards)
        self.reviews = ReviewQueue(REVIEWS, store, shards)

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        answers: dict[int, Answer] = {}
        labels = Label.read_alike(events) or []
        for i, event in enumerate(() if labels else events):
            try:
                labels.append(Label.read(event))
            except Refusal as refusal:
                answers[i] = state.refuse_unreadable(event, refusal)
        state.count(metrics.LABELS["refused"], len(answers))
        if foreign := state.shards.foreign(label.id for label in labels):
            positions = [i for i in range(len(events)) if i not in answers]
            for j, shard in foreign.items():
                answers[positions[j]] = state.forward(shard, labels[j].bare_event())
            state.count(metrics.LABELS["forwarded"], len(foreign))
            labels = [label for j, label in enumerate(labels) if j not in foreign]
        ids, statuses = [label.id.decode() for label in labels], self.accept(labels, state)
        receipts = iter(encode_each(list(map(_Receipt, ids, statuses))))
        if not answers:
            return list(receipts)
        return [answers[i] if i in answers else next(receipts) for i in range(len(events))]

    def accept(self, labels: Sequence[Label], state: State, hold: bool = False) -> list[str]:
        """Join each label, or keep it until its transaction comes. Returns each one's status."""
        latest = {label.id: label for label in labels}
        if len(latest) < len(labels):
            latest.clear()
            for label in labels:
                latest[label.id] = label.against(latest.get(label.id), state.now)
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
            latest[label.id] = label.against(Label.unpack(record) if record else None, state.now)
            state.put(RECORDS, [(label.id, latest[label.id].pack())])
        self._early.add(state, unseen)
        state.count(metrics.LABELS["early"], len(early))
        if joined:
            self._join_stored(packing.unpack(joined, stored, state), latest, state, hold)
        statuses = [
            OVERRULED
            if (standing := latest[label.id]) is not label and standing.overrules(label)
            else (WAITING if label.id in early else JOINED)
            for label in labels
        ]
        state.count(metrics.LABELS["overruled"], statuses.count(OVERRULED))
        return statuses

    def _join_stored(
        self, found: Records, latest: dict[bytes, Label], state: State, hold: bool
    ) -> None:
        """Join the labels in `latest` to records, and replace each there by the one that stands."""
        headers = found.headers
        for i in np.flatnonzero(headers["label"] != NO_LABEL).tolist():
            id_ = found.ids[i]
            latest[id_] = latest[id_].against(Label.standing_in(found, i), state.now)
        theirs = list(map(latest.__getitem__, found.ids))
        found.sources[:] = [each.stored_source if each.rivals else each.source for each in theirs]
        headers["forced"] = [label.forced for label in theirs]
        values = np.array([label.value for label in theirs], np.int8)
        received = np.array([label.event.received for label in theirs])
        came = np.array([label.time for label in theirs])
        by_analyst = np.array([label.source == ANALYST for label in theirs], np.bool_)
        self.join(found, values, received, state, came, by_analyst, hold)
        self.transaction_store.save(found, state)

    def join(
        self,
        found: Records,
        values: NDArray[np.int8],
        received: Times,
        state: State,
        came: Times = math.nan,
        by_analyst: NDArray[np.bool_] | bool = False,
        hold: bool = False,
    ) -> None:
        """Label distinct records, in their headers. `came` has the labels' own times, or NaN.

        With `hold`, what cannot be taken back is left to `release_held`.
        """
        headers = found.headers
        previous, labelled_before = headers["label"].copy(), headers["labelled_at"].copy()
        headers["label"], headers["labelled_at"] = values, received
        changed, first = headers["label"] != previous, previous == NO_LABEL
        state.count(metrics.LABELS["joined"], first.sum())
        state.count(metrics.LABELS["corrected"], (changed & ~first).sum())
        state.count(metrics.LABELS["repeated"], (~changed).sum())
        counted = np.where(first, headers["learned"], previous)  # It may have matured as honest.
        rule_activity.note_labels(found, self._settings.amount, counted, headers["label"], state)
        if not self._learner.is_replay:
            reviewed = np.flatnonzero(first & (headers["decision"] == _REVIEW)).tolist()
            tickets = headers["ticket"][reviewed].tolist()
            self.reviews.remove([found.ids[i] for i in reviewed], tickets, state)
        if found.entities.size:
            self._entities.note_labels(found, previous, state)
        self.maturity.note_labels(headers, previous, state, came, by_analyst)
        if hold:
            self._held.add(state, found.ids)
            headers["before_hold"] = _label_passed_on(headers, previous) + _HELD
        else:
            self._pass_on(found, previous, labelled_before, state)

    def release_held(self, state: State) -> bool:
        """Learn from the verdicts that have not been undone in time. True if any were due."""
        if due := self._held.take(state, until := state.now - HOLD_SECONDS):
            found = self.transaction_store.find(due, state)
            is_held, given_at = found.headers["before_hold"] > 0, found.headers["labelled_at"]
            if (found := found.take(np.flatnonzero(is_held & (given_at <= until + 1)))).ids:
                self._pass_on(found, found.headers["label"], found.headers["labelled_at"], state)
                self.transaction_store.save(found, state)
        return bool(due)

    def withdraw(self, found: Records, learned: int, state: State) -> None:
        """Take a verdict off one record, which had no label before it and had taught `learned`."""
        headers, before = found.headers, np.array([learned], np.int8)
        rule_activity.note_labels(found, self._settings.amount, headers["label"], before, state)
        if found.entities.size:
            self._entities.take_back_labels(found, state)
        self.maturity.take_back_verdicts(headers, state)
        self._submit_examples(found, before, headers["labelled_at"], state)
        headers["label"], headers["labelled_at"], headers["before_hold"] = NO_LABEL, -math.inf, 0
        if headers["learned"][0] != learned:
            self._count(found.take(np.arange(1)), np.full(1, state.now), state)
            self._learner.submit(found.take(np.arange(1)), state)
            headers["learned"], headers["counted_at"] = NO_LABEL, 0
        if headers["decision"][0] == _REVIEW:
            ticket, added = headers[["ticket", "scored_at"]][0].item()
            self.reviews.restore(found.ids[0], ticket, added, state)

    def _pass_on(
        self, found: Records, previous: NDArray[np.int8], labelled_before: Times, state: State
    ) -> None:
        headers = found.headers
        if state.has_subscriber(LabelledAsFraud):
            past = records.is_loaded(headers) & (headers["labelled_at"] < headers["scored_at"])
            is_new = (headers["label"] == 1) & (_label_passed_on(headers, previous) != 1) & ~past
            order = self.entity_order
            state.emit(LabelledAsFraud(order.in_new(order.aligned(found)[is_new])))
        headers["before_hold"] = 0
        truth = np.where(self.maturity.hold(found, state), NO_LABEL, headers["label"])
        self._submit_examples(found, truth, labelled_before, state)

    def note_scored(self, ids: list[bytes], headers: records.Headers, state: State) -> None:
        self.upgrade.begin(state)
        self.maturity.add(ids, headers, state)

    def mature(self, state: State) -> bool:
        """Learn from the transactions that have matured. True if more may be due."""
        self.upgrade.begin(state)
        if not self._learner.is_replay and self.upgrade.step(state):
            return True
        due, until = self.maturity.take(state)
        if not due:
            return self.maturity.discard(state)
        found = self.transaction_store.find(due, state)
        # An id that was erased may have been sent again.
        ripe = found.headers["maturing"] & (times_of(found.headers) <= until)
        headers = (found := found.take(np.flatnonzero(ripe))).headers
        headers["maturing"] = False
        # One that was stopped had no chance to go bad, so its silence says nothing. A replay's
        # decisions stopped none.
        went_through = (headers["decision"] <= _REVIEW) | self._learner.is_replay
        honest = (headers["label"] == NO_LABEL) & went_through & (until < math.inf)
        state.count(metrics.LABELS["matured"], honest.sum())
        truth = np.where(honest, 0, headers["label"])
        rule_activity.note_labels(found, self._settings.amount, headers["label"], truth, state)
        self._submit_examples(found, truth, headers["labelled_at"], state)
        self.transaction_store.save(found, state)
        return True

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
            headers["counted_at"][news] = records.as_second(state.now)
        headers["learned"][news] = truth[news]
        headers["learned_in"][news] = (self._learner.live.version + 1) % records.SHORT_NUMBERS
        self._learner.submit(examples, state)

    def _count(self, examples: Records, guessed: NDArray[np.float64], state: State) -> None:
        """Count each label now, and take back what it corrects from when that was counted.

        Records of format 1 do not say when that was, so for them it is `guessed`.
        """
        activity, headers = self._learner.activity, examples.headers
        headers["shadow"][headers["shadow"] != self._learner.shadow_mark] = 0
        decided = ~records.is_loaded(headers)
        activity.note_labels(headers.compress(decided & (headers["label"] != NO_LABEL)), state)
        if len(corrected := np.flatnonzero(decided & (headers["learned"] != NO_LABEL))):
            old = headers[corrected]
            times = np.where(old["counted_at"], old["counted_at"], guessed[corrected])
            activity.take_back(old, times, state)


def _label_passed_on(headers: records.Headers, previous: NDArray[np.int8]) -> NDArray[np.int8]:
    """The previous label, or if that is a verdict that is still held, the one before it."""
    before_hold = headers["before_hold"].astype(np.int8)
    return np.where(before_hold, before_hold - _HELD, previous)
