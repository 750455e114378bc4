"""Which stored transactions each series has yet to take in.

A shard's queue for `retention` lists every transaction once, on numbered pages. So a run of pages
says exactly which came while a series was not kept, and a backfill's cursor is a page's number.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TypedDict

import msgspec
import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from trueward.agents.fraud.store.records import Records
from trueward.agents.fraud.store.transaction_store import RETAINED
from trueward.streams.runtime import timers
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State, Store, Table

_KEY = b"series"
_PAGES_PER_STEP, _IDS_PER_STEP = 256, 1000


class _Gap(msgspec.Struct, array_like=True):
    """The pages from `cursor` up to `end`, which were added between two times."""

    series: str
    start: int
    cursor: int
    after: float
    end: int | None = None
    """None while the series is still not kept."""
    before: float = math.inf


class _Notes(msgspec.Struct):
    kept: list[str] = []
    gaps: list[_Gap] = []

    def due(self) -> list[_Gap]:
        kept = set(self.kept)
        return [gap for gap in self.gaps if gap.series in kept]


class Progress(TypedDict):
    done: float
    """The share of the work, from 0 to 1."""


def progress(store: Store, shard_count: int) -> Progress | None:
    """How far the backfill has got. None unless one is under way."""
    done = total = 0
    for shard in range(shard_count):
        spans = {(gap.start, gap.cursor, gap.end or 0) for gap in _read(store, shard).due()}
        if not spans:  # A shard that has finished has done about all its pages.
            pages = timers.pages(store, RETAINED, shard)
            spans = {(pages.start, pages.stop, pages.stop)}
        done += sum(cursor - start for start, cursor, _ in spans)
        total += sum(end - start for start, _, end in spans)
    return {"done": math.floor(100 * done / total) / 100} if done < total else None


def carry_over(old: Store, state: State) -> None:
    """After resharding, with no backfill under way, find where each stopped series had got to."""
    for shard in state.shards.owned:
        notes, pages = _read(old, 0), timers.pages(state, RETAINED, shard)

        def last_grew(number: int, shard: int = shard) -> float:
            return timers.read_numbered(state, RETAINED, shard, [number])[number][0]

        for gap in notes.gaps:
            gap.start = gap.cursor = pages.start + bisect_right(pages, gap.after, key=last_grew)
            gap.end = gap.end and pages.start + bisect_right(pages, gap.before, key=last_grew)
        state.put(_table(shard), [(_KEY, msgpack.encode(notes))])


class Gaps:
    """The gaps in the series of this process's shards.

    They change in the commit that fills them.
    """

    def __init__(self, store: Store, shards: Shards) -> None:
        self._notes = {shard: _read(store, shard) for shard in sorted(shards.owned)}
        self._kept: Sequence[str] | None = None
        self._due: dict[int, list[_Gap]] = {}
        self.end_pages: Callable[[], None] = lambda: None
        """Called when the series change, so that no page has transactions from both sides."""

    def keep(self, series: Sequence[str], state: State) -> None:
        """Note that transactions from now on go into these series, and no others."""
        if series is self._kept:
            return
        self._kept = series
        for shard, notes in self._notes.items():
            if not (changed := set(series) ^ set(notes.kept)):
                continue
            self.end_pages()
            pages = timers.pages(state, RETAINED, shard)
            stopped = {gap.series: gap for gap in notes.gaps if gap.end is None}
            for name in sorted(changed):
                if name in notes.kept:
                    notes.gaps.append(_Gap(name, pages.stop, pages.stop, state.now))
                    continue
                if not (gap := stopped.get(name)):
                    notes.gaps.append(gap := _Gap(name, pages.start, pages.start, -1.0))
                gap.end, gap.before = pages.stop, state.now
            notes.kept = list(series)
            self._save(shard, pages, state)
        self._find_due()

    def take(self, state: State) -> tuple[dict[bytes, float], set[str]]:
        """The next ids, each with when it was queued, and the series that lack them."""
        # The shards keep pace with each other, so that entities get their past roughly in order.
        shard = min(self._due, key=lambda shard: min(gap.after for gap in self._due[shard]))
        due, pages = self._due[shard], timers.pages(state, RETAINED, shard)
        first = min(gap.cursor for gap in due)
        behind = [gap for gap in due if gap.cursor == first]
        end = min(gap.end or 0 if gap.cursor == first else gap.cursor for gap in due)
        cursor, after = min(max(first, pages.start), end), behind[0].after
        ids: dict[bytes, float] = {}
        numbers = range(cursor, min(end, cursor + _PAGES_PER_STEP))
        for after, page in timers.read_pages(state, RETAINED, shard, numbers):
            ids.update(dict.fromkeys(filter(None, page), after))
            cursor += 1
            if len(ids) >= _IDS_PER_STEP:
                break
        for gap in behind:
            gap.cursor, gap.after = cursor, after
        self._save(shard, pages, state)
        self._find_due()
        return ids, {gap.series for gap in behind}

    @property
    def are_due(self) -> bool:
        return bool(self._due)

    def lacking(self, found: Records, series: Sequence[str], shards: Shards) -> NDArray[np.bool_]:
        """For each record and series, whether a backfill is still to bring the one to the other.

        A record's time is in whole seconds. In the second at a gap's edge it counts as brought, and
        the series itself drops the repeat.
        """
        lacks = np.zeros((len(found.ids), len(series)), np.bool_)
        for shard, gaps in self._due.items():
            theirs = np.array([shards.of(id_) == shard for id_ in found.ids])
            times = np.where(theirs, found.headers["scored_at"], np.nan)
            for gap in gaps:
                inside = (gap.after < times) & (times + 1 <= gap.before)
                lacks[:, series.index(gap.series)] |= inside
        return lacks

    def _find_due(self) -> None:
        self._due = {shard: due for shard, notes in self._notes.items() if (due := notes.due())}

    def _save(self, shard: int, pages: range, state: State) -> None:
        notes = self._notes[shard]
        # Once all that a stopped series had has expired, it is no different from a new one.
        notes.gaps = [
            gap
            for gap in notes.gaps
            if (gap.cursor > pages.start if gap.end is None else gap.cursor < gap.end)
        ]
        state.put(_table(shard), [(_KEY, msgpack.encode(notes))])


def _read(store: Store, shard: int) -> _Notes:
    [stored] = store.get(_table(shard), [_KEY])
    return msgpack.decode(stored, type=_Notes) if stored else _Notes()


def _table(shard: int) -> Table:
    return Table("backfill", shard)
