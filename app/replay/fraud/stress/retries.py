"""The retries that a fraudster makes of one payment, with values that honest customers had."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from trueward.replay.fraud.stress.cheap import TIME, CheapFields
from trueward.simulation.probing import Prober, take
from trueward.streams.durations import DAY
from trueward.streams.events import Fields

_HONEST_ROWS = 1000
_DRAWS_PER_TRY = 10  # Enough to find other values where most honest rows have the fraud's own.
_PAUSE_SECONDS = 60.0
_WAIT_SECONDS = 3600.0, 7 * DAY


class HonestRows:
    """A reservoir sample of the honest rows so far."""

    def __init__(self) -> None:
        self.seen = 0
        self._rng = np.random.default_rng(0)
        self._columns = defaultdict[str, NDArray[np.object_]](
            lambda: np.full(_HONEST_ROWS, None, object)
        )

    def offer(self, places: NDArray[np.intp], read: Callable[[list[int]], list[Fields]]) -> None:
        """Offer rows to the sample. `read` is called for only the places that are kept."""
        numbers = self.seen + np.arange(len(places))
        drawn = (self._rng.random(len(places)) * (numbers + 1)).astype(np.intp)
        slots = np.where(numbers < _HONEST_ROWS, numbers, drawn)
        self.seen += len(places)
        if (kept := slots < _HONEST_ROWS).any():
            for slot, row in zip(slots[kept], read(places[kept].tolist()), strict=True):
                for field in {*row, *self._columns}:
                    self._columns[field][slot] = row.get(field)

    def redraw(self, fields: list[str], count: int, seed: int) -> list[Fields]:
        """What a prober who is never approved would set these fields to."""
        honest = take({field: self._columns[field] for field in fields}, slice(self.seen))
        blank = {field: np.full(count, None, object) for field in fields}
        no = np.zeros(count, np.bool_)
        prober = Prober(fields, retries=1, never_retry=0, seed=seed)
        rows = prober.play(blank, ~no, lambda *_: no, honest=honest, approved=no).rows
        return [{field: rows[field][i] for field in fields} for i in range(count)]


class Retries:
    """One fraud's retries. They can be drawn beforehand, since the fraudster hears only "no"."""

    def __init__(
        self, fraud: Fields, honest: HonestRows, fields: CheapFields, tries: int, seed: int
    ) -> None:
        self._fraud, self._tries = fraud, tries
        self._fresh, self._amount = fields.fresh, fields.amount
        self._waits = np.geomspace(*_WAIT_SECONDS, tries).tolist()
        self._draws = honest.redraw(fields.cheap, tries * _DRAWS_PER_TRY, seed)

    def changing(self, fields: Sequence[str]) -> list[Fields]:
        """The tries that change these fields. There are fewer if they have too few other values."""
        changes = [{field: draw[field] for field in fields} for draw in self._draws]
        if self._amount in fields:
            for change, amount in zip(changes, self._falling_amounts(), strict=False):
                change[self._amount] = amount
            changes = changes[: self._tries]
        if fields and {TIME, *self._fresh}.isdisjoint(fields):
            distinct = {tuple(change.values()): change for change in changes}
            distinct.pop(tuple(map(self._fraud.get, fields)), None)
            changes = list(distinct.values())
        tries, now = [], self._fraud.get(TIME)
        for change, wait in zip(changes, self._waits, strict=False):
            if now is not None and change.get(TIME) is not None:
                now += wait + (change[TIME] - now - wait) % DAY  # To an honest time of day.
            elif now is not None:
                now += _PAUSE_SECONDS
            tries.append(self._fraud | change | {TIME: now})
        return tries

    def _falling_amounts(self) -> list[float | None]:
        """Amounts to try, evenly spaced among honest ones, and the largest first."""
        amounts = sorted(a for draw in self._draws if (a := draw[self._amount] or 0) > 0)
        amounts = amounts[::-1] or [self._fraud.get(self._amount)]
        return [amounts[int((i + 0.5) / self._tries * len(amounts))] for i in range(self._tries)]
