"""Scores each transaction once, and gives a repeat the same decision."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress

import numpy as np
from msgspec.structs import replace

from trueward.agents.domain_events import TransactionsScored
from trueward.agents.fraud import metrics
from trueward.agents.fraud.features import former_histories
from trueward.agents.fraud.features.entities import (
    Describe,
    Described,
    EntityHistory,
    were_declined,
)
from trueward.agents.fraud.features.field_names import FieldNames
from trueward.agents.fraud.features.transactions import (
    CLOCK_SKEW_SECONDS,
    TransactionReader,
    Transactions,
)
from trueward.agents.fraud.labelling import Labelling
from trueward.agents.fraud.labels import Label
from trueward.agents.fraud.learning.cold_start import score_rows
from trueward.agents.fraud.learning.learner import Learner
from trueward.agents.fraud.policy.conditions import ATTACHED
from trueward.agents.fraud.policy.decider import Deciders
from trueward.agents.fraud.policy.policy_store import PolicyStore
from trueward.agents.fraud.policy.schema import ByCapacity
from trueward.agents.fraud.policy.vocabulary import Vocabulary
from trueward.agents.fraud.probing.monitor import ProbingMonitor
from trueward.agents.fraud.review import cases
from trueward.agents.fraud.review.ranking import Ranker
from trueward.agents.fraud.search.indexer import Indexer
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import (
    member_log_odds,
    packing,
    records,
    rule_activity,
)
from trueward.agents.fraud.store.earlier_roles import EarlierRoles
from trueward.agents.fraud.store.records import NO_LABEL, SCORED, Headers, Records
from trueward.agents.fraud.store.review_queue import LET_THROUGH, ReviewQueue
from trueward.agents.fraud.store.transaction_store import PackedStore
from trueward.models.features import cells
from trueward.streams.columnar import encode_each
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.outbox import Outbox
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, State, Store

DECISIONS_TOPIC = "decisions"
PAST_TRANSACTIONS = "past-transactions"
"""The kind of event for loaded history, which is scored and stored but not decided."""
CONFLICT = Refusal("id", "was already used by a transaction with another body", conflict=True)

_Decided = tuple[Records, member_log_odds.PerCell, dict[int, int]]

_MOST_DEPENDENT = 256
"""Bounds the rounds that it takes to settle a batch."""
_REVIEW = records.DECISIONS.index(records.REVIEW)


def set_times(batch: Transactions, events: Sequence[Event], now: float) -> None:
    """Use the arrival for a missing time, or a future one, which would stop entities' clocks."""
    for i in (~(batch.times <= now + CLOCK_SKEW_SECONDS)).nonzero()[0].tolist():
        batch.times[i] = min(events[i].received, now)


@lru_cache(maxsize=1)
def _common_header(version: int, status: str, pinned: bool, maturing: bool) -> bytearray:
    header = np.zeros(1, records.HEADER)
    header["model_version"], header["status"] = version, records.STATUSES.index(status)
    header["pinned"], header["maturing"] = pinned, maturing
    header["label"] = header["learned"] = NO_LABEL
    header["labelled_at"] = -np.inf
    return bytearray(header.tobytes())


