"""Operators' changes. Each is an event, so that it is made by the owner of what it changes."""

from collections.abc import Callable, Container
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from trueward.agents.fraud.features.entities import EntityHistory
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.agents.fraud.policy.policy_store import MAX_LIST_ENTRIES
from trueward.agents.fraud.policy.rules import LISTS
from trueward.agents.fraud.policy.schema import Data, Name, Policy, Value, validated
from trueward.agents.fraud.scoring import Scoring
from trueward.agents.fraud.settings import FraudSettings, ModelSettings
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.state import Answer, Elsewhere, State

OPERATION = "fraud-operation"
LATEST = "latest"


def operation(name: str, argument: object, shard: int = LEARNER_SHARD) -> tuple[str, object]:
    """The kind and body of an event."""
    return OPERATION, (name, shard, argument)


class _Entries(Data):
    name: Literal["allow", "block"] = Field(alias="list")
    field: Name
    values: Annotated[list[Value], Field(min_length=1, max_length=MAX_LIST_ENTRIES)]


class Entity(Data):
    field: Name
    value: Value


class Operations:
    """Each checks all that it was given before it changes anything."""

    def __init__(self, settings: FraudSettings, scoring: Scoring, entities: EntityHistory) -> None:
        self._settings = settings
        self._scoring = scoring
        self._entities = entities
        self._respelled = False
        self._policy_store, self._learner = scoring.policy_store, scoring.learner
        self._by_name: dict[str, Callable[[Any, State], object]] = {
            "set-policy": self._set_policy,
            "enlist": self._enlist,
            "delist": self._delist,
            "roll-back": self._roll_back,
            "import": self._import,
            "erase-entity": self._erase_entity,
            "erase-records": self._erase_records,
            "erase-history": self._erase_history,
        }

    def respell_once(self, state: State) -> None:
        """The settings may name entities that they did not when a rule or list entry was stored."""
        if not self._respelled and LEARNER_SHARD in state.shards.owned:
            self._respelled = True
            if self._policy_store.respell(state):
                self._scoring.adopt_policy(state.store, state)

    def process(self, event: Event, state: State) -> Answer:
        self.respell_once(state)
        try:
            name, shard, argument = msgspec.json.decode(event.body, type=tuple[str, int, Any])
            if shard not in state.shards.owned:
                return Elsewhere(shard)
            revision = self._policy_store.in_force.revision
            answer = self._by_name[name](argument, state)
        except (msgspec.MsgspecError, RecursionError) as error:
            return Refusal(None, str(error))
        except Refusal as refusal:
            return refusal
        if self._policy_store.in_force.revision != revision:
            self._scoring.adopt_policy(state.store, state)
        return msgspec.json.encode(answer)

    def _set_policy(self, changes: Any, state: State) -> object:
        """Replace the parts that are named. A null one goes back to its default."""
        if not isinstance(changes, dict):
            raise Refusal(None, "the policy is a JSON object")
        before, live = self._policy_store.policy, self._learner.live
        if changes.get("pinned") == LATEST:
            changes["pinned"] = live.version
        if isinstance(changes.get("shadow"), dict):
            inherited = self._settings.model_dump(include=set(ModelSettings.model_fields))
            if changes["shadow"].get("learner", "mixture") != "mixture":
                del inherited["scores"]
            changes["shadow"] = inherited | changes["shadow"]
        defaults = dict(Policy())
        changes = {part: defaults.get(part) if v is None else v for part, v in changes.items()}
        policy = self._fit_to_store(validated(Policy, dict(before) | changes), changes)
        if policy.pinned == live.version:
            self._learner.save_version("pinned", state)
        elif policy.pinned is not None:
            versions.read_pages(state, policy.pinned)
        new_shadow = policy.shadow != before.shadow
        self._policy_store.set_policy(policy, state, new_shadow=new_shadow)
        if new_shadow:
            self._learner.replace_shadow(
                policy.shadow, self._policy_store.in_force.shadow_number, state
            )
        return policy.model_dump(mode="json")

    def _fit_to_store(self, policy: Policy, changed: Container[str]) -> Policy:
        """Rules that stay are not checked again, since the settings may have changed under them."""
        fit, shadow = self._policy_store.vocabulary.fit_to_store, policy.shadow
        if shadow and shadow.learner == "mixture-feedback":
            raise Refusal("shadow.learner", "mixture-feedback learns only by being deployed")
        if shadow and shadow.rules and "shadow" in changed:
            shadow = shadow.model_copy(update={"rules": fit(shadow.rules)})
        rules = fit(policy.rules) if "rules" in changed else policy.rules
        return policy.model_copy(update={"rules": rules, "shadow": shadow})

    def _enlist(self, argument: object, state: State) -> object:
        return {"added": self._policy_store.enlist(*self._entries(argument), state)}

    def _delist(self, argument: object, state: State) -> object:
        return {"removed": self._policy_store.delist(*self._entries(argument), state)}

    def _entries(self, argument: object) -> tuple[str, str, list[Any]]:
        entries = validated(_Entries, argument)
        return entries.name, self._policy_store.vocabulary.field(entries.field), entries.values

    def _roll_back(self, argument: object, state: State) -> object:
        """Rows sampled since go too, or the next refit would bring their lesson back."""
        version = msgspec.convert(argument, int)
        pages = versions.read_pages(state, version)
        saved_at = self._learner.versions.notes[version].saved_at
        self._learner.replace(pages, f"rollback to {version}", state, saved_at, version)
        return self._serve_latest(state)

    def _import(self, argument: object, state: State) -> object:
        file = msgspec.convert(argument, versions.ModelFile)
        self._learner.replace(file.pages_for(self._settings), "import", state)
        self._scoring.names.add(file.fields, state)
        return self._serve_latest(state)

    def _serve_latest(self, state: State) -> object:
        self._set_policy({"pinned": None}, state)
        return {"model_version": self._learner.live.version}

    def _erase_entity(self, argument: object, state: State) -> object:
        """The part that the learner's shard holds. The answer names the rest by its hash."""
        entity, words = validated(Entity, argument), self._policy_store.vocabulary
        if (field := words.field(entity.field)) not in words.entities:
            raise Refusal("field", f"must be one of the entities, {list(words.entities)}")
        hashed = self._scoring.reader.hash(field, words.stored(field, entity.value))
        return {
            "hash": hashed.hex(),
            "list_entries": sum(
                self._policy_store.delist(n, field, [entity.value], state) for n in LISTS
            ),
            "sampled_rows": self._learner.forget_entity(hashed, state),
        }

    def _erase_records(self, argument: object, state: State) -> object:
        ids = [id_.encode() for id_ in msgspec.convert(argument, list[str])]
        return {"transactions": self._scoring.erase(ids, state)}

    def _erase_history(self, argument: object, state: State) -> object:
        hashed = bytes.fromhex(msgspec.convert(argument, str))
        return {"histories": self._entities.erase(hashed, state)}
