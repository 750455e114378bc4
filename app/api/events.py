"""The routes that take events."""

import time
from collections.abc import Awaitable
from itertools import islice
from typing import Any, Literal, NotRequired, TypedDict

from aiohttp import web

from trueward.agents.fraud.selection import Selector
from trueward.agents.fraud.store.records import Decision
from trueward.agents.router import KINDS
from trueward.api.bodies import split_list
from trueward.api.routes import (
    SKIPPED,
    Failure,
    Handler,
    Route,
    Routes,
    Service,
    Submit,
    error_body,
    failure,
    json_response,
    try_again,
)
from trueward.streams.errors import Refusal, Unavailable
from trueward.streams.events import Event
from trueward.streams.runtime import metrics

_DURATIONS = metrics.series(
    metrics.timer("http_request_duration_seconds", "Time to answer a POST of events", "kind"), KINDS
)

# The pipelines read events by hand, for speed, so these types only describe them.
Id = str | int
Cell = str | float | bool | None


class Transaction(TypedDict):
    """Every other field is a feature: a number, text, a boolean, null, an object or a list."""

    id: Id
    time: NotRequired[str | float | None]


class Label(TypedDict):
    id: Id
    label: bool | int | str
    source: NotRequired[str | None]
    force: NotRequired[bool]
    time: NotRequired[str | float | None]


class _AboutATask(TypedDict):
    project: NotRequired[Id]
    topic: NotRequired[Cell]
    group: NotRequired[Cell]
    features: NotRequired[dict[str, Cell] | list[Cell] | None]


class NewTask(_AboutATask):
    task: Id


class Report(_AboutATask):
    """It has the answer of one kind of task. A pair has `left` and `right` in place of `task`."""

    task: NotRequired[Id]
    worker: Id
    task_kind: NotRequired[str]
    label: NotRequired[Cell]
    labels: NotRequired[list[Cell] | str]
    value: NotRequired[float | str]
    left: NotRequired[Id]
    right: NotRequired[Id]
    probability: NotRequired[float | None]
    probabilities: NotRequired[dict[str, float]]
    time: NotRequired[str | float | None]


class Outcome(TypedDict):
    task: Id
    project: NotRequired[Id]
    label: NotRequired[Cell]
    labels: NotRequired[list[Cell] | str]
    value: NotRequired[float | str]
    void: NotRequired[bool]
    time: NotRequired[str | float | None]


class LabelReceipt(TypedDict):
    id: str
    status: Literal["joined", "waiting", "overruled"]


class Receipt(TypedDict):
    status: Literal["stored"]


class NotStored(Failure):
    """`provisional` has decisions from memory. They are not stored, and a retry's may differ."""

    provisional: NotRequired[Decision | list[Any]]


_TYPES = {
    "transactions": (Transaction, Decision),
    "labels": (Label, LabelReceipt),
    "reports": (Report, Receipt),
    "outcomes": (Outcome, Receipt),
    "tasks": (NewTask, Receipt),
}


def _submit(
    service: Service, submit: Submit, events: list[Event]
) -> Awaitable[list[bytes | Refusal]]:
    selector = service.settings.fraud.selector
    return _submit_selected(selector, submit, events) if selector else submit(events)


async def _submit_selected(
    selector: Selector, submit: Submit, events: list[Event]
) -> list[bytes | Refusal]:
    """Submit the transactions and labels that are selected from each event.

    An event that holds several is answered by its first refusal, or else by all their answers.
    """
    groups = list(map(selector.select, events))
    answers = iter(await submit([event for group in groups for event in group]))
    return [_together(group, list(islice(answers, len(group)))) for group in groups]


def _together(events: list[Event], answers: list[Any]) -> bytes | Refusal:
    if refusals := [answer for answer in answers if isinstance(answer, Refusal)]:
        return refusals[0]
    decisions = [a for event, a in zip(events, answers, strict=True) if event.kind != "labels"]
    shown: list[bytes] = decisions or answers or [SKIPPED]
    return shown[0] if len(shown) == 1 else b'{"items":[%b]}' % b",".join(shown)


def _accepting(kind: str) -> Handler:
    async def accept(service: Service, request: web.Request) -> web.Response:
        started = time.perf_counter()
        try:
            body, now = await request.read(), time.time()
            is_list = body.lstrip().startswith(b"[")
            events = [Event(kind, b, now) for b in (split_list(body) if is_list else [body])]
            return _respond(await _submit(service, service.submit, events), is_list)
        except Unavailable as error:
            if kind != "transactions":
                raise
            cause = try_again(error)  # The error itself would keep the events from being freed.
        finally:
            _DURATIONS[kind].observe(time.perf_counter() - started)
        return await _provisionally(service, events, is_list, cause)

    return accept


async def _provisionally(
    service: Service, events: list[Event], is_list: bool, cause: str
) -> web.Response:
    try:
        answers = await _submit(service, service.provisional, events)
    except Unavailable:
        return failure(503, cause)
    if not is_list and isinstance(answers[0], Refusal):
        return _respond(answers, is_list)
    error = error_body(None, cause).removesuffix(b"}")
    return json_response(503, b'%b,"provisional":%b}' % (error, _body(answers, is_list)))


def _respond(answers: list[bytes | Refusal], is_list: bool) -> web.Response:
    refusals = [answer for answer in answers if isinstance(answer, Refusal)]
    for refusal in refusals:
        refusal.__traceback__ = None  # Its frames hold the batch, in a cycle with the refusal.
    status = 200 if not refusals else 409 if all(r.conflict for r in refusals) else 400
    return json_response(status, _body(answers, is_list))


def _body(answers: list[bytes | Refusal], is_list: bool) -> bytes:
    parts = [a if isinstance(a, bytes) else error_body(a.field, a.cause) for a in answers]
    return b"[%b]" % b",".join(parts) if is_list else parts[0]


def _route(kind: str, event: Any, answer: Any) -> Route:
    summary = "Store one event, or a list of them, and answer each."
    takes, gives = event | list[event], answer | list[answer]
    route = Route("POST", f"/v1/{kind}", "submitter", _accepting(kind), summary, takes, gives)
    return route._replace(unavailable=NotStored) if kind == "transactions" else route


routes = Routes(_route(kind, *_TYPES[kind]) for kind in KINDS)


@routes.add("GET", "/v1/fields", "submitter")
async def fields(service: Service, _: web.Request) -> dict[str, list[str] | str]:
    """The fields of a transaction that have a role. Send entities and categories as text."""
    fraud = service.settings.fraud
    selected: dict[str, list[str] | str] = {"events": "selected"} if fraud.selector else {}
    return fraud.field_roles | fraud.field_names | selected
