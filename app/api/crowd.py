"""Routes of the crowd pipeline."""

from typing import Any

from aiohttp import web

from trueward.agents.crowd import admin
from trueward.agents.crowd.project_store import list_projects
from trueward.api.routes import Backend, Role, Route, Routes
from trueward.streams.events import read_fields

routes = Routes()


def _add(method: str, path: str, type_: type[admin.Request], role: Role = "operator") -> None:
    async def handle(backend: Backend, request: web.Request) -> object:
        body: dict[str, Any] = {}
        if method in ("POST", "PATCH"):
            body = read_fields(await request.read())
        body = {"settings": body} if method == "PATCH" else body
        asked = type_.read({**request.query, **body, **request.match_info})
        return await backend.ask(admin.REQUEST, asked)

    handle.__doc__ = type_.__doc__
    routes.append(Route(method, path, role, handle))


@routes.add("GET", "/v1/projects")
async def projects(backend: Backend, _: web.Request) -> object:
    """The names of all projects."""
    return await backend.read(list_projects, backend.store.shard_count)


_add("GET", "/v1/projects/{project:.+}", admin.GetProject)
_add("PATCH", "/v1/projects/{project:.+}", admin.SetProject)
_add("DELETE", "/v1/projects/{project:.+}", admin.DeleteProject)
_add("GET", "/v1/tasks", admin.ListTasks)
_add("GET", "/v1/tasks/{task:.+}", admin.GetTask)
_add("GET", "/v1/workers", admin.ListWorkers)
_add("GET", "/v1/workers/{worker:.+}", admin.GetWorker)
_add("DELETE", "/v1/workers/{worker:.+}", admin.EraseWorker)
_add("POST", "/v1/assignments", admin.Assign, "submitter")
_add("GET", "/v1/payments", admin.GetPayments)
_add("POST", "/v1/payments", admin.ClosePeriod)
