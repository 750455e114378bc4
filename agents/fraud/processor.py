"""The fraud pipeline's processor, which the worker, the embedded service and replays all drive."""

from collections.abc import Sequence
from functools import partial

from trueward.agents.admin import answer_request
from trueward.agents.fraud import provisional
from trueward.agents.fraud.admin.changes import REQUEST, AnyChange
from trueward.agents.fraud.admin.context import Context
from trueward.agents.fraud.admin.erasure import AnyErasure
from trueward.agents.fraud.backfill import Backfill
from trueward.agents.fraud.features import former_histories
from trueward.agents.fraud.features.entities import EntityHistory
from trueward.agents.fraud.features.former_histories import MOVE
from trueward.agents.fraud.labelling import Labelling
from trueward.agents.fraud.learning import seeding
from trueward.agents.fraud.learning.learner import EXAMPLE, Learner
from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.agents.fraud.loading import CATCH_UP, CatchUp
from trueward.agents.fraud.probing.monitor import RETRIES
from trueward.agents.fraud.review import cases, requests
from trueward.agents.fraud.scoring import PAST_TRANSACTIONS, Scoring
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import rule_activity
from trueward.agents.fraud.store.layouts import RELEASE
from trueward.agents.fraud.store.transaction_store import PackedStore, TransactionStore
from trueward.agents.router import in_groups
from trueward.streams.durations import DAY
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, State, Store

TRANSACTIONS, LABELS = "transactions", "labels"

_SWEEP_SECONDS = 5


class FraudProcessor:
    def __init__(
        self,
        settings: FraudSettings,
        entity_key: bytes,
        store: Store,
        shards: Shards,
        *,
        refit_inline: bool = False,
        transaction_store: TransactionStore | None = None,
        earlier: Sequence[FraudSettings] = (),
    ) -> None:
        """With `refit_inline`, no work is left to another thread, so a run can be repeated exactly.

        `earlier` has the roles that fields had when some of the stored transactions were scored.
        """
        self.settings = settings
        self.learner = Learner(settings, store, shards, refit_inline=refit_inline)
        self.entities = EntityHistory(settings, store, shards)
        packed = PackedStore(store, shards, settings.retention)
        self._layouts = packed.layouts
        self.labelling = Labelling(
            settings, store, shards, self.learner, self.entities, transaction_store or packed
        )
        parts = self.learner, self.entities, self.labelling, packed
        self.scoring = Scoring(settings, entity_key, store, shards, *parts, earlier)
        self._backfill = Backfill(self.entities, packed, self.scoring.reader)
        self._cases = cases.Sweeper()
        self._admin = Context(settings, self.scoring, self.entities)
        self._sweep_at = self._expired_day = 0.0
        seeds = seeding.SEED_MODEL, seeding.SEED_SAMPLE
        inputs = TRANSACTIONS, PAST_TRANSACTIONS, LABELS, provisional.PROVISIONAL
        messages = EXAMPLE, *self.entities.by_kind, MOVE, RELEASE, RETRIES
        self.kinds = *inputs, *seeds, *messages, REQUEST, requests.REVIEW_REQUEST, CATCH_UP

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        # Transactions first, so that the labels beside them need not wait.
        return in_groups(events, self.kinds.index, partial(self._process_kind, state))

    def on_timer(self, state: State) -> bool:
        if LEARNER_SHARD not in state.shards.owned and self.scoring.policy_store.follow(
            state.store
        ):
            self.scoring.adopt_policy(state.store)
        self._admin.respell_once(state)
        self.entities.note_series(state)
        self.scoring.policy_store.expire(state)
        self.scoring.refresh_thresholds(state)
        self.scoring.probing.on_timer(state)
        self.learner.on_timer(state)
        expired = state.now - self.settings.retention
        if expired // DAY != self._expired_day:
            self._expired_day = expired // DAY
            rule_activity.forget(state, expired)
        is_writing = self.entities.tend_journals(state)
        is_due = state.now >= self._sweep_at and not is_writing
        if is_due and not self.entities.sweep(state, expired):
            self._sweep_at = state.now + _SWEEP_SECONDS
            self.learner.forget(state, expired)
        # After a long stop both may be due, and nothing may be forgotten before it has matured.
        busy = self.labelling.mature(state) or self.scoring.forget(state, expired)
        busy |= self._backfill.step(state) | is_writing
        if not self.learner.is_replay:
            busy |= self.scoring.indexer.step(state) | self.labelling.release_held(state)
            busy |= self.scoring.ranker.step(state) | self._cases.step(state, expired)
        return self.labelling.give_up_waiting(state) or busy or state.now >= self._sweep_at

    def _process_kind(self, state: State, events: Sequence[Event]) -> list[Answer]:
        kind = events[0].kind
        if kind in (TRANSACTIONS, PAST_TRANSACTIONS):
            return self.scoring.process(events, state)
        if kind == provisional.PROVISIONAL:
            return provisional.decide(events, self.scoring, state)
        if kind == LABELS:
            return self.labelling.process(events, state)
        if kind == REQUEST:
            return [self._admin.process(event, state, AnyChange | AnyErasure) for event in events]
        if kind == requests.REVIEW_REQUEST:
            return [requests.process(event, self.labelling, state) for event in events]
        if kind == CATCH_UP:
            answer = partial(CatchUp.answer, labelling=self.labelling, learner=self.learner)
            return [answer_request(e, state, CatchUp, partial(answer, state=state)) for e in events]
        if kind == seeding.SEED_MODEL:
            parts = self.settings, self.learner, self.scoring.names
            return [seeding.load_model(event, *parts, state) for event in events]
        if kind == seeding.SEED_SAMPLE:
            return [seeding.load_sample(event, self.learner, state) for event in events]
        if kind == EXAMPLE:
            self.learner.receive(events, state)
        elif kind == RETRIES:
            self.scoring.probing.receive(events, state)
        elif kind == RELEASE:
            for event in events:
                self._layouts.receive(event, state)
        elif kind == MOVE:
            former_histories.receive(self.entities.tables, events, state)
        elif kind == (table := self.entities.by_kind[kind]).seed_kind:
            return [seeding.load_entities(event, table, state) for event in events]
        else:
            table.receive(events, state)
        return [seeding.DONE] * len(events)
