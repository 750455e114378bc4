"""What each route takes and gives, in a shorthand for JSON Schema.

A dict is an object, in which a name ending in "?" is optional and "*" stands for any other name.
A list of one shape is an array, a tuple is a choice of shapes, and a set is a choice of words.
"""

from typing import Any, NamedTuple

NUMBER_OR_NULL, TEXT_OR_NULL = (float, None), (str, None)
ID, CELL = (str, int), (str, float, bool, None)
OBJECT = {"*": Any}


class Shape(NamedTuple):
    gives: Any = OBJECT
    takes: Any = None
    query: dict[str, Any] | None = None


ERROR = {"error": {"field": TEXT_OR_NULL, "cause": str}}

_TIME = {"time?": (str, float, None)}
_PROJECT = {"project?": ID}
_ABOUT_A_TASK = {"topic?": CELL, "group?": CELL, "features?": ({"*": CELL}, [CELL], None)}
_PAGE = {"offset?": int, "limit?": int}
_STORED = {"status": {"stored"}}
_DECISION = {
    "id": str,
    "score": float,
    "decision": {"approve", "review", "decline"},
    "model_version": int,
    "status": str,
}
_EXPLAINED = _DECISION | {"label": (int, None), "reasons": [OBJECT], "inputs": {"*": CELL}} | OBJECT
_BACKLOG = Shape(
    {"total": int, "next": TEXT_OR_NULL, "items": [_EXPLAINED]},
    query={"limit?": int, "after?": str},
)
_BUDGET = {"limit": (OBJECT, None), "spent": float, "entries": [OBJECT], **OBJECT}
_COST = {"epsilon": float, "delta?": float}
_DATA = {"rows?": [{"*": CELL}], "stored?": {"transactions", "reports"}, **_PROJECT}
_SERIES = _COST | {"of": str, "every": str, "steps": int, "person": str, **OBJECT}
_SERIES_STATE = _SERIES | {"name": str, "status": str, "latest": (OBJECT, None)}
_CHOICE = {"result": (str, float), "lottery": [OBJECT], "guarantee": str, **OBJECT}
_LIST_ENTRIES = {"field": str, "values": [CELL]}
_STATES = {"needs-reports", "tied", "settled", "resolved", "void"}
_TASK = {
    "task": str,
    "project": str,
    "label": TEXT_OR_NULL,
    "confidence": float,
    "state": _STATES | {"retired"},
    "reports": int,
    "probability?": float,
}
_WORKER = {
    **dict.fromkeys(["worker", "project", "score_status"], str),
    **dict.fromkeys(["reputation", "reputation_low", "reputation_high", "accuracy"], float),
    **dict.fromkeys(["reports", "scored_reports", "outcome_reports"], int),
    "flag": ({"spammer", "contrary"}, None),
    "score": NUMBER_OR_NULL,
}
_PAYMENT = {"worker": str, "reports": int, "unscored": int}
_PAYMENTS = {
    "total": int,
    "rows": [_PAYMENT | dict.fromkeys(["earned", "adjustment", "total"], float)],
    "rate": NUMBER_OR_NULL,
}
_ABOUT_A_PROJECT = {
    "project": str,
    "reports": int,
    "tasks": {"*": int},
    "settings": OBJECT,
} | OBJECT
_STANDING = {"rounds": int} | dict.fromkeys(["brier", "regret", "bound"], NUMBER_OR_NULL)


def _events(event: dict[str, Any], answer: dict[str, Any]) -> Shape:
    return Shape((answer, [answer]), (event, [event]))


