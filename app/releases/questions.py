"""Strategy-proof decisions from labels that each party gives to points of its own."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from trueward.agents.privacy.terms import Name, Request
from trueward.models.mechanisms import rules, tallies
from trueward.models.mechanisms.tallies import Numbers
from trueward.releases.columns import Columns, Source
from trueward.streams.errors import Refusal

MOST_PARTIES = 20_000
MOST_CUTS = 1000

_MOST_PARTIES_FOR_EXACT = 10
_SAMPLED_ORDERS, _SAMPLED_TURNS = 2000, 300_000
PROOF = "No party can lower its own errors by misreporting labels. "


@dataclass
class Outcome:
    rule: str
    guarantee: str
    ratio: float | None
    parties: list[str]
    candidates: list[Any]
    totals: Numbers
    lottery: rules.Lottery
    chosen: int
    lies: Iterable[tallies.Lie]
    labels: int
    draw: dict[str, Any] = field(default_factory=dict)
    sampled_orders: int | None = None


def lot(seed: str, about: str = "") -> Fraction:
    """A draw from 0 to 1, by SHA-256 of the seed, so that anyone can check it."""
    digest = hashlib.sha256(f"{seed}{about}".encode(errors="replace")).digest()
    return Fraction(int.from_bytes(digest), 2**256)


def drawn(chances: list[Fraction], seed: str) -> int:
    number = lot(seed)
    return next(place for place, reached in enumerate(accumulate(chances)) if number < reached)


class Question(Request):
    kind: ClassVar[str]
    party: Name
    label: Name = "label"
    name: Name | None = None
    seed: Name | None = None
    apply: bool = False

    @property
    def subject(self) -> object:
        """What is chosen among, in a form that the order of the options cannot change."""
        raise NotImplementedError

    def settle(self, data: Columns, seed: str) -> Outcome:
        raise NotImplementedError

    def read(self, source: Source) -> Columns:
        raise NotImplementedError

    def parties(self, data: Columns, usable: Numbers) -> tuple[Numbers, list[str], Numbers]:
        """The rows that count, the parties' names, and the party of each of those rows."""
        codes, names = data.texts[self.party]
        rows = np.flatnonzero(usable & (codes >= 0))
        if not len(rows):
            raise Refusal(None, "no row has a party, a label and all else that this decision needs")
        present = sorted(np.unique(codes[rows]).tolist(), key=names.__getitem__)
        if len(present) > MOST_PARTIES:
            raise Refusal("party", f"has more than {MOST_PARTIES:,} values")
        places = np.zeros(len(names), np.intp)
        places[present] = np.arange(len(present))
        return rows, [names[code] for code in present], places[codes[rows]]


def _binary(data: Columns, column: str) -> Numbers:
    texts = data.texts[column]
    values = texts.as_numbers()
    if len(odd := np.flatnonzero((texts.codes >= 0) & (values != 0) & (values != 1))):
        text = texts.names[texts.codes[odd[0]]]
        raise Refusal(column, f"must be 0 or 1; row {odd[0] + 1} has {text[:40]!r}")
    return values


class Between(Question):
    kind = "between"
    first: Name
    second: Name
    randomised: bool = False

    @property
    def subject(self) -> object:
        return sorted([self.first, self.second]), self.randomised

    def read(self, source: Source) -> Columns:
        return source.read([], [self.party, self.label, self.first, self.second])

    def settle(self, data: Columns, seed: str) -> Outcome:
        table = np.column_stack([_binary(data, c) for c in (self.label, self.first, self.second)])
        rows, names, parties = self.parties(data, ~np.isnan(table).any(1))
        labels, predictions = table[rows, 0], table[rows, 1:]
        errors = tallies.errors_of(parties, labels, predictions, len(names))
        differ = predictions[:, 0] != predictions[:, 1]
        contested = tallies.errors_of(
            parties[differ], labels[differ], predictions[differ], len(names)
        )
        lottery = (rules.squared_weights if self.randomised else rules.weighted_majority)(contested)
        # Laid out by name, or swapping the two would be a second draw.
        by_name = [0, 1] if self.first <= self.second else [1, 0]
        return Outcome(
            rule="squared-weight lottery" if self.randomised else "weighted majority",
            guarantee=PROOF
            + (
                "On average over the draw, the total is at most twice the fewest possible."
                if self.randomised
                else "The total is at most 3 times the fewest possible."
            ),
            ratio=2 if self.randomised else 3,
            parties=names,
            candidates=[self.first, self.second],
            totals=errors.sum(0),
            lottery=lottery,
            chosen=by_name[drawn([lottery[place] for place in by_name], seed)],
            lies=tallies.lies_among(errors, np.ones(len(names), int), parties, predictions),
            labels=len(rows),
            draw={"number": float(lot(seed))} if self.randomised else {},
        )


class Threshold(Question):
    kind = "threshold"
    score: Name = "score"

    @property
    def subject(self) -> object:
        return self.score

    def read(self, source: Source) -> Columns:
        return source.read([self.score], [self.party, self.label])

    def settle(self, data: Columns, seed: str) -> Outcome:
        labels, scores = _binary(data, self.label), data.numbers[self.score].clip(-1e300, 1e300)
        rows, names, parties = self.parties(data, ~np.isnan(labels + scores))
        cuts = tallies.cuts_for(scores[rows], MOST_CUTS)
        errors, below = tallies.errors_at(cuts, parties, labels[rows], scores[rows])
        order = sorted(range(len(names)), key=lambda party: lot(seed, f":{names[party]}"))
        chosen, turns = rules.in_turn(errors, order)
        if len(names) <= _MOST_PARTIES_FOR_EXACT:
            lottery, orders = rules.iterative_dictator(errors), None
        else:
            random = np.random.default_rng(lot(seed).numerator)
            lottery, orders = rules.sampled_dictator(
                errors, _SAMPLED_ORDERS, _SAMPLED_TURNS, random
            )
        return Outcome(
            rule="iterative random dictator",
            guarantee=PROOF + "The expected total of errors is at most O(k²) times the least, "
            "where k is the most labels that one party has. No constant is stated.",
            ratio=None,
            parties=names,
            candidates=cuts.tolist(),
            totals=errors.sum(0),
            lottery=lottery,
            chosen=chosen,
            lies=tallies.lies_on_a_line(errors, below),
            labels=len(rows),
            draw={"order": [names[party] for party in order[:turns]]},
            sampled_orders=orders,
        )