class Scoring:
    """Reads transactions, adds their features, scores and decides them, and stores the records."""

    def __init__(
        self,
        settings: FraudSettings,
        entity_key: bytes,
        store: Store,
        shards: Shards,
        learner: Learner,
        entities: EntityHistory,
        labelling: Labelling,
        packed: PackedStore,
        earlier: Sequence[FraudSettings],
    ) -> None:
        self._earlier = EarlierRoles(earlier, entity_key, labelling.transaction_store)
        self._may_have_former_hashes = bool(earlier)
        self.reader = TransactionReader(settings, entity_key)
        self.names = FieldNames(store, shards)
        self.policy_store = PolicyStore(
            Vocabulary(settings, self.reader), settings.retention, store
        )
        self.learner = learner
        self._settings = settings
        self._takes_updates = bool((selector := settings.selector) and selector.has_updates)
        self._entities = entities
        self._labelling, self._packed = labelling, packed
        self._transaction_store = labelling.transaction_store
        self._let_through = ReviewQueue(LET_THROUGH, store, shards)
        self.indexer = Indexer(settings, packed, self.reader, entities.order, store, shards)
        self.ranker = Ranker(settings.amount, labelling.reviews, store, shards)
        self._latest: tuple[dict[bytes, bytes], Iterator[tuple[bytes, bytes]]] = {}, iter(())
        self.probing = ProbingMonitor(settings, store, shards, learner, self.policy_store, entities)
        self.adopt_policy(store)

    def latest_decisions(self) -> dict[bytes, bytes]:
        """The last batch's decisions by id, whether or not its commit went through."""
        by_id, not_yet_entered = self._latest
        by_id.update(not_yet_entered)
        return by_id

    def adopt_policy(self, store: Store, state: State | None = None) -> None:
        self.learner.adopt(self.policy_store.in_force, store, state)
        self._deciders = Deciders(self._settings, self.policy_store)
        self.reader.keep_raw(self._deciders.raw_fields)
        tried = self.learner.shadow_features
        self._entities.ask_for(self._deciders.computed | {feature.name for feature in tried})
        if state:
            self._entities.note_series(state)

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        batch, refusals = self.reader.read(events)
        if self._deciders.text_tests:
            batch.raw[ATTACHED] = [event.attachment for event in events]
        foreign = state.shards.foreign(batch.ids)
        # Their owners would get them masked, and could not read them as they were read before.
        known_elsewhere = self._earlier.known({i: batch.ids[i] for i in foreign}, state)
        answered = self._answer_retries(events, sorted({*refusals, *known_elsewhere}), state)
        for i in sorted(refusals.keys() - answered.keys()):
            answered[i] = refusals[i]
            if events[i].topic:  # Masking is slow, and only an event from a topic gets a letter.
                state.refuse_unreadable(self.reader.masked(events[i]), refusals[i], masked=True)
            state.count(metrics.TRANSACTIONS["refused"])
        forwarded = [i for i in foreign if i not in answered]
        for i, found in zip(forwarded, self._deciders.attachments(batch, forwarded), strict=True):
            masked = replace(self.reader.masked(events[i]), attachment=found)
            answered[i] = state.forward(foreign[i], masked)
        state.count(metrics.TRANSACTIONS["forwarded"], len(forwarded))

        set_times(batch, events, state.now)
        ours: Sequence[int] = range(len(events))
        if answered:
            ours = [i for i in ours if i not in answered]
            batch = batch.take(ours)
        is_past = events[0].kind == PAST_TRANSACTIONS
        publish = (Outbox() if is_past else state.outbox).extend
        headers, conflicts = self.decide(batch, state, is_past)
        decisions = encode_each(records.decisions_of(batch.ids, headers))
        if batch.ids and not is_past:
            self._latest = {}, zip(batch.ids, decisions, strict=True)
        if not answered and not conflicts:
            publish(DECISIONS_TOPIC, batch.ids, decisions)
            return list(decisions)

        doubtful = [ours[j] for j in conflicts]
        answered |= self._answer_retries(events, doubtful, state)
        for i in doubtful:
            if answered.setdefault(i, CONFLICT) is CONFLICT:
                state.count(metrics.TRANSACTIONS["refused"])
                if events[i].topic:
                    state.dead_letter(self.reader.masked(events[i]), CONFLICT)
        sound = [j for j, i in enumerate(ours) if i not in answered]
        ids = [batch.ids[j] for j in sound]
        publish(DECISIONS_TOPIC, ids, [decisions[j] for j in sound])
        answers = dict(zip(ours, decisions, strict=True)) | answered
        return [answers[i] for i in range(len(events))]

    def decide(
        self, batch: Transactions, state: State, is_past: bool = False
    ) -> tuple[Headers, list[int]]:
        """The header of each id's record, and the positions of bodies that conflict with theirs."""
        self._entities.expect(batch.entities, state)
        known, size = self._transaction_store.look_up(batch.ids, state), len(batch.ids)
        early = [Label.unpack(known.pop(id_)) for id_, r in list(known.items()) if r[0] != SCORED]
        fresh = batch
        if known or len(set(batch.ids)) < size:
            firsts = dict(zip(reversed(batch.ids), reversed(range(size)), strict=True))
            fresh = batch.take(sorted(i for id_, i in firsts.items() if id_ not in known))
        headers = self._score(fresh, state, is_past) if fresh.ids else np.zeros(0, records.HEADER)
        if early:
            self._labelling.accept(early, state)
        if fresh is batch:
            return headers, []
        known.update(zip(fresh.ids, records.rows_as_bytes(headers), strict=True))
        headers = packing.headers_of([known[id_] for id_ in batch.ids])
        differ = headers["fingerprint"] != batch.fingerprints
        conflicts = [] if self._takes_updates else np.flatnonzero(differ).tolist()
        repeats = size - len(fresh.ids) - len(conflicts)
        state.count(metrics.TRANSACTIONS["repeated"], repeats)
        return headers, conflicts

    def decide_from_memory(self, batch: Transactions, state: State) -> Headers:
        """Decide a batch on a scratch copy of the history, changing nothing but `state`."""
        history = self._entities.scratch_copy()
        with self.policy_store.as_of(state.now):
            headers = self._settle(batch, history.observe(batch, state), state, False)[0].headers
        self._deciders.let_through(batch.ids, headers)
        return headers

    def refresh_thresholds(self, state: State) -> None:
        self._deciders.live.refresh(state)

    def forget(self, state: State, scored_by: float) -> bool:
        """Delete some of the records made no later than a time. True if there were any."""
        queued = [b.expire(state, scored_by) for b in (self._labelling.reviews, self._let_through)]
        return self._transaction_store.forget(state, scored_by) or any(queued)

    def erase(self, ids: list[bytes], state: State) -> int:
        """Delete transactions. Returns how many there were."""
        self._entities.feed(self._transaction_store.find(ids, state), -1, state)
        ids, headers = self._packed.erase(ids, state)
        self.indexer.erase(ids, headers, state)
        self.probing.erase(ids, state)
        cases.erase(ids, state)
        for review_queue, entered in (
            (self._labelling.reviews, headers["decision"] == _REVIEW),
            (self._let_through, headers["let_through"]),
        ):
            review_queue.remove(
                list(compress(ids, entered)), headers["ticket"][entered].tolist(), state
            )
        return len(ids)

    def _answer_retries(
        self, events: Sequence[Event], doubtful: list[int], state: State
    ) -> dict[int, Answer]:
        retries = self._earlier.find_retries(events, doubtful, state)
        for id_, decision in retries.values():
            if events[0].kind != PAST_TRANSACTIONS and state.shards.owned:  # Or it has no outbox.
                state.outbox.add(DECISIONS_TOPIC, id_, decision)
        state.count(metrics.TRANSACTIONS["repeated"], len(retries))
        return {i: decision for i, (_, decision) in retries.items()}

    def _score(self, batch: Transactions, state: State, is_past: bool) -> Headers:
        history, settings, size = self._entities, self._settings, len(batch.ids)
        if history.counts_declines and size > _MOST_DEPENDENT:
            parts = (range(size)[i : i + _MOST_DEPENDENT] for i in range(0, size, _MOST_DEPENDENT))
            return np.concatenate([self._score(batch.take(part), state, is_past) for part in parts])
        self.policy_store.expire(state)
        if self._may_have_former_hashes and batch.former.any():
            with former_histories.joining(history.tables, batch, state) as joined:
                describe = history.observe(joined, state)
        else:
            describe = history.observe(batch, state)
        made, effects, matched = self._settle(batch, describe, state, is_past)
        headers, rows = made.headers, made.rows
        self.names.note(batch.names.union(history.cells), rows, state)
        if not self.learner.is_replay and not is_past:
            self._enter_queues(batch.ids, headers, state)
            self.learner.drift_monitor.note_transactions(batch)
            self.probing.note(made, effects, batch.names, state)
        history.note_decisions(made, state)
        by_capacity = isinstance(self.policy_store.policy.thresholds, ByCapacity)
        if not is_past and (by_capacity or not self.learner.is_replay):
            self.learner.activity.note_decisions(headers, state)

        headers["kind"], headers["entity_count"] = SCORED, batch.entities.shape[1]
        headers["scored_at"] = records.as_second(state.now)
        if matched:
            rule_activity.note_hits(headers, rows, settings.amount, matched, state)
        self._transaction_store.add(made, effects, state)
        if not self.learner.is_replay:
            self.indexer.note(made)
            self.ranker.note(made, state)
        self._labelling.entity_order.save(state)
        self._labelling.note_scored(batch.ids, headers, state)
        if is_past:
            return headers
        if state.has_subscriber(TransactionsScored):
            state.emit(TransactionsScored(self._labelling.entity_order.in_new(batch.entities)))

        state.count(metrics.TRANSACTIONS["scored"], rows.size)
        counts = np.bincount(headers["decision"]).tolist()
        for decision, n in zip(records.DECISIONS, counts, strict=False):
            state.count(metrics.DECISIONS[decision], n)
        state.count(metrics.OVERRIDES, int(np.count_nonzero(headers["override"])))
        return headers

    def _settle(
        self, batch: Transactions, describe: Describe, state: State, is_past: bool
    ) -> _Decided:
        """Where a feature counts our own declines, decide again until those stay the same.

        Each round settles at least one more transaction, and two rounds usually settle all.
        """
        declined = np.zeros(len(batch.ids), bool)
        while True:
            decided = self._score_and_decide(batch, describe(declined), state, is_past)
            if not self._entities.counts_declines:
                return decided
            headers = decided[0].headers.copy()
            if not self.learner.is_replay:
                self._deciders.let_through(batch.ids, headers)
            assumed, declined = declined, were_declined(headers)
            if (assumed == declined)[:-1].all():
                return decided

    def _score_and_decide(
        self, batch: Transactions, described: Described, state: State, is_past: bool
    ) -> _Decided:
        serving, deciders, (inputs, others) = self.learner.serving, self._deciders, described
        rows = cells.side_by_side(inputs, others) if others else inputs
        entities = self._settings.entities
        scored, members = score_rows(serving.model, inputs, batch.fingerprints, entities)
        status, is_pinned = serving.status, serving is not self.learner.live
        alike = _common_header(serving.version, status, is_pinned, self._labelling.maturity.is_on)
        headers = np.frombuffer(alike * rows.size, records.HEADER)
        headers["time"] = batch.times
        headers["score"] = scores = scored.probabilities.round(records.SCORE_DECIMALS)
        headers["margin"] = scored.margins
        headers["fingerprint"] = batch.fingerprints
        matched: dict[int, int] = {}
        if is_past:
            headers["ticket"] = records.LOADED
        else:
            headers["decision"], (headers["override"], matched) = deciders.live.decide(
                batch, rows, scores, status, state
            )
        shadow_members = None
        if (shadow := self.learner.shadow) and not is_past:
            seen = inputs
            if others and self.learner.shadow_features:
                own = cells.only(others, self.learner.is_for_shadow(others))
                seen = cells.side_by_side(inputs, own)
            theirs, shadow_members = score_rows(shadow.model, seen, batch.fingerprints, entities)
            headers["shadow"] = self.learner.shadow_mark
            headers["shadow_score"] = scores = theirs.probabilities.round(records.SCORE_DECIMALS)
            headers["shadow_decision"], _ = deciders.shadow.decide(
                batch, rows, scores, shadow.status, state
            )
        made = Records(batch.ids, headers, batch.entities, inputs, scored.slopes, [], batch.texts)
        effects = scored.effects
        if others:
            made, effects = member_log_odds.with_unseen(made, effects, others)
        return *member_log_odds.attach(made, effects, members, shadow_members), matched

    def _enter_queues(self, ids: list[bytes], headers: Headers, state: State) -> None:
        let_through = self._deciders.let_through(ids, headers)
        state.count(metrics.LET_THROUGH, len(let_through))
        reviews = (headers["decision"] == _REVIEW).nonzero()[0].tolist()
        for review_queue, chosen in (
            (self._labelling.reviews, reviews),
            (self._let_through, let_through),
        ):
            if chosen:
                headers["ticket"][chosen] = review_queue.add([ids[i] for i in chosen], state)
