"""Watches each worker's decisions for retries, and raises an alarm when probing starts."""

from collections.abc import Sequence
from functools import lru_cache, partial

from msgspec import msgpack

from trueward.agents.fraud import metrics
from trueward.agents.fraud.features.entities import EntityHistory
from trueward.agents.fraud.learning.learner import Learner
from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.agents.fraud.policy.policy_store import PolicyStore
from trueward.agents.fraud.policy.rules import list_name
from trueward.agents.fraud.policy.schema import override_number
from trueward.agents.fraud.probing.evidence import Evidence
from trueward.agents.fraud.probing.linking import Batch, Linker
from trueward.agents.fraud.probing.sources import Source, source_of
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store.member_log_odds import PerCell
from trueward.agents.fraud.store.records import Records
from trueward.models.retries import Observation
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store

RETRIES = "retries"

_MOST_WAITING = 1024  # Payments wait while these are linked.
_PER_MESSAGE = 64


class ProbingMonitor:
    """Finds probing in scored batches, on the timer, so a payment costs only a place in a list.

    Each worker links its own payments. The owner of `LEARNER_SHARD` adds up what they find.
    """

    def __init__(
        self,
        settings: FraudSettings,
        store: Store,
        shards: Shards,
        learner: Learner,
        policy_store: PolicyStore,
        history: EntityHistory,
    ) -> None:
        self._settings, self._learner = settings, learner
        self._policy_store, self._history = policy_store, history
        self._linker = Linker(settings, len(shards.owned) / shards.count, self._rule_sources)
        self._evidence = Evidence(store) if LEARNER_SHARD in shards.owned else None
        self._waiting: list[Batch] = []
        self._waiting_rows = 0
        self._linker.sources.note(history.cells)
        self._cheap_keys = lru_cache(4)(self._linker.sources.keys_from)
        learner.expand_cheap(self._cheap_keys)

    def note(self, made: Records, effects: PerCell, names: set[str], state: State) -> None:
        """Take live decisions. A replayed payment is no answer to the decision before it."""
        if self._settings.entities:
            self._waiting.append(Batch(made, effects, names))
            self._waiting_rows += len(made.ids)
            if self._waiting_rows >= _MOST_WAITING:
                self._link(state)

    def receive(self, messages: Sequence[Event], state: State) -> None:
        for message in messages:
            self._count(msgpack.decode(message.body, type=list[Observation]), state)

    def erase(self, ids: list[bytes], state: State) -> None:
        self._link(state)
        self._linker.erase(set(ids))

    def on_timer(self, state: State) -> None:
        self._link(state)
        self._linker.expire(state.now)
        if self._evidence:
            self._learner.expand_cheap(self._cheap_keys)  # A shadow or an import is a new model.
            self._evidence.expire(state)
            self._weigh(self._evidence, state)

    def _link(self, state: State) -> None:
        if self._waiting:
            batches, self._waiting, self._waiting_rows = self._waiting, [], 0
            self._linker.sources.note(self._history.cells)
            if observations := list(self._linker.follow(batches, state.now)):
                self._count(observations, state)

    def _count(self, observations: list[Observation], state: State) -> None:
        if self._evidence:
            self._evidence.add(observations, state)
            return
        for first in range(0, len(observations), _PER_MESSAGE):
            body = msgpack.encode(observations[first : first + _PER_MESSAGE])
            state.send(LEARNER_SHARD, Event(RETRIES, body, state.now))

    def _weigh(self, evidence: Evidence, state: State) -> None:
        """The first evidence, of whatever kind, is committed together with its alarm."""
        was_calm = not evidence.has_gaming
        evidence.test_some(state)
        evidence.note_model(self._learner.live.model, state)
        if was_calm and evidence.has_gaming:
            self._learner.drift_monitor.note_probing(state)
        state.after_commit.append(partial(metrics.PROBING.set, evidence.has_gaming))

    def _rule_sources(self, number: int) -> list[Source]:
        rules, lists = self._policy_store.policy.rules, self._policy_store.lists
        fields = [field for rule in rules if rule.number == number for field in rule.fields]
        fields += [
            field for name, field in lists if override_number(list_name(name, field)) == number
        ]
        return [source_of(field, self._settings) for field in fields]
