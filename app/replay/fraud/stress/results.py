"""What a stress test found, as tables for the terminal and the report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.policy.schema import Rule
from trueward.commands.common.terminal import plain, print_table
from trueward.models.features.definitions import Floats
from trueward.replay.fraud.stress.cheap import CheapFields

MODEL = 0
"""The rule number that stands for the model, where the score decided."""
NOTHING, ALL, ANY, EVADED = range(4)
Way = str | int
"""A field that is changed alone, or `NOTHING`, or `ALL` at once. `ANY` is the best of those."""


class Outcome(NamedTuple):
    """What came of one fraud's retries in one `Way`."""

    evaded: bool
    """Whether a try got past the rule that had stopped the fraud."""
    amount: float | None = None
    """The amount of the try that was approved, if one was."""


class Table(NamedTuple):
    headings: Sequence[str]
    rows: list[list[str]]


def _zeros() -> Floats:
    return np.zeros(2)


class StressResults:
    """Counts and sums of money of the stopped and retried frauds, by the rule that stopped them."""

    def __init__(self, fields: CheapFields, tries: int) -> None:
        self._fields, self._tries = fields, tries
        self._approved, self._sample_size = _zeros(), 0
        self._stopped = defaultdict[int, Floats](_zeros)
        self._retried = defaultdict[int, Floats](_zeros)
        self._through = defaultdict[tuple[int, Way], Floats](_zeros)

    def add_frauds(
        self, amounts: Floats, stopped: NDArray[np.bool_], stoppers: NDArray[np.uint32]
    ) -> None:
        self._approved += (~stopped).sum(), amounts[~stopped].sum()
        for stopper in set(stoppers[stopped].tolist()):
            theirs = amounts[stopped & (stoppers == stopper)]
            self._stopped[stopper] += len(theirs), theirs.sum()

    def add_retried(
        self, stopper: int, amount: float, weight: int, outcomes: Mapping[Way, Outcome]
    ) -> None:
        """Tally a fraud that stands for `weight` frauds.

        No retry counts for more than its amount.
        """
        self._sample_size += 1
        self._retried[stopper] += weight, weight * amount
        gains = {w: min(o.amount, amount) for w, o in outcomes.items() if o.amount is not None}
        if gains:
            gains[ANY] = max(gains.values())
        if any(outcome.evaded for outcome in outcomes.values()):
            gains[EVADED] = 0
        for way, gain in gains.items():
            self._through[stopper, way] += weight, weight * gain

    def notes(self) -> list[str]:
        stopped, fields = int(self._total_stopped()[0]), self._fields
        if not stopped:
            cause = "No fraud was stopped" if self._approved[0] else "No row is labelled as fraud"
            return [f"{cause}, so there was nothing to retry."]
        if not self._sample_size:
            return ["No honest row came before a stopped fraud, so none could be retried."]
        notes = [
            f"A fraud that was not approved was retried up to {self._tries} times in each way."
            if self._tries > 1
            else "A fraud that was not approved was retried once in each way.",
            f"Cheap fields: {', '.join(map(fields.shown, fields.cheap)) or 'none'}.",
            f"Fixed fields: {', '.join(fields.fixed) or 'none'}.",
            "Move a field with --cheap or --fixed.",
        ]
        if self._sample_size < stopped:
            notes.append(
                f"The figures are estimated from {self._sample_size:,} of {stopped:,} frauds."
            )
        return notes

    def tables(self, rules: Sequence[Rule]) -> list[Table]:
        stopped = self._total_stopped()
        frauds = self._approved + stopped
        totals = {"approved today": self._approved, "stopped today": stopped}
        if not self._sample_size:
            return [self._table("fraud", totals, frauds)] if frauds[0] else []
        totals["stopped today, through after adapting"] = self.through(ANY)
        return [
            self._table("fraud", totals, frauds),
            self._table("through by changing", self._by_way(), stopped),
            self._by_rule(rules),
        ]

    def shares(self) -> dict[str, Floats]:
        """For each way, the shares of the stopped frauds and money that pass.

        NaN if none is stopped.
        """
        stopped = self._total_stopped()
        whole = np.where(stopped > 0, stopped, np.nan)
        return {name: of / whole for name, of in self._by_way().items() if self._sample_size}

    def through(self, way: Way, stopper: int | None = None) -> Floats:
        """The count and money that pass in one way, scaled from the retried frauds to all."""
        if stopper is None:
            return sum((self.through(way, each) for each in self._stopped), _zeros())
        retried = self._retried[stopper]
        shares = self._through[stopper, way] / np.where(retried > 0, retried, 1)
        scaled: Floats = self._stopped[stopper] * shares
        return scaled

    def _total_stopped(self) -> Floats:
        return sum(self._stopped.values(), _zeros())

    def _by_way(self) -> dict[str, Floats]:
        ways: dict[str, Way] = {f"{self._fields.shown(f)} alone": f for f in self._ranked()}
        ways |= {"all at once": ALL, "nothing": NOTHING, "any of these": ANY}
        return {name: self.through(way) for name, way in ways.items()}

    def _ranked(self, stopper: int | None = None) -> list[str]:
        return sorted(self._fields.cheap, key=lambda field: tuple(-self.through(field, stopper)))

    def _table(self, title: str, tallies: Mapping[str, Floats], whole: Floats) -> Table:
        columns = range(2 if whole[1] else 1)
        rows = [
            [name, *(cell for i in columns for cell in (_sum(of[i]), f"{of[i] / whole[i]:.0%}"))]
            for name, of in tallies.items()
        ]
        return Table((title, ">count", ">share", ">amount", ">share")[: len(rows[0])], rows)

    def _by_rule(self, rules: Sequence[Rule]) -> Table:
        names = {rule.number: rule.name for rule in rules} | {MODEL: "the model"}
        rows = []
        for stopper in (number for number in names if number in self._stopped):
            through = self.through(ANY, stopper)
            figures = [*map(_sum, (self.through(EVADED, stopper)[0], *through))]
            best = [f for f in self._ranked(stopper)[:1] if self.through(f, stopper)[0]]
            easiest = self._fields.shown(best[0]) if best else "-"
            found = [*figures, easiest] if self._retried[stopper][0] else ["-"] * 4
            rows.append([names[stopper], _sum(self._stopped[stopper][0]), *found])
        headings = "stopped by", ">count", ">evaded", ">through", ">amount", "easiest change"
        return Table(headings, rows)

    def print(self, rules: Sequence[Rule]) -> None:
        print("\nIf fraudsters adapted:")
        for note in self.notes():
            print(f"  {plain(note)}")
        for table in self.tables(rules):
            print()
            print_table(*table)


def _sum(figure: float) -> str:
    return f"{abs(figure):,.0f}" if figure < 1e15 else f"{figure:.3g}"
