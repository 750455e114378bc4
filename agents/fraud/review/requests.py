"""What an analyst can do with a transaction. Its shard's owner does each in one commit."""

from typing import Annotated, Literal, NamedTuple, TypedDict, TypeVar

import msgspec
import numpy as np

from trueward.agents.admin import OwnerRequest, answer_request
from trueward.agents.audit.calls import current_actor, record_change
from trueward.agents.fraud.labelling import Labelling
from trueward.agents.fraud.labels import ANALYST, Label, read_label
from trueward.agents.fraud.review import cases
from trueward.agents.fraud.review.cases import Analyst, Case, Claim, Labelled, Step, Verdict
from trueward.agents.fraud.store.records import DECISIONS, NO_LABEL, REVIEW, Records
from trueward.streams.errors import Refusal
from trueward.streams.events import MAX_NAME_CHARACTERS, Event
from trueward.streams.personal import redacted
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import Answer, State

REVIEW_REQUEST = "review-request"
MOST_NOTES, NOTE_CHARACTERS = 100, 2000

_RETRY_SECONDS = 120

A = TypeVar("A")
Note = Annotated[str, msgspec.Meta(max_length=NOTE_CHARACTERS)]


def analyst_of(stated: str | None) -> Analyst:
    """The analyst who is calling. Only those who share a key or a token may state a name."""
    actor = current_actor().name
    return Analyst(((stated or "").strip() if ":" in actor else "") or actor, actor)


class _Open(NamedTuple):
    """One transaction, as a request finds it."""

    record: Records
    case: Case
    claim: Claim | None
    analyst: Analyst
    labelling: Labelling
    state: State

    @property
    def id(self) -> bytes:
        return self.record.ids[0]

    @property
    def rival_claim(self) -> Claim | None:
        """Another analyst's claim, if there is one. A label ends the review, and so the claim."""
        is_live = self.record.headers["label"][0] == NO_LABEL
        return self.claim if is_live and self.claim and self.claim.analyst != self.analyst else None

    @property
    def notes(self) -> int:
        return sum(bool(step.note) for step in self.case.steps)

    def log(self, step: Step) -> None:
        """Add a step to the case, unless it is the last one sent again after a lost answer."""
        steps, notes = self.case.steps, self.notes
        is_recent = steps and step.time < steps[-1].time + _RETRY_SECONDS
        if is_recent and msgspec.structs.replace(steps[-1], time=step.time) == step:
            steps.pop()
        steps.append(step)
        if step.note:  # Not its text, which must end with the transaction.
            record_change({"notes": notes}, {"notes": self.notes})
        cases.save_case(self.id, self.case, self.state)

    def checked_note(self, note: str | None) -> str:
        if (note := (note or "").strip()) and self.notes >= MOST_NOTES:
            raise Refusal("note", f"a transaction holds at most {MOST_NOTES} notes")
        return redacted(note)


class _OnTransaction(OwnerRequest[A], kw_only=True, forbid_unknown_fields=False):
    kind = REVIEW_REQUEST
    writes = True
    id: str
    analyst: Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARACTERS)] | None = None

    def shard(self, shards: Shards) -> int:
        return shards.of(self.id.encode())

    def act(self, on: _Open) -> A:
        raise NotImplementedError


class Judged(TypedDict):
    id: str
    label: int


class GiveVerdict(_OnTransaction[Judged | None], kw_only=True):
    """Give a `verdict` of "fraud" or "honest", which becomes the label. It takes `overrule` to go
    against another analyst's verdict or claim, and `force` to go against a reported fraud too."""

    verdict: str | bool | float | None = None
    note: Note | None = None
    force: bool = False
    overrule: bool = False
    if_unlabelled: bool = False
    """Refuse if the transaction has another label, which the analyst cannot have seen."""
    hold: bool = False
    """Let a minute pass before the model learns it, so that an undo leaves no trace."""

    def __post_init__(self) -> None:
        try:
            self.verdict = read_label(self.verdict)
        except Refusal:
            raise Refusal("verdict", 'must be "fraud" or "honest"') from None

    def act(self, on: _Open) -> Judged:
        label, before, state = read_label(self.verdict), Labelled.of(on.record), on.state
        standing, note = on.case.standing(before), on.checked_note(self.note)
        is_repeat = standing and standing.analyst == on.analyst and before.label == label
        after = before
        if not is_repeat or self.force > before.forced:
            if not (self.overrule or self.force):
                self._refuse_conflicts(on, before, standing)
            given = Label(on.id, label, Event("labels", b"", state.now), ANALYST, self.force)
            if given.against(Label.standing_in(on.record, 0), state.now).overrules(given):
                source = before.source or "an earlier label"
                cause = f"this is labelled {_word(before)} by {source}, which only a forced verdict"
                raise Refusal("verdict", f"{cause} overrules", conflict=True)
            on.labelling.accept([given], state, self.hold)
            after = Labelled.of(on.labelling.transaction_store.find([on.id], state))
            on.case.verdicts.append(Verdict(on.analyst, before, after))
        _audit(before, after, on)
        if note or not is_repeat:
            on.log(Step(state.now, on.analyst, "fraud" if label else "honest", note))
        cases.save_case(on.id, on.case, state)
        cases.save_claim(on.id, None, state)
        return {"id": self.id, "label": label}

    def _refuse_conflicts(self, on: _Open, before: Labelled, standing: Verdict | None) -> None:
        if standing and (standing.analyst != on.analyst or self.if_unlabelled):
            raise _conflict(f"{standing.analyst.name} has already judged this {_word(before)}")
        if self.if_unlabelled and before.label != NO_LABEL:
            raise _conflict(f"this has just been labelled {_word(before)}")
        if claim := on.rival_claim:
            raise _conflict(f"{claim.analyst.name} has claimed this")