SHAPES: dict[str, Shape] = {
    "POST /v1/transactions": _events({"id": ID, **_TIME, "*": CELL}, _DECISION),
    "POST /v1/labels": _events(
        {"id": ID, "label": (bool, int, str), **OBJECT},
        {"id": str, "status": {"joined", "waiting"}},
    ),
    "POST /v1/reports": _events(
        {"task": ID, "worker": ID, "label?": CELL, "probability?": NUMBER_OR_NULL}
        | {**_PROJECT, **_TIME, **_ABOUT_A_TASK, **OBJECT},
        _STORED,
    ),
    "POST /v1/outcomes": _events(
        {"task": ID, "label?": CELL, "void?": bool, **_PROJECT, **_TIME, **OBJECT}, _STORED
    ),
    "POST /v1/tasks": _events({"task": ID, **_PROJECT, **_ABOUT_A_TASK, **OBJECT}, _STORED),
    "GET /v1/fields": Shape({"entities": [str], "categorical": [str], **OBJECT}),
    "GET /v1/transactions/{id}": Shape(_EXPLAINED),
    "GET /v1/fraud/activity": Shape(
        {"span": str, "bucket_seconds": int, "totals": OBJECT, "scores": OBJECT, "series": OBJECT},
        query={"span?": {"quarter-hour", "day", "month"}},
    ),
    "GET /v1/fraud/model": Shape({"members": {"*": float}, "features": [OBJECT], **OBJECT}),
    "GET /v1/fraud/policy": Shape({"rules": [OBJECT], "let_through": float, **OBJECT}),
    "PATCH /v1/fraud/policy": Shape(takes=OBJECT),
    "GET /v1/fraud/thresholds": Shape({"by": {"score", "capacity", "cost"}, **OBJECT}),
    "GET /v1/fraud/lists": Shape(Any),
    "POST /v1/fraud/lists/{list}": Shape(takes=_LIST_ENTRIES),
    "POST /v1/fraud/lists/{list}/remove": Shape(takes=_LIST_ENTRIES),
    "GET /v1/fraud/reviews": _BACKLOG,
    "POST /v1/fraud/reviews/{id}": Shape(
        {"id": str, "label": int}, {"verdict": {"fraud", "honest"}}
    ),
    "GET /v1/fraud/let-through": _BACKLOG,
    "GET /v1/fraud/versions": Shape({"latest": int, "pinned": (int, None), "saved": [OBJECT]}),
    "GET /v1/fraud/versions/{version}": Shape(),
    "POST /v1/fraud/versions": Shape(takes=OBJECT),
    "POST /v1/fraud/versions/{version}/roll-back": Shape(),
    "POST /v1/fraud/erase-entity": Shape({"*": int}, {"field": str, "value": CELL}),
    "GET /v1/projects": Shape([str]),
    "GET /v1/projects/{project}": Shape(_ABOUT_A_PROJECT),
    "PATCH /v1/projects/{project}": Shape(_ABOUT_A_PROJECT, OBJECT),
    "DELETE /v1/projects/{project}": Shape({"project": str, "status": {"deleted"}}),
    "GET /v1/tasks": Shape(
        {"total": int, "rows": [_TASK]}, query=_PROJECT | _PAGE | {"state?": _STATES}
    ),
    "GET /v1/tasks/{task}": Shape(_TASK | {"probabilities?": {"*": float}}, query=_PROJECT),
    "GET /v1/workers": Shape(
        {"total": int, "rows": [_WORKER], "ranks": [int]},
        query=_PROJECT | _PAGE | {"search?": str, "flag?": {"spammer", "contrary"}},
    ),
    "GET /v1/workers/{worker}": Shape(_WORKER | {"rank": int, "of": int}, query=_PROJECT),
    "DELETE /v1/workers/{worker}": Shape({"erased_reports": int}, query=_PROJECT),
    "POST /v1/assignments": Shape(
        [{"task": str, "worker": str, "expires": float}],
        {"worker?": ID, "task?": ID, "count?": int, "among?": [ID], **_PROJECT},
    ),
    "GET /v1/payments": Shape(_PAYMENTS, query=_PROJECT | _PAGE | {"period?": str}),
    "POST /v1/payments": Shape(_PAYMENTS, {"period": ID, "rate?": float, **_PROJECT, **_PAGE}),
    "GET /v1/experts": Shape(
        _STANDING | {"experts": [_STANDING | {"expert": str, "weight": float}], **OBJECT},
        query=_PROJECT | {"limit?": int},
    ),
    "GET /v1/experts/history": Shape(
        [_STANDING | {"time": float, "weights": {"*": float}}], query=_PROJECT
    ),
    "GET /v1/forecasts/{task}": Shape(
        {"task": str, "probability": NUMBER_OR_NULL, **OBJECT}, query=_PROJECT
    ),
    "GET /v1/alarms": Shape([{"id": str, "time": float, "family": str, "stream": str, **OBJECT}]),
    "GET /v1/budget": Shape(_BUDGET),
    "PUT /v1/budget": Shape(_BUDGET, _COST),
    "POST /v1/releases/{kind}": Shape(
        {"value": Any, "cost": _COST, "unit": str, "neighbours": str, **OBJECT},
        _COST | _DATA | {"person?": str, **OBJECT},
    ),
    "POST /v1/plans/{kind}": Shape({"rows": int, **OBJECT}, _COST | {"error": float, **OBJECT}),
    "GET /v1/series": Shape([_SERIES_STATE]),
    "PUT /v1/series/{name}": Shape(_SERIES_STATE, _SERIES),
    "DELETE /v1/series/{name}": Shape(_SERIES_STATE),
    "POST /v1/choices/{kind}": Shape(_CHOICE, _DATA | {"party?": str, "apply?": bool, **OBJECT}),
    "GET /v1/choices": Shape([_CHOICE]),
    "GET /v1/system": Shape(
        {"processes": [OBJECT], "lag": [OBJECT], "history": [OBJECT], **OBJECT}
    ),
    "GET /v1/dead-letters": Shape([{"kind": str, "cause": str, "event": str, **OBJECT}]),
    "GET /v1/demo": Shape({"simulated": bool, **OBJECT}),
    "GET /healthz": Shape({"status": {"ok"}}),
    "GET /readyz": Shape({"status": {"ok"}}),
    "GET /openapi.json": Shape(),
}
"""A route that is not here gives a file or plain text."""
