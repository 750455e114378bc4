"""A project's experts, held in memory and written through to the store."""

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import repeat
from typing import Any

import numpy as np

from trueward.agents.experts.leaderboard import Summary
from trueward.models.experts.forecasts import EXPERT_SIZE, MISSED, ROUNDS, SCORE
from trueward.models.experts.potential import potential
from trueward.models.experts.rounds import OUTCOME
from trueward.models.experts.weighting import Floats, Positions
from trueward.streams.runtime.state import State, Table

# After the model's columns. A row is used again once its expert has gone, but a serial never is.
SERIAL, _ROW, _LAST_SEEN = range(EXPERT_SIZE, EXPERT_SIZE + 3)
_COLUMNS = EXPERT_SIZE + 3


class Registry:
    """A row of `records` for each expert, with its name in `names`; `rows` is the reverse."""

    def __init__(self, table: Table, stored: dict[bytes, bytes]) -> None:
        self._table = table
        records = np.frombuffer(b"".join(map(_widened, stored.values()))).reshape(-1, _COLUMNS)
        rows = records[:, _ROW].astype(np.int64)
        self.rows = dict(zip(map(bytes.decode, stored), rows.tolist(), strict=True))
        self.names = {row: name for name, row in self.rows.items()}
        self.records = np.zeros((rows.max(initial=1) + 1, _COLUMNS))
        self.records[rows] = records
        # A heap, so that a restart makes no difference to who gets which row.
        self._free: list[int] = np.flatnonzero(self.records[:, SERIAL] == 0).tolist()

    def register(self, names: Sequence[str | None], summary: Summary) -> Positions:
        """The row of each expert, and OUTCOME for each None. Newcomers join in order."""
        rows = self._rows_of(names)
        unknown = dict.fromkeys(map(names.__getitem__, np.flatnonzero(rows < 0).tolist()))
        if new := [name for name in unknown if name is not None]:
            self._admit(new, summary.joined + 1)
            summary.joined += len(new)
            rows = self._rows_of(names)
        self.records[rows[rows >= 0], _LAST_SEEN] = summary.steps
        return rows

    def serials(self, names: Sequence[str]) -> Floats:
        """0 for an expert who is not here."""
        rows = self._rows_of(names)
        return np.where(rows >= 0, self.records[rows, SERIAL], 0)

    def save(self, state: State, rows: Positions) -> None:
        names = map(str.encode, map(self.names.__getitem__, rows.tolist()))
        records = self.records[rows].view(f"V{8 * _COLUMNS}").ravel().tolist()
        state.put(self._table, zip(names, records, strict=True))

    def remove(self, state: State, names: Sequence[str]) -> None:
        for name in names:
            row = self.rows.pop(name)
            self.records[row] = 0
            del self.names[row]
            heappush(self._free, row)
        state.delete(self._table, map(str.encode, names))

    def surplus(self, limit: int) -> list[str]:
        """Past the limit, those who have been silent longest; enough to leave some room."""
        if len(self.rows) <= limit:
            return []
        rows = np.flatnonzero(self.records[:, SERIAL])
        by_silence = rows[np.lexsort(self.records[rows][:, [SERIAL, _LAST_SEEN]].T)]
        return [self.names[row] for row in by_silence[: len(rows) - limit + limit // 16].tolist()]

    def _rows_of(self, names: Sequence[Any]) -> Positions:
        return np.fromiter(map(self.rows.get, names, repeat(OUTCOME)), np.int64, len(names))

    def _admit(self, names: list[str], first_serial: int) -> None:
        if len(names) > len(self._free):
            size, more = len(self.records), len(self.records) + len(names)
            self.records = np.pad(self.records, ((0, more), (0, 0)))
            self._free += range(size, size + more)
        rows = [heappop(self._free) for _ in names]
        self.rows.update(zip(names, rows, strict=True))
        self.names.update(zip(rows, names, strict=True))
        self.records[rows, SERIAL] = first_serial + np.arange(len(names))
        self.records[rows, _ROW] = rows


def _widened(record: bytes) -> bytes:
    """One stored without the model's last three columns gets the least debt that it can have."""
    if len(record) == 8 * _COLUMNS:
        return record
    old = np.frombuffer(record)
    debt = np.nan_to_num(-potential(old[ROUNDS], old[SCORE]), posinf=0)
    return np.insert(old, MISSED, [0, debt, 0]).tobytes()
