"""The names behind feature keys, kept so that operators can read weights and reasons."""

from collections.abc import Iterable

import numpy as np

from trueward.models.features.rows import Rows, number_key
from trueward.streams.runtime.each_shard import in_each_shard
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

MAX_NAMES_PER_SHARD = 4096
_NAMES = "fields"


class FieldNames:
    """Stores the name of each field that rows have used."""

    def __init__(self, store: Store, shards: Shards) -> None:
        self._table = Table(_NAMES, min(shards.owned, default=0))
        self._known = {name.decode() for name in store.get_all(self._table)}

    def note(self, names: set[str], rows: Rows, state: State) -> None:
        """Store each of the names that the rows really use."""
        if len(self._known) < MAX_NAMES_PER_SHARD and (new := sorted(names - self._known)):
            # This way round it is quick for the few features that stay missing for long.
            keys = rows.keys & ~np.uint32(1)
            used = set(keys[np.isin(keys, np.array(list(map(number_key, new)), "u4"))].tolist())
            self.add([name for name in new if number_key(name) in used], state)

    def add(self, names: list[str], state: State) -> None:
        names = [n for n in names if n not in self._known][: MAX_NAMES_PER_SHARD - len(self._known)]
        self._known.update(names)
        state.put(self._table, [(name.encode(), b"") for name in names])


def names_by_key(store: Store, shards: Iterable[int]) -> dict[int, str]:
    names = [name.decode() for table in in_each_shard(store, _NAMES, shards) for name in table]
    return {number_key(name): name for name in names}
