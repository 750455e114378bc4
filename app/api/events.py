"""The routes that take events."""

import time

from aiohttp import web

from trueward.agents.router import KINDS
from trueward.api.bodies import split_list
from trueward.api.routes import Backend, Handler, Route, Routes, error_body, json_response
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime import metrics

_DURATIONS = metrics.series(
    metrics.timer("http_request_duration_seconds", "Time to answer a POST of events", "kind"), KINDS
)


def _accepting(kind: str) -> Handler:
    async def accept(backend: Backend, request: web.Request) -> web.Response:
        """Store one event, or a list of them, and answer each."""
        started = time.perf_counter()
        try:
            body, now = await request.read(), time.time()
            is_list = body.lstrip().startswith(b"[")
            answers = await backend.submit(
                [Event(kind, b, now) for b in (split_list(body) if is_list else [body])]
            )
        finally:
            _DURATIONS[kind].observe(time.perf_counter() - started)
        refusals = [answer for answer in answers if isinstance(answer, Refusal)]
        for refusal in refusals:
            refusal.__traceback__ = None  # Its frames hold the batch, in a cycle with the refusal.
        parts = [a if isinstance(a, bytes) else error_body(a.field, a.cause) for a in answers]
        status = 200 if not refusals else 409 if all(r.conflict for r in refusals) else 400
        return json_response(status, b"[%b]" % b",".join(parts) if is_list else parts[0])

    return accept


routes = Routes(Route("POST", f"/v1/{kind}", "submitter", _accepting(kind)) for kind in KINDS)


@routes.add("GET", "/v1/fields", "submitter")
async def fields(backend: Backend, _: web.Request) -> object:
    """The fields of a transaction that have a role. Send entities and categories as text."""
    return backend.settings.fraud.field_roles
