"""The policy's latest revisions: who made each, and when."""

from collections.abc import Callable
from typing import Any

from trueward.agents.audit.calls import current_actor, record_change
from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.agents.fraud.policy.schema import Data, Policy, Rule
from trueward.streams.runtime.state import State, Store, Table

REVISIONS_KEPT = 200

_HISTORY = Table("policy-history", LEARNER_SHARD)
_LATEST = b"latest"


class Revision(Data):
    """Revision 0 is the policy before the first recorded change, so it has no time or actor."""

    revision: int
    time: float | None = None
    actor: str | None = None
    via: str | None = None
    policy: Policy


def changed_parts(before: Policy, after: Policy) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parts that differ, as each policy has them."""
    parts = {part for part, value in before if value != getattr(after, part)}
    old, new = (policy.model_dump(mode="json", include=parts) for policy in (before, after))
    return old, new


def add(before: Policy, after: Policy, state: State) -> None:
    if before == after:
        return
    record_change(*changed_parts(before, after))
    number, actor = _latest(state) + 1, current_actor()
    if number == 1:
        _put(Revision(revision=0, policy=before), state)
    made = {"time": state.now, "actor": actor.name, "via": actor.via}
    _put(Revision.model_validate({"revision": number, "policy": after} | made), state)
    state.put(_HISTORY, [(_LATEST, b"%d" % number), (b"%d" % (number - REVISIONS_KEPT - 1), None)])


def numbers(store: Store | State) -> range:
    """The numbers of the revisions that are kept, the latest first."""
    latest = _latest(store)
    return range(latest, max(latest - REVISIONS_KEPT, 0) - 1, -1) if latest else range(0)


def read(store: Store | State, wanted: range) -> list[Revision]:
    stored = store.get(_HISTORY, [b"%d" % number for number in wanted]) if wanted else []
    return [Revision.model_validate_json(each) for each in stored if each]


def respell(respelled: Callable[[list[Rule]], list[Rule]], state: State) -> None:
    """Hash the values in past revisions that today's settings make personal."""
    for old in read(state, numbers(state)):
        shadow = old.policy.shadow
        if shadow and shadow.rules:
            shadow = shadow.model_copy(update={"rules": respelled(shadow.rules)})
        parts = {"rules": respelled(old.policy.rules), "shadow": shadow}
        if (policy := old.policy.model_copy(update=parts)) != old.policy:
            _put(old.model_copy(update={"policy": policy}), state)


def _latest(store: Store | State) -> int:
    return int(store.get(_HISTORY, [_LATEST])[0] or 0)


def _put(revision: Revision, state: State) -> None:
    state.put(_HISTORY, [(b"%d" % revision.revision, revision.model_dump_json().encode())])
