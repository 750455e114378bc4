"""The requests that change the fraud pipeline. Each checks all its input before it writes."""

import json
import math
from collections.abc import Container
from operator import not_
from typing import Annotated, Any, Literal, NotRequired, TypedDict, TypeVar

import msgspec
from pydantic import Field

from trueward.agents.admin import Admin, OwnerRequest
from trueward.agents.audit.calls import record_change
from trueward.agents.fraud.admin.context import Context
from trueward.agents.fraud.features import names
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.agents.fraud.policy import history
from trueward.agents.fraud.policy.policy_store import MAX_LIST_ENTRIES
from trueward.agents.fraud.policy.rules import LISTS
from trueward.agents.fraud.policy.schema import Data, Name, Policy, Shadow, Value
from trueward.streams.durations import Seconds
from trueward.streams.errors import Refusal
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State
from trueward.streams.validation import validated

REQUEST = "fraud-request"
LATEST = "latest"

A = TypeVar("A")


class Change(OwnerRequest[A], kw_only=True):
    """A change that one process makes in one commit: by default, the process that learns."""

    kind = REQUEST
    writes = True

    def shard(self, shards: Shards) -> int:
        return LEARNER_SHARD

    def answer(self, context: Context, state: State) -> A:
        raise NotImplementedError


class NewPolicy(Policy):
    warnings: list[str] = Field(default=[], exclude_if=not_)


class SetPolicy(Change[NewPolicy], kw_only=True):
    """Replace the parts of the policy that are named. Null resets one. It is refused if a part
    that `expected` names is not as given there."""

    parts: dict[str, Any]

    def run(self, admin: Admin) -> NewPolicy:
        try:  # An event would carry NaN as null, which resets a part.
            json.dumps(self.parts, allow_nan=False, default=str)
        except (ValueError, RecursionError):
            raise Refusal(
                None, "it holds a number that is not finite, or is nested too deeply"
            ) from None
        return super().run(admin)

    def answer(self, context: Context, state: State) -> NewPolicy:
        policy_store, learner, parts = context.policy_store, context.learner, self.parts
        before = policy_store.policy
        expected = validated(Policy, parts.pop("expected", {}))
        for part in sorted(expected.model_fields_set):
            if getattr(expected, part) != getattr(before, part):
                raise Refusal(part, "someone else has just changed this; look again", conflict=True)
        if parts.get("pinned") == LATEST:
            parts["pinned"] = learner.live.version
        if isinstance(parts.get("shadow"), dict):
            inherited = learner.live.settings.model_dump()
            if parts["shadow"].get("learner", "mixture") != "mixture":
                del inherited["scores"]
            parts["shadow"] = inherited | parts["shadow"]
        defaults = dict(Policy())
        parts = {part: defaults.get(part) if v is None else v for part, v in parts.items()}
        policy = _fit_to_store(context, validated(Policy, dict(before) | parts), parts)
        for field, value in sorted(_compared_values(policy) - _compared_values(before)):
            policy_store.vocabulary.refuse_unhashed(field, value)
        if policy.pinned == learner.live.version:
            learner.save_version("pinned", state)
        elif policy.pinned is not None:
            versions.read_pages(state, policy.pinned)
        new_shadow = policy.shadow != before.shadow
        policy_store.set_policy(policy, state, new_shadow=new_shadow)
        history.add(before, policy, state)
        if new_shadow:
            learner.replace_shadow(policy.shadow, policy_store.in_force.shadow_number, state)
        fields = [field for rule in policy.all_rules for field in rule.fields]
        fields += policy.shadow.features if policy.shadow else ()
        is_about_rules = "rules" in parts or "shadow" in parts
        warnings = context.warnings(fields, state) if is_about_rules else []
        return NewPolicy(**dict(policy), warnings=warnings)


class RollBackPolicy(Change[NewPolicy], kw_only=True):
    """Put an earlier revision of the policy in force, as a new revision."""

    subject = ("revision",)
    revision: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]

    def answer(self, context: Context, state: State) -> NewPolicy:
        for earlier in history.read(state, range(self.revision, self.revision + 1)):
            parts = history.changed_parts(context.policy_store.policy, earlier.policy)[1]
            return SetPolicy(parts=parts).answer(context, state)
        raise Refusal("revision", "is not in the policy's history")


def _fit_to_store(context: Context, policy: Policy, changed: Container[str]) -> Policy:
    """The policy with its `changed` rules checked and hashed.

    Rules that stay are not checked again, since the settings may have changed under them.
    """
    fit, shadow = context.policy_store.vocabulary.checked_and_hashed, policy.shadow
    if shadow and shadow.learner == "mixture-feedback":
        raise Refusal("shadow.learner", "mixture-feedback learns only by being deployed")
    if shadow and "shadow" in changed:
        names.check(context.settings.model_copy(update={"features": shadow.features}))
    if shadow and shadow.rules and "shadow" in changed:
        shadow = shadow.model_copy(update={"rules": fit(shadow.rules)})
    rules = fit(policy.rules) if "rules" in changed else policy.rules
    return policy.model_copy(update={"rules": rules, "shadow": shadow})