class Undone(TypedDict):
    id: str
    label: int | None


class UndoVerdict(_OnTransaction[Undone | None], kw_only=True):
    """Take back the last verdict, and restore the label before it. A review that is left with none
    returns to the queue. It takes `overrule` to undo another analyst's."""

    overrule: bool = False
    verdict: Literal["fraud", "honest"] | None = None
    """The verdict to undo. With it, a repeat of the request cannot undo the one before."""

    def act(self, on: _Open) -> Undone:
        before, steps = Labelled.of(on.record), on.case.steps
        standing = on.case.standing(before) if self.verdict in (None, _word(before)) else None
        has_undone = steps and (steps[-1].analyst, steps[-1].action) == (on.analyst, "undo")
        is_ours = standing and (standing.analyst == on.analyst or self.overrule)
        if standing and is_ours:
            self._restore(on, on.case.verdicts.pop().before)
            on.log(Step(on.state.now, on.analyst, "undo"))
        elif standing and not has_undone:
            raise _conflict(f"this verdict is {standing.analyst.name}'s")
        elif not has_undone:
            cause = "a later label has replaced it" if on.case.verdicts else "none has been given"
            raise Refusal("id", f"there is no verdict to undo: {cause}", conflict=True)
        _audit(before, after := Labelled.of(on.record), on)
        return {"id": self.id, "label": None if after.label == NO_LABEL else after.label}

    def _restore(self, on: _Open, earlier: Labelled) -> None:
        record, labelling = on.record, on.labelling
        record.sources[0], record.headers["forced"] = earlier.stored_source, earlier.forced
        if earlier.label == NO_LABEL:
            labelling.withdraw(record, earlier.learned, on.state)
        else:
            labels = np.array([earlier.label], np.int8)
            labelling.join(record, labels, earlier.labelled_at, on.state, by_analyst=True)
        labelling.transaction_store.save(record, on.state)


class Noted(TypedDict):
    id: str
    note: str


class AddNote(_OnTransaction[Noted | None], kw_only=True):
    """Add a `note` to a transaction. Personal values in it are masked."""

    note: Note

    def act(self, on: _Open) -> Noted:
        if not (note := on.checked_note(self.note)):
            raise Refusal("note", "is empty")
        on.log(Step(on.state.now, on.analyst, "note", note))
        return {"id": self.id, "note": note}


class Claimed(TypedDict):
    id: str
    until: float | None


class ClaimReview(_OnTransaction[Claimed | None], kw_only=True):
    """Claim a waiting review for 15 minutes, or renew the claim. `overrule` takes another's."""

    overrule: bool = False

    def act(self, on: _Open) -> Claimed:
        header = on.record.headers[0]
        if header["label"] != NO_LABEL or DECISIONS[header["decision"]] != REVIEW:
            raise Refusal("id", "is not waiting for a verdict", conflict=True)
        return self._set(on, Claim(on.analyst, on.state.now + cases.CLAIM_SECONDS))

    def _set(self, on: _Open, claim: Claim | None) -> Claimed:
        if (rival := on.rival_claim) and not self.overrule:
            raise _conflict(f"{rival.analyst.name} has claimed this")
        record_change(*({"claim": each and each.analyst.name} for each in (on.claim, claim)))
        cases.save_claim(on.id, claim, on.state)
        return {"id": self.id, "until": claim.until if claim else None}


class ReleaseReview(ClaimReview, kw_only=True):
    """Give up a claim. `overrule` ends another analyst's."""

    def act(self, on: _Open) -> Claimed:
        return self._set(on, None)


_AnyRequest = GiveVerdict | UndoVerdict | AddNote | ClaimReview | ReleaseReview


def process(event: Event, labelling: Labelling, state: State) -> Answer:
    def respond(request: _AnyRequest) -> object:
        if not (record := labelling.transaction_store.find([request.id.encode()], state)).ids:
            return None
        [case], [claim] = (
            cases.read_cases(state, record),
            cases.read_claims(state, record.ids, state.now),
        )
        return request.act(
            _Open(record, case, claim, analyst_of(request.analyst), labelling, state)
        )

    return answer_request(event, state, _AnyRequest, respond)


def _conflict(cause: str) -> Refusal:
    return Refusal("overrule", cause, conflict=True)


def _word(labelled: Labelled) -> str | None:
    return {0: "honest", 1: "fraud"}.get(labelled.label)


def _audit(before: Labelled, after: Labelled, on: _Open) -> None:
    old, new = ({"label": _word(each), "source": each.source or None} for each in (before, after))
    is_named = on.analyst.name != on.analyst.actor
    record_change(old, new | {"analyst": on.analyst.name} if is_named else new)
