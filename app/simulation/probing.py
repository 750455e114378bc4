"""Fraudsters who probe: they see only the decision, and retry with cheap fields changed."""

from collections.abc import Callable, Collection, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Table = dict[str, NDArray[Any]]
"""A column for each field. Arrays of floats or integers hold numbers, and the rest categories."""
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]
Approve = Callable[[Table, Positions], Mask]
"""Whether each of some rows is approved. The positions say which of the first tries they repeat."""

_STEP = 0.3  # The share of the way to an honest value that a small step goes.
_REMEMBERED = 50


class Tactic(StrEnum):
    REDRAW = "redraw"
    """Take all the cheap fields from one honest customer, and from another at the next try."""
    ONE_FIELD = "one-field"
    """Change one more cheap field at each try."""
    SMALL_STEPS = "small-steps"
    """Edge numbers towards an honest customer's, and now and then switch a category."""
    REUSE = "reuse"
    """Copy a retry that lately passed for another fraudster. If that fails, redraw."""
    MIXED = "mixed"
    """Each fraudster has one of the tactics above."""


class Probed(NamedTuple):
    """The result of probing, with an entry for every row played. Honest rows are unchanged."""

    rows: Table
    """Each row's last try."""
    approved_at_first: Mask
    approved: Mask
    retries: NDArray[np.intp]
    changed: dict[str, Mask]
    """For each cheap field, whether the last try differs from the first."""


def take(rows: Mapping[str, NDArray[Any]], which: Mask | Positions | slice) -> Table:
    return {field: column[which] for field, column in rows.items()}


def size(rows: Table) -> int:
    return len(next(iter(rows.values())))


class Prober:
    """Plays the frauds of a table against a decision, with one call for each round of retries.

    Args:
        cheap: Fields that a fraudster can set to values that honest customers have.
        fresh: Fields, such as a device, that a fraudster can set to text that nobody has had.
        tactic: How a retry differs from the try before it.
        retries: The most that a fraudster makes before giving up.
        never_retry: The share of fraudsters who give up at the first decline.
        seed: The same seed and decisions give the same tries.

    Examples:
        >>> rows = {"amount": np.array([20.0, 30.0, 900.0])}
        >>> is_fraud = np.array([False, False, True])
        >>> prober = Prober(["amount"], never_retry=0)
        >>> probed = prober.play(rows, is_fraud, lambda tries, _: tries["amount"] < 100)
        >>> probed.approved.tolist(), probed.retries.tolist()
        ([True, True, True], [0, 0, 1])
    """

    def __init__(
        self,
        cheap: Collection[str],
        *,
        fresh: Collection[str] = (),
        tactic: Tactic = Tactic.REDRAW,
        retries: int = 5,
        never_retry: float = 0.2,
        seed: int = 0,
    ) -> None:
        self._fields, self._fresh = list(dict.fromkeys([*cheap, *fresh])), frozenset(fresh)
        self._tactic, self._retries, self._never_retry = Tactic(tactic), retries, never_retry
        self._rng = np.random.default_rng(seed)
        self._passed: Table = {}
        self._identities = 0

    def play(
        self,
        rows: Table,
        is_fraud: Mask,
        approve: Approve,
        *,
        honest: Table | None = None,
        approved: Mask | None = None,
    ) -> Probed:
        """Let each fraud retry until it is approved or gives up.

        `honest` is where new values come from: by default, the rows that are not fraud. Pass
        `approved` if the first tries have been decided already.
        """
        n, rng = len(is_fraud), self._rng
        honest = take(rows, ~is_fraud) if honest is None else honest
        at_first = approve(rows, np.arange(n)) if approved is None else approved
        passed, retries = at_first.copy(), np.zeros(n, np.intp)
        tries = rows | {field: self._widened(field, rows, honest) for field in self._fields}
        is_mixed = self._tactic == Tactic.MIXED
        tactics = rng.choice(list(Tactic)[:-1], n) if is_mixed else np.full(n, self._tactic)
        first_field = rng.integers(len(self._fields) or 1, size=n)
        persists = is_fraud & (rng.random(n) >= self._never_retry)
        for retry in range(self._retries if self._fields and size(honest) else 0):
            if not len(who := np.flatnonzero(persists & ~passed)):
                break
            turn = (first_field[who] + retry) % len(self._fields)
            self._change(tries, who, tactics[who], turn, honest, may_reuse=retry % 2 == 0)
            retries[who] += 1
            passed[who] = approve(take(tries, who), who)
            self._remember(tries, who[passed[who]])
        changed = {field: _differ(rows[field], tries[field]) for field in self._fields}
        return Probed(tries, at_first, passed, retries, changed)

    def _widened(self, field: str, rows: Table, honest: Table) -> NDArray[Any]:
        """A copy of a column that can hold any new value, however long its text."""
        both = rows[field], honest.get(field, rows[field])
        is_number = field not in self._fresh and all(c.dtype.kind in "fiu" for c in both)
        return rows[field].astype(np.result_type(*both) if is_number else object)

    def _change(
        self,
        tries: Table,
        who: Positions,
        tactics: NDArray[Any],
        turn: NDArray[Any],
        honest: Table,
        may_reuse: bool,
    ) -> None:
        rng, n = self._rng, len(who)
        donors = rng.integers(size(honest), size=n)
        steps, one_field = tactics == Tactic.SMALL_STEPS, tactics == Tactic.ONE_FIELD
        reuses = (tactics == Tactic.REUSE) & may_reuse
        recipes = rng.integers(size(self._passed), size=reuses.sum()) if self._passed else None
        for place, field in enumerate(self._fields):
            column, moves = tries[field], ~one_field | (turn == place)
            if field in self._fresh:
                new = np.array([f"fresh-{self._identities + i}" for i in range(n)], object)
                self._identities += n
            else:
                new = honest[field][donors].astype(column.dtype)
                if recipes is not None:
                    new[reuses] = self._passed[field][recipes]
            if column.dtype == object:
                moves &= ~steps | (rng.random(n) < _STEP)
            else:
                stepped = (1 - _STEP) * column[who] + _STEP * new
                stepped = stepped if column.dtype.kind == "f" else stepped.round()
                new = np.where(steps & ~np.isnan(stepped), stepped, new)
            column[who[moves]] = new[moves]

    def _remember(self, tries: Table, who: Positions) -> None:
        for field in self._fields if len(who) else ():
            earlier = [self._passed[field]] if field in self._passed else []
            self._passed[field] = np.concatenate([*earlier, tries[field][who]])[-_REMEMBERED:]


def _differ(before: NDArray[Any], after: NDArray[Any]) -> Mask:
    """Where two columns differ. Two gaps count as equal, though NaN does not equal itself."""
    differ: Mask = (before != after) & ((before == before) | (after == after))
    return differ
