"""The OpenAPI document. msgspec and Pydantic make its JSON Schema from the routes' own types."""

import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, get_args

import msgspec
from aiohttp import web
from pydantic import BaseModel

from trueward.agents.access.roles import HOLDERS
from trueward.api.routes import Failure, Route, takes_body

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/"
_TEXT = {"type": "string"}
_FAILURES = {
    "4XX": "Refused, with the cause. For a list of events, the others are stored and answered.",
    "503": "Not now. Sending the request again is safe, unless the route says that it pays again.",
}


def describe(routes: Iterable[Route]) -> Schema:
    paths: dict[str, Schema] = {}
    named: dict[str, Schema] = {}
    for route in routes:
        path = re.sub(r":[^}]*", "", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, path, named)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Trueward", "version": version("trueward")},
        "paths": paths,
        "components": {
            "schemas": named,
            "securitySchemes": {role: {"type": "http", "scheme": "bearer"} for role in HOLDERS},
        },
    }


def _operation(route: Route, path: str, named: dict[str, Schema]) -> Schema:
    takes = _schema(route.takes, named, inline=True) if route.takes else {}
    fields, required = takes.get("properties", {}), takes.get("required", [])
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": fields.pop(name, _TEXT)}
        for name in re.findall(r"{(\w+)}", path)
    ]
    required[:] = [name for name in required if name in fields]
    # An answer of None is sent as a 404, and a response that a handler makes itself is not JSON.
    choices = get_args(route.gives)
    gives = choices[0] if choices[1:] == (type(None),) else route.gives
    is_json = not (isinstance(gives, type) and issubclass(gives, web.StreamResponse))
    failure = _json(_schema(Failure | list[Any], named))
    operation: Schema = {
        "summary": " ".join((route.summary or "").partition("\n\n")[0].split()),
        "security": [{role: []} for role in HOLDERS.get(route.role, ())],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done."} | (_json(_schema(gives, named)) if is_json else {}),
            **{code: {"description": text} | failure for code, text in _FAILURES.items()},
        },
    }
    if route.unavailable:
        operation["responses"]["503"] |= _json(_schema(route.unavailable, named))
    if not takes_body(route.method):
        parameters += [
            {"name": name, "in": "query", "required": name in required, "schema": schema}
            for name, schema in fields.items()
        ]
    elif fields or "properties" not in takes:
        operation["requestBody"] = {"required": True} | _json(takes)
    return operation


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _schema(type_: Any, named: dict[str, Schema], *, inline: bool = False) -> Schema:
    """A type's JSON Schema.

    The types that it mentions are added to `named`. With `inline`, it is not itself a reference.
    """
    if isinstance(type_, tuple):
        return {"anyOf": [_schema(choice, named) for choice in type_]}
    found: dict[str, Schema] = {}

    def of_pydantic(model: type[BaseModel]) -> Schema:
        found[model.__name__] = model.model_json_schema(ref_template=_REFERENCE + "{model}")
        found.update(found[model.__name__].pop("$defs", {}))
        return {"$ref": _REFERENCE + model.__name__}

    [schema], own = msgspec.json.schema_components(
        [type_], schema_hook=of_pydantic, ref_template=_REFERENCE + "{name}"
    )
    found |= own
    if inline and "$ref" in schema:
        schema = found.pop(schema["$ref"].removeprefix(_REFERENCE))
        if config := getattr(type_, "__struct_config__", None):
            schema["properties"].pop(config.tag_field, None)  # Only processes send the tag.
    for name, definition in found.items():
        if named.setdefault(name, definition) != definition:
            raise TypeError(f"the API has two types named {name}")
    return schema
