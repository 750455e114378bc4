"""Routes of the crowd pipeline."""

from functools import partial

from trueward.agents.crowd import admin
from trueward.api.routes import Routes
from trueward.streams.events import read_fields

routes = Routes()
_expose = partial(routes.expose, parse=read_fields)  # A body has the limits of an event.
_expose("GET", "/v1/projects", admin.ListProjects)
_expose("GET", "/v1/projects/{project:.+}", admin.GetProject)
_expose("PATCH", "/v1/projects/{project:.+}", admin.SetProject, body="settings")
_expose("DELETE", "/v1/projects/{project:.+}", admin.DeleteProject)
_expose("GET", "/v1/tasks", admin.ListTasks)
_expose("GET", "/v1/tasks/{task:.+}", admin.GetTask)
_expose("GET", "/v1/ranking", admin.GetRanking)
_expose("GET", "/v1/workers", admin.ListWorkers)
_expose("GET", "/v1/workers/{worker:.+}", admin.GetWorker)
_expose("DELETE", "/v1/workers/{worker:.+}", admin.EraseWorker)
_expose("POST", "/v1/assignments", admin.Assign, "submitter")
_expose("GET", "/v1/payments", admin.GetPayments)
_expose("POST", "/v1/payments", admin.ClosePeriod)
