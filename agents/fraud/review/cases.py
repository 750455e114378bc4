"""A transaction's *case* is what analysts have done with it. A *claim* says who works on it."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import msgpack

from trueward.agents.fraud.labels import source_in
from trueward.agents.fraud.store.records import Records
from trueward.streams.runtime.state import State, Store, Table

CASES, CLAIMS = Table("review-cases"), Table("review-claims")
CLAIM_SECONDS = 15 * 60
MOST_STEPS = 200

_SWEEP_SECONDS = 60
_SWEPT_PER_TURN = 500


class Analyst(msgspec.Struct, frozen=True):
    name: str
    actor: str
    """The caller as the service knows them. With a shared key, `name` is what they say."""


class Step(msgspec.Struct):
    time: float
    analyst: Analyst
    action: Literal["fraud", "honest", "undo", "note"]
    note: str = ""


class Labelled(msgspec.Struct):
    """What a record says of its label."""

    label: int
    stored_source: str
    forced: bool
    labelled_at: float
    learned: int

    @classmethod
    def of(cls, found: Records, row: int = 0) -> "Labelled":
        label, forced, at, learned = (
            found.headers[name][row].item()
            for name in ("label", "forced", "labelled_at", "learned")
        )
        return cls(label, found.sources[row], forced, at, learned)

    @property
    def source(self) -> str:
        return source_in(self.stored_source)


class Verdict(msgspec.Struct):
    analyst: Analyst
    before: Labelled
    after: Labelled


class Case(msgspec.Struct):
    """What analysts have done with one transaction."""

    scored_at: int
    steps: list[Step] = []
    verdicts: list[Verdict] = []
    """The verdicts that have not been undone. Each replaced the one before it."""

    def standing(self, now: Labelled) -> Verdict | None:
        """The last verdict, unless a label has come since."""
        if not self.verdicts:
            return None
        given = self.verdicts[-1].after
        is_same = (given.label, given.stored_source) == (now.label, now.stored_source)
        return (
            self.verdicts[-1] if is_same and abs(given.labelled_at - now.labelled_at) < 1 else None
        )


class Claim(msgspec.Struct):
    analyst: Analyst
    until: float


def read_cases(source: State | Store, found: Records) -> list[Case]:
    """Each record's case. One left by an earlier transaction with the same id is ignored."""
    stored = zip(source.get(CASES, found.ids), found.headers["scored_at"].tolist(), strict=True)
    cases = [(_decode_case(case) if case else None, at) for case, at in stored]
    return [case if case and case.scored_at == at else Case(at) for case, at in cases]


def save_case(id_: bytes, case: Case, state: State) -> None:
    del case.verdicts[:-MOST_STEPS]
    while len(case.steps) > MOST_STEPS:  # Notes are the last to go.
        case.steps.remove(next((step for step in case.steps if not step.note), case.steps[0]))
    state.put(CASES, [(id_, msgpack.encode(case))])


def read_claims(source: State | Store, ids: Sequence[bytes], now: float) -> list[Claim | None]:
    claims = (_decode_claim(stored) if stored else None for stored in source.get(CLAIMS, ids))
    return [claim if claim and claim.until > now else None for claim in claims]


def all_claims(store: Store, shard_count: int, now: float) -> dict[bytes, Claim]:
    tables = (store.get_all(Table(CLAIMS.name, shard)) for shard in range(shard_count))
    claims = {id_: _decode_claim(stored) for table in tables for id_, stored in table.items()}
    return {id_: claim for id_, claim in claims.items() if claim.until > now}


def save_claim(id_: bytes, claim: Claim | None, state: State) -> None:
    state.put(CLAIMS, [(id_, msgpack.encode(claim) if claim else None)])


def erase(ids: Sequence[bytes], state: State) -> None:
    state.delete(CASES, ids)
    state.delete(CLAIMS, ids)


class Sweeper:
    """Deletes claims that have lapsed, and the cases of transactions that have expired."""

    def __init__(self) -> None:
        self._cursors: dict[Table, int] = {}
        self._due: list[Table] = []
        self._sweep_at = 0.0

    def step(self, state: State, scored_by: float) -> bool:
        """Sweep a part of one table. True if more is to be done."""
        if not self._due and state.now >= self._sweep_at:
            self._sweep_at = state.now + _SWEEP_SECONDS
            self._due = [Table(t.name, s) for t in (CASES, CLAIMS) for s in state.shards.owned]
        if self._due:
            table = self._due.pop()
            cursor, found = state.store.scan(table, self._cursors.get(table, 0), _SWEPT_PER_TURN)
            self._cursors[table], spread = cursor, Table(table.name)
            if spread == CASES:
                old = {i for i, case in found.items() if _decode_case(case).scored_at <= scored_by}
            else:
                old = {i for i, claim in found.items() if _decode_claim(claim).until <= state.now}
            if old:
                state.delete(spread, old - state.writes[spread].keys())
            if old and cursor:
                self._due.append(table)
        return bool(self._due)


_decode_case, _decode_claim = msgpack.Decoder(Case).decode, msgpack.Decoder(Claim).decode
