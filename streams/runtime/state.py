"""What a processor sees of storage: tables of bytes, and the changes of one batch.

Every key belongs to one of a fixed number of shards, and every shard to one process at a time.
A processor may read any shard, but writes only those it owns; it reaches the rest by message.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

from prometheus_client import Counter

from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.outbox import DEAD_LETTERS, Outbox, blanked_letter, dead_letter
from trueward.streams.runtime.shards import Shards


class Table(NamedTuple):
    """A table lives whole in one shard, or, with no shard given, is spread over all by key."""

    name: str
    shard: int | None = None


Writes = Mapping[Table, Mapping[bytes, bytes | None]]
"""New values by table and key. None deletes."""


class Store(Protocol):
    """Read access to the tables, as of the last commit."""

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def get_all(self, table: Table) -> dict[bytes, bytes]:
        """One shard's table, all at the same moment."""

    def scan(self, table: Table, cursor: int, count: int) -> tuple[int, dict[bytes, bytes]]:
        """About `count` entries of one shard's table, and the next cursor: 0 after the last."""


class MemoryStore:
    """A store of one shard that lasts as long as the process."""

    shards = Shards(1, frozenset({0}))

    def __init__(self) -> None:
        self._tables: defaultdict[str, dict[bytes, bytes]] = defaultdict(dict)

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        return list(map(self._tables[table.name].get, keys))

    def get_all(self, table: Table) -> dict[bytes, bytes]:
        return self._tables[table.name]

    def scan(self, table: Table, cursor: int, count: int) -> tuple[int, dict[bytes, bytes]]:
        return 0, self.get_all(table)

    def commit(self, writes: Writes) -> None:
        for table, changes in writes.items():
            stored = self._tables[table.name]
            if None not in changes.values():
                stored.update(cast(Mapping[bytes, bytes], changes))
                continue
            for key, value in changes.items():
                if value is None:
                    stored.pop(key, None)
                else:
                    stored[key] = value


class Elsewhere(NamedTuple):
    """The event is sound, and belongs to a shard that another process owns."""

    shard: int


Answer = bytes | Refusal | Elsewhere
"""What became of an event. Bytes are the JSON for whoever sent it."""


E = TypeVar("E")


@dataclass(frozen=True, slots=True)
class Subscription(Generic[E]):
    """A handler for the domain events of one type: all of them, or those emitted with `key`."""

    event_type: type[E]
    handle: Callable[[E, "State"], object]
    key: str | None = None

    def matches(self, event_type: type, key: str | None) -> bool:
        return self.event_type is event_type and self.key in (None, key)


class State:
    """The store as one batch sees it. Nothing done here happens unless the batch commits."""

    def __init__(self, store: Store, shards: Shards, now: float) -> None:
        self.store = store
        self.shards = shards
        self.now = now
        self.writes: defaultdict[Table, dict[bytes, bytes | None]] = defaultdict(dict)
        self.ahead: list[tuple[Table, bytes]] = []
        self.outbox = Outbox()
        self.messages: defaultdict[int, list[Event]] = defaultdict(list)
        self.after_commit: list[Callable[[], object]] = []
        self.subscriptions: Sequence[Subscription[Any]] = ()

    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        stored = self.store.get(table, keys) if keys else []
        changed = self.writes.get(table)
        return list(map(changed.get, keys, stored)) if changed else stored

    def put(self, table: Table, items: Iterable[tuple[bytes, bytes | None]]) -> None:
        self.writes[table].update(items)

    def put_large(self, table: Table, items: Mapping[bytes, bytes]) -> None:
        """Put new keys in one shard's table. They may be stored before the rest of the batch."""
        self.put(table, items.items())
        self.ahead += [(table, key) for key in items]

    def delete(self, table: Table, keys: Iterable[bytes]) -> None:
        self.writes[table].update(dict.fromkeys(keys))

    def count(self, counter: Counter, amount: int = 1) -> None:
        """Raise a metric, once the batch has committed."""
        if amount:
            self.after_commit.append(partial(counter.inc, int(amount)))

    def emit(self, event: object, key: str | None = None) -> None:
        """Have each subscriber handle a domain event now, as part of this batch."""
        for subscription in self.subscriptions:
            if subscription.matches(type(event), key):
                subscription.handle(event, self)

    def has_subscriber(self, event_type: type, key: str | None = None) -> bool:
        """Whether any pipeline wants an event. Ask before making one that takes work to make."""
        return any(subscription.matches(event_type, key) for subscription in self.subscriptions)

    def send(self, shard: int, event: Event) -> None:
        """Have the shard's owner process the event, exactly once."""
        self.messages[shard].append(event)

    def forward(self, shard: int, event: Event) -> Elsewhere:
        """Pass an event from Kafka on to its owner. A waiting caller is just told where to go."""
        if event.topic:
            self.send(shard, event)
        return Elsewhere(shard)

    def refuse_unreadable(self, event: Event, refusal: Refusal, *, masked: bool = False) -> Refusal:
        """Refuse an event for its bytes. Unless it is `masked`, the letter hides its values."""
        if event.topic:
            letter = dead_letter if masked else blanked_letter
            self.outbox.add(DEAD_LETTERS, *letter(event, refusal))
        return refusal

    def dead_letter(self, event: Event, refusal: Refusal) -> None:
        self.outbox.add(DEAD_LETTERS, *dead_letter(event, refusal))


class Processor(Protocol):
    """A pipeline's logic. It is made anew from the store whenever a commit is in doubt."""

    def process(self, events: Sequence[Event], state: State) -> list[Answer]: ...

    def on_timer(self, state: State) -> bool:
        """Do a bounded share of the work that comes with time. True if more is due."""
