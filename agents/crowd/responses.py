"""The types of the answers to the crowd's admin requests."""

from typing import Any, Literal, NotRequired, TypedDict

from trueward.agents.crowd.kinds.pairs import RankedItem
from trueward.agents.crowd.payments import Payment
from trueward.agents.crowd.quality import Calibration
from trueward.agents.crowd.results import WorkerRow
from trueward.models.crowd.correlation import Correlation


class ProjectSummary(TypedDict):
    project: str
    kind: str | None
    classes: list[str]
    warning: str | None
    reports: int
    workers: int
    tasks: dict[str, int]
    refining: bool
    prior_fits: bool
    majority_overturned: bool
    prior_contradicts_majority: bool
    rings: int
    correlation: Correlation | None
    alpha: float | None
    calibration: Calibration | None
    closed_periods: list[str]
    settings: dict[str, Any]


class Deleted(TypedDict):
    project: str
    status: Literal["deleted"]


class Task(TypedDict):
    """The fields of its consensus depend on the project's kind."""

    task: str
    project: str
    state: Literal["needs-reports", "tied", "settled", "resolved", "void", "retired"]
    reports: int
    confidence: NotRequired[float]
    label: NotRequired[str | None]
    labels: NotRequired[list[str] | None]
    value: NotRequired[float | None]
    low: NotRequired[float | None]
    high: NotRequired[float | None]
    left: NotRequired[str]
    right: NotRequired[str]
    probability: NotRequired[float]
    probabilities: NotRequired[dict[str, float]]


class TaskPage(TypedDict):
    total: int
    rows: list[Task]


class RankedWorker(WorkerRow, kw_only=True):
    rank: int
    of: int
    confusion: dict[str, dict[str, float]] | None = None


class WorkerPage(TypedDict):
    total: int
    rows: list[WorkerRow]
    ranks: list[int]


class RankingPage(TypedDict):
    total: int
    rows: list[RankedItem]


class Erased(TypedDict):
    erased_reports: int


class Leased(TypedDict):
    task: str
    worker: str
    expires: float
    left: NotRequired[str]
    right: NotRequired[str]


class PaymentPage(TypedDict):
    total: int
    rows: list[Payment]
    rate: float | None
    assumption: str | None
