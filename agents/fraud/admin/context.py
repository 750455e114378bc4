"""What a change of the fraud pipeline has to work with."""

from typing import Any

from trueward.agents.admin import answer_request
from trueward.agents.fraud.features.entities import EntityHistory
from trueward.agents.fraud.features.field_names import names_by_key
from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.agents.fraud.policy import history
from trueward.agents.fraud.scoring import Scoring
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.events import Event
from trueward.streams.runtime.state import Answer, State


class Context:
    """The parts of the processor that changes act on."""

    def __init__(self, settings: FraudSettings, scoring: Scoring, entities: EntityHistory) -> None:
        self.settings, self.scoring, self.entities = settings, scoring, entities
        self.policy_store, self.learner = scoring.policy_store, scoring.learner
        self._respelled = False

    def respell_once(self, state: State) -> None:
        """Rehash the stored rules and lists once after a start, since the entities may have
        changed."""
        if not self._respelled and LEARNER_SHARD in state.shards.owned:
            self._respelled = True
            history.respell(self.policy_store.vocabulary.respelled, state)
            if self.policy_store.respell(state):
                self.scoring.adopt_policy(state.store, state)

    def warnings(self, fields: list[str], state: State) -> list[str]:
        seen = names_by_key(state.store, range(state.shards.count))
        return self.policy_store.vocabulary.warnings(fields, seen.values())

    def process(self, event: Event, state: State, types: Any) -> Answer:
        """Answer one change. `types` is the union of the changes."""
        self.respell_once(state)
        self.policy_store.expire(state)
        revision = self.policy_store.in_force.revision
        answer = answer_request(event, state, types, lambda r: r.answer(self, state))
        if self.policy_store.in_force.revision != revision:
            self.scoring.adopt_policy(state.store, state)
        return answer
