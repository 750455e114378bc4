"""The requests that read stored transactions: one by its id, those in a queue, or by a search."""

import math
import time
from dataclasses import replace
from typing import Annotated, Literal, NotRequired, TypedDict, TypeVar

from msgspec import Meta

from trueward.agents.admin import Admin, Request
from trueward.agents.fraud.admin import inspection, reasons
from trueward.agents.fraud.admin.erasure import hashes_of
from trueward.agents.fraud.admin.inspection import Explanation
from trueward.agents.fraud.features.values import MASK_PREFIX
from trueward.agents.fraud.policy.schema import override_number
from trueward.agents.fraud.review import cases, ranking
from trueward.agents.fraud.review.requests import analyst_of
from trueward.agents.fraud.search import searching
from trueward.agents.fraud.search.searching import Key, Query, Range
from trueward.agents.fraud.store import review_queue, transaction_store
from trueward.agents.fraud.store.records import DECISIONS, NO_LABEL, Records
from trueward.models.features import cells
from trueward.models.features.rows import number_key
from trueward.streams.errors import Refusal
from trueward.streams.events import read_time

A = TypeVar("A")
Limit = Annotated[int, Meta(ge=1, le=500)]
Score = Annotated[float, Meta(ge=0, le=1)]

_LABELS = {"honest": 0, "fraud": 1, "none": NO_LABEL}


class CaseStep(TypedDict):
    time: float
    analyst: str
    actor: str
    action: str
    note: str


class Claim(TypedDict):
    analyst: str
    until: float
    is_mine: bool


class StoredTransaction(Explanation):
    decided_at: float
    amount: float | None
    expected_loss: float | None
    entities: dict[str, str]
    """Each entity's handle, which stands for its value in a search or a list."""
    analyst: str | None
    """Whose verdict the label is."""
    claim: Claim | None
    case: list[CaseStep]


class ExplainedTransaction(StoredTransaction):
    why: list[str]


def describe(admin: Admin, found: Records, analyst: str | None = None) -> list[StoredTransaction]:
    settings, store, me = admin.settings.fraud, admin.store, analyst_of(analyst)
    explained = inspection.explain_records(settings, store, store.shard_count, found)
    amounts = cells.as_written(cells.column(found.rows, number_key(settings.amount))).tolist()
    claims, described = cases.read_claims(store, found.ids, time.time()), list[StoredTransaction]()
    for row, case in enumerate(cases.read_cases(store, found)):
        if not (known := explained.get(found.ids[row])):
            continue
        amount, claim = None if math.isnan(amounts[row]) else amounts[row], claims[row]
        verdict = case.standing(cases.Labelled.of(found, row))
        sent = ((field, str(known["inputs"].get(field))) for field in settings.entities)
        described.append(
            {
                **known,
                "decided_at": float(found.headers["scored_at"][row]),
                "amount": amount,
                "expected_loss": amount and round(abs(amount) * known["score"], 2),
                "entities": {field: text for field, text in sent if text.startswith(MASK_PREFIX)},
                "analyst": verdict.analyst.name if verdict else None,
                "claim": _claim(claim, me) if claim and known["label"] is None else None,
                "case": list(map(_step, case.steps)),
            }
        )
    return described


def _claim(claim: cases.Claim, me: cases.Analyst) -> Claim:
    return {"analyst": claim.analyst.name, "until": claim.until, "is_mine": claim.analyst == me}


def _step(step: cases.Step) -> CaseStep:
    who = step.analyst
    return CaseStep(
        time=step.time, analyst=who.name, actor=who.actor, action=step.action, note=step.note
    )


class GetDecision(Request[ExplainedTransaction | None], kw_only=True):
    """A stored decision, with why it was made, its inputs, its label and what analysts did."""

    id: str

    def run(self, admin: Admin) -> ExplainedTransaction | None:
        found = transaction_store.read([self.id.encode(errors="replace")], admin.store)
        for each in describe(admin, found):
            why = reasons.in_words(admin.settings.fraud, admin.store, each, each["decided_at"])
            return {**each, "why": why}
        return None


class _Filters(Request[A], kw_only=True):
    limit: Limit = 50
    after: str = ""
    rule: str | None = None
    min_score: Score | None = None
    max_score: Score | None = None
    min_amount: float | None = None
    max_amount: float | None = None

    def query(self) -> Query:
        return Query(
            scores=_range("score", self.min_score, self.max_score),
            amounts=_range("amount", self.min_amount, self.max_amount),
            rule=override_number(self.rule) if self.rule else None,
        )


def _range(name: str, low: float | None, high: float | None) -> Range:
    bounds = -math.inf if low is None else low, math.inf if high is None else high
    if not bounds[0] <= bounds[1]:
        raise Refusal(f"min_{name}", f"must be a number no higher than max_{name}")
    return bounds


