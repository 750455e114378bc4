"""The decision on a set of points that every party has labelled."""

from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from trueward.agents.privacy.terms import Name, distinct
from trueward.models.mechanisms import rules, tallies
from trueward.models.mechanisms.tallies import Numbers
from trueward.releases.columns import Columns, Source, Texts
from trueward.releases.questions import PROOF, Outcome, Question, drawn, lot
from trueward.streams.errors import Refusal
from trueward.streams.events import read_yes_or_no


def _are_yes_or_no(columns: list[Texts]) -> bool:
    """Whether all the columns hold only yes and no. One with both `f` and `n` holds letters."""
    meanings = [list(map(read_yes_or_no, column.names)) for column in columns]
    return all(None not in found and len(set(found)) == len(found) for found in meanings)


def _by_meaning(column: Texts) -> Texts:
    both = zip(column.names, map(read_yes_or_no, column.names), strict=True)
    return Texts.recoded(column.codes, (n if m is None else str(m) for n, m in both))


class Shared(Question):
    kind = "shared"
    party: Name = "worker"
    point: Name = "task"
    candidates: Annotated[
        list[Name], Field(min_length=1, max_length=1000), AfterValidator(distinct)
    ]
    weights: dict[Name, Annotated[float, Field(ge=0, le=1e12)]] = Field(default={})
    predictions: Any = Field(None, exclude=True)
    """A source with a row for each point, if the candidates' columns are not beside the labels."""

    @property
    def subject(self) -> object:
        return sorted(self.candidates)

    def read(self, source: Source) -> Columns:
        own = [self.party, self.point, self.label]
        if self.predictions is None:
            return source.read([], [*own, *self.candidates])
        if clash := set(own).intersection(self.candidates):
            raise Refusal("candidates", f"{min(clash)!r} is a column of the labels")
        data, theirs = (
            source.read([], own),
            self.predictions.read([], [self.point, *self.candidates]),
        )
        points = theirs.texts[self.point]
        row_of = np.full(len(points.names) + 1, -1)
        row_of[points.codes[points.codes >= 0]] = np.flatnonzero(points.codes >= 0)
        rows = row_of[data.texts[self.point].places_in(points.names)]
        for name in self.candidates:
            column = theirs.texts[name]
            data.texts[name] = column._replace(codes=np.append(column.codes, -1)[rows])
        return data

    def settle(self, data: Columns, seed: str) -> Outcome:
        columns = [data.texts[name] for name in (self.label, *self.candidates)]
        if _are_yes_or_no(columns[1:]):  # By the candidates alone, so that no label can sway it.
            columns = list(map(_by_meaning, columns))
        classes = sorted({name for column in columns for name in column.names})
        table, points = (
            np.column_stack([c.places_in(classes) for c in columns]),
            data.texts[self.point].codes,
        )
        rows, names, parties = self.parties(data, (table >= 0).all(1) & (points >= 0))
        # A party's last label for a point is the one that counts.
        _, last = np.unique((points[rows] * len(names) + parties)[::-1], return_index=True)
        rows, parties = rows[::-1][last], parties[::-1][last]
        labels, predictions = table[rows, 0], table[rows, 1:]
        if ((np.diff(points[rows]) == 0) & np.diff(predictions, axis=0).any(1)).any():
            raise Refusal("candidates", "one of them has two predictions for the same point")
        errors = tallies.errors_of(parties, labels, predictions, len(names))
        weights = self._weights(names)
        chances, ratio = rules.dictator_chances([Fraction(repr(w)) for w in weights.tolist()])
        dictator = drawn(chances, seed)
        is_shared = len(rows) == len(names) * len(np.unique(points[rows]))
        return Outcome(
            rule="random dictator",
            guarantee=PROOF
            + (
                f"On average over the draw, the total is at most {float(ratio):.4g} times the "
                "fewest possible. One draw can be much worse."
                if is_shared
                else "Not every party has labelled every point, so no bound on the total applies."
            ),
            ratio=float(ratio) if is_shared else None,
            parties=names,
            candidates=list(self.candidates),
            totals=weights @ errors,
            lottery=rules.random_dictator(errors, chances),
            chosen=int(errors[dictator].argmin()),
            lies=tallies.lies_among(errors, weights, parties, predictions),
            labels=len(rows),
            draw={
                "number": float(lot(seed)),
                "dictator": names[dictator],
                "chances": dict(zip(names, map(float, chances), strict=True)),
            },
        )

    def _weights(self, names: list[str]) -> Numbers:
        if not self.weights:
            return np.ones(len(names), int)
        if odd := self.weights.keys() ^ set(names):
            raise Refusal("weights", f"must name every party and no other; see {min(odd)!r}")
        if not any(self.weights.values()):
            raise Refusal("weights", "must not all be zero")
        return np.array([self.weights[name] for name in names])
