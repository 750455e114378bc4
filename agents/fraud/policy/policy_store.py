"""The policy and the lists, as the learner's shard stores them and every worker follows them."""

import heapq
import math
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec import msgpack

from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD
from trueward.agents.fraud.policy.rules import LISTS, list_name
from trueward.agents.fraud.policy.schema import Data, Policy, override_number
from trueward.agents.fraud.policy.vocabulary import Token, Vocabulary
from trueward.streams.errors import Refusal
from trueward.streams.runtime.state import State, Store, Table

MAX_LIST_ENTRIES = 50_000
MAX_LIST_FIELDS = 32

_POLICY = Table("policy", LEARNER_SHARD)
_LISTS = Table("lists", LEARNER_SHARD)
_NAMES = Table("override-names", LEARNER_SHARD)
_REVISION, _IN_FORCE = b"revision", b"in-force"


class InForce(Data):
    """The stored policy, with counters that tell workers when to read it again."""

    policy: Policy = Policy()
    revision: int = 0
    lists_revision: int = 0
    shadow_number: int = 0
    """Rises with each new shadow model."""
    salt: int = 0
    """Keeps submitters from working out which ids would be let through."""


def read_in_force(store: Store) -> InForce:
    [stored] = store.get(_POLICY, [_IN_FORCE])
    return InForce.model_validate_json(stored) if stored else InForce()


class Entry(NamedTuple):
    """A value on a list, as it is stored."""

    list: str
    field: str
    value: str
    expires: float = math.inf


def read_entries(store: Store, now: float = -math.inf) -> dict[bytes, Entry]:
    """The list entries that have not expired by `now`, by their stored keys."""
    stored = ((key, Entry(*msgpack.decode(e))) for key, e in store.get_all(_LISTS).items())
    return {key: entry for key, entry in stored if entry.expires > now}


def entries_of(store: Store, field: str, tokens: Sequence[Token], now: float) -> list[Entry | None]:
    """The list entry of each of a field's values, or None for a value that is on no list."""
    stored = store.get(_LISTS, [_key(field, token) for token in tokens])
    entries = (Entry(*msgpack.decode(each)) if each else None for each in stored)
    return [entry if entry and entry.expires > now else None for entry in entries]


def override_name(store: Store, number: int) -> str:
    [stored] = store.get(_NAMES, [b"%d" % number])
    return str(msgpack.decode(stored)[0]) if stored else f"rule {number:08x}"