def _compared_values(policy: Policy) -> set[tuple[str, str]]:
    """Each field and value that a rule tests for equality."""
    exact = [each for rule in policy.all_rules for each in rule.conditions() if each.is_exact]
    return {(each.field, str(value)) for each in exact for value in each.values}


class HashRules(Change[Policy], kw_only=True):
    """Check a policy's rules, and hash their personal values. Only owners have the key."""

    writes = False
    policy: Policy

    def answer(self, context: Context, state: State) -> Policy:
        return _fit_to_store(context, self.policy, ["rules"])


class ListEntries(Data):
    name: Literal["allow", "block"] = Field(alias="list")
    field: Name
    values: Annotated[list[Value], Field(min_length=1, max_length=MAX_LIST_ENTRIES)]


class NewEntries(ListEntries):
    expires_in: Seconds | None = None


class Added(TypedDict):
    added: int
    warnings: NotRequired[list[str]]


class Removed(TypedDict):
    removed: int


def _listed(context: Context, field: str, values: list[Any]) -> dict[str, list[str]]:
    """For the audit log: which of some values each list has, as it stores them."""
    lists, words = context.policy_store.lists, context.policy_store.vocabulary
    tokens = dict.fromkeys(words.token(field, words.stored(field, value)) for value in values)
    held = {name: lists.get((name, field), {}) for name in LISTS}
    return {name: [on[t].value for t in tokens if t in on] for name, on in held.items()}


class AddToList(Change[Added], kw_only=True):
    """Put a `field`'s `values` on the allow or block list, and off the other."""

    subject = "entries.name", "entries.field", "entries.expires_in"
    entries: NewEntries

    def answer(self, context: Context, state: State) -> Added:
        policy_store, entries = context.policy_store, self.entries
        field = policy_store.vocabulary.field(entries.field)
        for value in entries.values:
            policy_store.vocabulary.refuse_unhashed(field, value)
        expires = state.now + (entries.expires_in or math.inf)
        before = _listed(context, field, entries.values)
        added = policy_store.add_to_list(entries.name, field, entries.values, expires, state)
        record_change(before, _listed(context, field, entries.values))
        warnings = context.warnings([field], state)
        return {"added": added, "warnings": warnings} if warnings else {"added": added}


class RemoveFromList(Change[Removed], kw_only=True):
    """Take a `field`'s `values` off a list."""

    subject = "entries.name", "entries.field"
    entries: ListEntries

    def answer(self, context: Context, state: State) -> Removed:
        policy_store, entries = context.policy_store, self.entries
        field = policy_store.vocabulary.field(entries.field)
        before = _listed(context, field, entries.values)
        removed = policy_store.remove_from_list(entries.name, field, entries.values, state)
        record_change(before, _listed(context, field, entries.values))
        return {"removed": removed}


class Serving(TypedDict):
    model_version: int


class RollBack(Change[Serving], kw_only=True):
    """Discard what has been learned since a saved version."""

    version: Annotated[int, msgspec.Meta(ge=0)]

    def answer(self, context: Context, state: State) -> Serving:
        pages, learner = versions.read_pages(state, self.version), context.learner
        # Rows sampled since then go too, or the next refit would learn from them again.
        saved_at = learner.versions.notes[self.version].saved_at
        before = learner.live.version
        learner.replace(pages, f"rollback to {self.version}", state, saved_at, self.version)
        return _serve_latest(context, before, state)


class ImportModel(Change[Serving], kw_only=True):
    """Import an exported model, and score and learn with it."""

    file: versions.ModelFile

    def answer(self, context: Context, state: State) -> Serving:
        before = context.learner.live.version
        context.learner.replace(self.file.pages_for(context.settings), "import", state)
        context.scoring.names.add(self.file.fields, state)
        return _serve_latest(context, before, state)


class PromoteShadow(Change[Serving], kw_only=True):
    """Make the shadow the live model, with any rules and thresholds of its own. It is refused if
    the shadow is not the one `expected`."""

    expected: Shadow | None = None

    def answer(self, context: Context, state: State) -> Serving:
        learner, shadow = context.learner, context.policy_store.policy.shadow
        if not shadow or not learner.shadow:
            raise Refusal("shadow", "none is running", conflict=True)
        shadow.require_promotable(context.settings)
        before, pages = learner.live.version, learner.shadow.pages_in_place_of(context.settings)
        own = shadow.model_dump(include={"rules", "thresholds"})
        parts = {part: value for part, value in own.items() if value is not None}
        parts |= {"shadow": None, "expected": {"shadow": self.expected or shadow}}
        SetPolicy(parts=parts).answer(context, state)
        learner.replace(pages, "promotion", state)
        return _serve_latest(context, before, state)


def _serve_latest(context: Context, before: int, state: State) -> Serving:
    SetPolicy(parts={"pinned": None}).answer(context, state)
    serving: Serving = {"model_version": context.learner.live.version}
    record_change({"model_version": before}, serving)
    return serving


AnyChange = (
    SetPolicy
    | RollBackPolicy
    | HashRules
    | AddToList
    | RemoveFromList
    | RollBack
    | ImportModel
    | PromoteShadow
)