class QueuePage(TypedDict):
    total: int
    next: str | None
    items: list[StoredTransaction]
    unranked: NotRequired[int]
    """Reviews that the filters and the order have left out, being too many to read at once."""


class ListReviews(_Filters[QueuePage], kw_only=True):
    """Reviews that await a verdict, the oldest first, or in another `order`: `loss` is the score
    times the amount. `after` is the `next` of an earlier page."""

    order: ranking.Order = "oldest"
    claimed: Literal["me", "others", "nobody"] | None = None
    analyst: str | None = None

    def run(self, admin: Admin) -> QueuePage:
        store, query = admin.store, self.query()
        if self.order == "oldest" and not self.claimed and query == Query():
            page = review_queue.page(
                store, store.shard_count, review_queue.REVIEWS, self.after, self.limit
            )
            return _queue_page(admin, *page, self.analyst)
        claims = cases.all_claims(store, store.shard_count, time.time()) if self.claimed else {}
        if only := self.claimed in ("me", "others"):
            me, mine = analyst_of(self.analyst), self.claimed == "me"
            claims = {id_: claim for id_, claim in claims.items() if (claim.analyst == me) == mine}
        amount, asked = admin.settings.fraud.amount, (self.order, self.after, self.limit)
        ranked = ranking.page(store, store.shard_count, amount, query, (claims, only), *asked)
        found = _queue_page(admin, ranked.entries, ranked.next, ranked.total, self.analyst)
        return {**found, "unranked": ranked.unranked} if ranked.unranked else found


class ListLetThrough(Request[QueuePage], kw_only=True):
    """Would-be declines that were let through, the oldest first."""

    limit: Limit = 50
    after: str = ""

    def run(self, admin: Admin) -> QueuePage:
        store, name = admin.store, review_queue.LET_THROUGH
        return _queue_page(
            admin, *review_queue.page(store, store.shard_count, name, self.after, self.limit)
        )


def _queue_page(
    admin: Admin,
    entries: list[tuple[float, bytes]],
    cursor: str | None,
    total: int,
    analyst: str | None = None,
) -> QueuePage:
    added = {id_: at for at, id_ in entries}
    items = describe(admin, transaction_store.read(list(added), admin.store), analyst)
    for item in items:
        item["decided_at"] = added[item["id"].encode()]
    return {"total": total, "next": cursor, "items": items}


class SearchPage(TypedDict):
    items: list[StoredTransaction]
    next: str | None
    stopped_early: bool
    """The search did all the work that one request may. `next` goes on from where it stopped."""
    searched_back_to: float | None
    indexing: bool
    """The index is being built, so some transactions were left out."""


class SearchTransactions(_Filters[SearchPage], kw_only=True, forbid_unknown_fields=True):
    """Stored transactions that meet every filter, the newest first. An entity is a `field` and its
    `value` or handle. `after` is the `next` of an earlier page."""

    id: str | None = None
    field: str | None = None
    value: str | None = None
    decision: Literal["approve", "review", "decline", "challenge"] | None = None
    label: Literal["fraud", "honest", "none"] | None = None
    since: str | float | None = None
    until: str | float | None = None

    def run(self, admin: Admin) -> SearchPage:
        if bool(self.field) != bool(self.value):
            raise Refusal("value" if self.field else "field", "an entity needs a field and a value")
        since, until = read_time(self.since, "since"), read_time(self.until, "until")
        if since > until:
            raise Refusal("since", "must be no later than until")
        query = replace(
            self.query(),
            times=(
                -math.inf if math.isnan(since) else since,
                math.inf if math.isnan(until) else until,
            ),
            decision=DECISIONS.index(self.decision) if self.decision else None,
            label=_LABELS[self.label] if self.label else None,
            entities=hashes_of(admin, self.field, self.value or "")[1] if self.field else (),
        )
        settings, store = admin.settings.fraud, admin.store
        if self.id:  # One that is pasted often has a space at its end.
            ids = dict.fromkeys(
                each.encode(errors="replace") for each in (self.id, self.id.strip())
            )
            found = searching.among(settings, store, query, list(ids))
        else:
            after = Key.read(self.after) if self.after else None
            found = searching.search(settings, store, store.shard_count, query, after, self.limit)
        return {
            "items": describe(admin, found.records),
            "next": str(found.next) if found.next else None,
            "stopped_early": found.stopped_early,
            "searched_back_to": found.next.time if found.next else None,
            "indexing": found.is_indexing,
        }


class ListEntityTransactions(SearchTransactions, kw_only=True):
    """One entity's transactions, the newest first, with the filters of a search."""