class PolicyStore:
    """One worker's copy of the policy and the lists. Only the learner's worker changes them."""

    def __init__(self, vocabulary: Vocabulary, retention: float, store: Store) -> None:
        self.vocabulary = vocabulary
        self.in_force = InForce()
        self.lists: defaultdict[tuple[str, str], dict[Token, Entry]] = defaultdict(dict)
        self._expiring: list[tuple[float, Entry]] = []  # A heap, which may hold replaced entries.
        self._retention = retention
        self.follow(store)

    @property
    def policy(self) -> Policy:
        return self.in_force.policy

    def follow(self, store: Store) -> bool:
        """Load the policy and lists if the store has a newer revision. True if it had."""
        if int(store.get(_POLICY, [_REVISION])[0] or 0) == self.in_force.revision:
            return False
        before, self.in_force = self.in_force, read_in_force(store)
        if self.in_force.lists_revision != before.lists_revision:
            self._load_lists(read_entries(store).values())
        return True

    def set_policy(self, policy: Policy, state: State, *, new_shadow: bool = False) -> None:
        self._note_names([rule.name for rule in (*self.policy.rules, *policy.rules)], state)
        salt = self.in_force.salt or secrets.randbits(63)
        shadow_number = self.in_force.shadow_number + new_shadow
        self._save(state, policy=policy, salt=salt, shadow_number=shadow_number)

    def add_to_list(
        self, list_: str, field: str, values: Sequence[object], expires: float, state: State
    ) -> int:
        """Put values on a list until a time, and off the other. Returns how many were not on it."""
        entries, listed = self._entries(field, values), self.lists[list_, field]
        new = entries.keys() - listed.keys()
        unlisted = new.difference(*(self.lists[each, field] for each in LISTS))
        if sum(map(len, self.lists.values())) + len(unlisted) > MAX_LIST_ENTRIES:
            raise Refusal("values", f"the lists hold at most {MAX_LIST_ENTRIES:,} entries in all")
        if len({f for (_, f), held in self.lists.items() if held} | {field}) > MAX_LIST_FIELDS:
            raise Refusal("field", f"the lists cover at most {MAX_LIST_FIELDS} fields")
        for other in LISTS.keys() - {list_}:
            self.remove_from_list(other, field, values, state)
        for token, value in entries.items():
            self._hold(token, entry := Entry(list_, field, value, expires))
            state.put(_LISTS, [(_key(field, token), msgpack.encode(entry))])
        self._lists_changed(field, state)
        return len(new)

    def remove_from_list(
        self, list_: str, field: str, values: Sequence[object], state: State
    ) -> int:
        """Take values off a list. Returns how many were on it."""
        listed = self.lists[list_, field]
        tokens = list(self._entries(field, values))
        for value in values if listed else ():
            tokens += self.vocabulary.former_tokens(field, value)
        gone = [token for token in tokens if listed.pop(token, None)]
        if gone:
            state.delete(_LISTS, [_key(field, token) for token in gone])
            self._lists_changed(field, state)
        return len(gone)

    def expire(self, state: State) -> None:
        """Drop the entries whose time is up. Each worker does so by its own clock."""
        while self._expiring and self._expiring[0][0] <= state.now:
            _, entry = heapq.heappop(self._expiring)
            listed = self.lists[entry.list, entry.field]
            if listed.get(token := self.vocabulary.token(entry.field, entry.value)) == entry:
                del listed[token]
                if LEARNER_SHARD in state.shards.owned:
                    state.delete(_LISTS, [_key(entry.field, token)])

    @contextmanager
    def as_of(self, now: float) -> Iterator[None]:
        """Hide the entries whose time is up, where `expire` could not delete them."""
        is_due = self._expiring and self._expiring[0][0] <= now
        hidden = [
            (listed, token, entry)
            for listed in (self.lists.values() if is_due else ())
            for token, entry in listed.items()
            if entry.expires <= now
        ]
        for listed, token, _ in hidden:
            del listed[token]
        try:
            yield
        finally:
            for listed, token, entry in hidden:
                listed[token] = entry

    def respell(self, state: State) -> bool:
        """Store the lists and rules as today's settings spell them. True if that changed any."""
        revision, vocabulary = self.in_force.revision, self.vocabulary
        self._respell_lists(state)
        shadow = self.policy.shadow
        if shadow and shadow.rules:
            shadow = shadow.model_copy(update={"rules": vocabulary.respelled(shadow.rules)})
        parts = {"rules": vocabulary.respelled(self.policy.rules), "shadow": shadow}
        if (policy := self.policy.model_copy(update=parts)) != self.policy:
            self.set_policy(policy, state)
        return self.in_force.revision != revision

    def _respell_lists(self, state: State) -> None:
        stored, entries = read_entries(state.store), {}
        # Of two spellings of one value, the one on the block list comes last, and stays.
        for list_, name, value, expires in sorted(stored.values()):
            field = self.vocabulary.spelled(name)
            if (token := self.vocabulary.token(field, value)) is not None:
                kept = self.vocabulary.stored(field, value)
                entries[_key(field, token)] = Entry(list_, field, kept, expires)
        if entries.keys() != stored.keys():
            state.delete(_LISTS, stored.keys() - entries.keys())
            state.put(_LISTS, [(key, msgpack.encode(entry)) for key, entry in entries.items()])
            self._load_lists(entries.values())
            self._note_names([], state)
            self._save(state, lists_revision=self.in_force.lists_revision + 1)

    def _load_lists(self, entries: Iterable[Entry]) -> None:
        self.lists.clear()
        self._expiring.clear()
        for entry in entries:
            # An entry such as "N/A" would match every transaction that lacks the field.
            if (token := self.vocabulary.token(entry.field, entry.value)) is not None:
                self._hold(token, entry)

    def _hold(self, token: Token, entry: Entry) -> None:
        self.lists[entry.list, entry.field][token] = entry
        if entry.expires < math.inf:
            heapq.heappush(self._expiring, (entry.expires, entry))

    def _entries(self, field: str, values: Sequence[object]) -> dict[Token, str]:
        if self.vocabulary.is_computed(field):
            raise Refusal(field, "is computed, so use it in a rule")
        stored = [self.vocabulary.stored(field, value) for value in values]
        entries = {self.vocabulary.token(field, value): value for value in stored}
        if None in entries:
            raise Refusal(field, "a value such as 'N/A' means that it is missing; leave it out")
        return entries

    def _lists_changed(self, field: str, state: State) -> None:
        self._note_names([list_name(list_, field) for list_ in LISTS], state)
        self._save(state, lists_revision=self.in_force.lists_revision + 1)

    def _note_names(self, changed: Iterable[str], state: State) -> None:
        """Store the names of rules and lists, for as long as decisions may name them."""
        listed = [list_name(*place) for place, tokens in self.lists.items() if tokens]
        names = [*changed, *listed, *(rule.name for rule in self.policy.rules)]
        noted = {b"%d" % override_number(n): msgpack.encode((n, state.now)) for n in names}
        stored = state.store.get_all(_NAMES).items()
        old = {key for key, v in stored if msgpack.decode(v)[1] < state.now - self._retention}
        state.delete(_NAMES, old - state.writes[_NAMES].keys())
        state.put(_NAMES, noted.items())

    def _save(self, state: State, **changes: Any) -> None:
        revision = self.in_force.revision + 1
        self.in_force = self.in_force.model_copy(update=changes | {"revision": revision})
        stored = self.in_force.model_dump_json().encode()
        state.put(_POLICY, [(_IN_FORCE, stored), (_REVISION, b"%d" % revision)])


def _key(field: str, token: Token) -> bytes:
    return f"{field}\0{token}".encode()
