"""Domain events: what one pipeline tells the others that it has done.

They are the only link between pipelines. The owner calls `state.emit`, and each subscriber handles
the event at once, in the same batch and so in the same commit. They are never stored or sent. One
event covers a whole batch. Those of a project are emitted with its name as their key.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trueward.agents.reports.events import Outcome, Report


class TransactionsScored(NamedTuple):
    """Transactions were scored for the first time."""

    entities: Mapping[str, Sequence[bytes]]
    """For each entity field, the hash of its value in each transaction that has one."""


class LabelledAsFraud(NamedTuple):
    """The label of some transactions has become fraud."""

    entities: Mapping[str, Sequence[bytes]]
    """As in `TransactionsScored`."""


class ReportsAccepted(NamedTuple):
    """A project of any kind has stored reports. Some may be repeats."""

    project: str
    reports: Sequence[Report]


class ReportsCredited(NamedTuple):
    """Reports were compared with their tasks' outcomes. Some may have been before."""

    project: str
    credits: Mapping[tuple[str, str], float]
    """From 0 to 1, by task and worker."""
    guess: float
    """The credit that a guess earns."""


class Timeline(NamedTuple):
    """The forecasts on some tasks that have outcomes, as columns, each task's in order of time.

    A task on which all were made at the opening is left out.
    """

    tasks: Sequence[bytes] = ()
    workers: Sequence[str] = ()
    probabilities: Sequence[float] = ()
    starts: Sequence[float] = ()
    """For each forecast, the share of its task's open time that had passed when it was made."""


class ForecastsAccepted(NamedTuple):
    """A forecasting project has stored reports."""

    project: str
    reports: Sequence[Report]
    arrivals: Sequence[float] = ()
    """When each report reached the service. If empty, the reports' own times are believed."""
    timeline: Timeline = Timeline()


class ForecastsResolved(NamedTuple):
    """A project that has forecasts, or no reports yet, has stored outcomes of yes, no or void."""

    project: str
    outcomes: Sequence[Outcome]
    corrections: Sequence[Report] = ()
    """Reports to replace forecasts that an outcome shows were late. A None withdraws one."""
    timeline: Timeline = Timeline()


class WorkerErased(NamedTuple):
    project: str
    worker: str


class ProjectDeleted(NamedTuple):
    project: str
