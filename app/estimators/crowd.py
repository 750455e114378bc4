"""The service's crowd model, as a scikit-learn estimator."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, Self, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score, r2_score

from trueward.agents.crowd import leases, payments, quality, tables
from trueward.agents.crowd.offline import OfflineCrowd, check_prior
from trueward.agents.crowd.project import Project
from trueward.agents.crowd.reading import read_columns
from trueward.agents.crowd.results import Leaderboard
from trueward.agents.crowd.settings import CrowdSettings, ProjectSettings
from trueward.agents.reports.events import DEFAULT_PROJECT, OUTCOMES, REPORTS, TASKS, read_name
from trueward.estimators.base import Estimator
from trueward.models.crowd.correlation import Correlation, correlation
from trueward.models.crowd.multi_label import MultiLabel
from trueward.models.crowd.votes import as_shares
from trueward.streams.columnar import as_list
from trueward.streams.events import read_text

_DEFAULTS = ProjectSettings().model_dump()
_NAMES = {"task": "task", "worker": "worker"} | dict.fromkeys(
    ("label", "item", "left", "right"), "label"
)


class CrowdModel(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Consensus, reputations and pay for one project, by the service's own processor.

    Reports are a data frame or a list of dicts with `task`, `worker`, and a `label` or the
    `probability` of a yes, so Crowd-Kit's frames fit as they are. Ids and labels come back as they
    were first given.

    Labels are combined by Dawid and Skene's model. With p[k] the share of class k, and e[w][k, l]
    the chance that worker w reports l when the truth is k,

        P(truth = k | reports y) ∝ p[k] * prod(e[w][k, y[w]] for each worker w on the task)

    Probabilities are combined by a weighted mean of their log-odds. Pay is a surrogate score,
    under which honesty pays best though the truth is never known. In `trueward.models.crowd`, see
    `dawid_skene.DawidSkene`, `forecasts.LogOddsPool` and `scores.score`.

    Args:
        kind: The kind of task, such as "rating". By default the first report's fields say.
        prior: The share of yes that you expect, or a dict of shares by label.
        trust_majority: Assume that the crowd beats chance: by default unless the prior says
            otherwise, if True always, and if False never.
        trust_prior: Let the prior overturn the majority.
        trust_times: Take a report to have arrived at the `time` that it states.
        detect_rings: Find accounts that copy or collude, and count them once.
        rule: How reports are scored. By default `one-over-prior`, or `brier` for probabilities.
        settle_at: The confidence at which a task is settled.
        min_reports: The fewest reports with which a task is settled.
        assignment_cap: The most reports and leases that assignment lets a task have.
        lease: How long an assigned task is held for its worker, as in "10m".
        retire_after: Accepted so that a project's settings fit. Nothing retires here.
        max_reports: The most earlier answers that are kept, for outcomes that are sent late.

    Examples:
        >>> votes = [("t1", "ann", "cat"), ("t1", "bo", "cat"), ("t1", "cy", "dog"),
        ...          ("t2", "ann", "dog"), ("t2", "bo", "dog"), ("t2", "cy", "cat")]
        >>> reports = [dict(task=t, worker=w, label=label) for t, w, label in votes]
        >>> model = CrowdModel(min_reports=3)
        >>> model.fit_predict(reports)
        {'t1': 'cat', 't2': 'dog'}
        >>> [row["worker"] for row in model.workers()]
        ['ann', 'bo', 'cy']
        >>> model
        CrowdModel(min_reports=3)

        With a true label for each report, cross-validation gives the consensus's accuracy. Group
        the folds by task, or a task's own outcome would be among what was learned.

        >>> from sklearn.model_selection import GroupKFold, cross_val_score
        >>> truth, tasks = ["cat"] * 3 + ["dog"] * 3, [row["task"] for row in reports]
        >>> cross_val_score(model, reports, truth, groups=tasks, cv=GroupKFold(2)).tolist()
        [1.0, 1.0]

    References:
        A. P. Dawid and A. M. Skene. Maximum likelihood estimation of observer error-rates using
        the EM algorithm. Applied Statistics 28(1), 1979.

        Y. Liu, J. Wang and Y. Chen. Surrogate scoring rules. EC 2020.
    """

    def __init__(
        self,
        *,
        kind: str | None = _DEFAULTS["kind"],
        prior: float | dict[str, float] | None = _DEFAULTS["prior"],
        trust_majority: bool | None = _DEFAULTS["trust_majority"],
        trust_prior: bool = _DEFAULTS["trust_prior"],
        trust_times: bool = _DEFAULTS["trust_times"],
        detect_rings: bool = _DEFAULTS["detect_rings"],
        rule: str | None = _DEFAULTS["rule"],
        settle_at: float = _DEFAULTS["settle_at"],
        min_reports: int = _DEFAULTS["min_reports"],
        assignment_cap: int = _DEFAULTS["assignment_cap"],
        lease: str = _DEFAULTS["lease"],
        retire_after: str = _DEFAULTS["retire_after"],
        max_reports: int = _DEFAULTS["max_reports"],
    ) -> None:
        self.prior, self.trust_majority, self.trust_prior = prior, trust_majority, trust_prior
        self.kind, self.trust_times, self.rule = kind, trust_times, rule
        self.detect_rings, self.settle_at, self.min_reports = detect_rings, settle_at, min_reports
        self.assignment_cap, self.lease = assignment_cap, lease
        self.retire_after, self.max_reports = retire_after, max_reports

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of their text."""
        model = self._current()
        names = sorted(model._project.kind.class_names(model._project))
        return _as_array([model._as_given("label", name) for name in names])

    def set_params(self, **params: Any) -> Self:
        """Change parameters and keep the reports. A new prior takes full effect at `refine`."""
        if hasattr(self, "settings_"):
            self.settings_ = ProjectSettings.model_validate(self.get_params() | params)
            self._crowd.configure(DEFAULT_PROJECT, self.settings_)
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start afresh from the reports `X`, whose order makes no difference.

        `y` is what is known of the truth: a table of outcomes, with `task` and `label`, or a true
        label for each report, with None or NaN where there is none.
        """
        self._reset()
        self._add(REPORTS, X, is_history=True)
        if y is not None:
            self._add(OUTCOMES, y if _is_table(y) else _outcomes(X, y), is_history=True)
        check_prior(DEFAULT_PROJECT, self.refine()._project)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """Each task's consensus, or each item's score. As in Crowd-Kit, a frame gives a series."""
        if self.fit(X, y)._project.kind.own_file:
            index, name = "item", "agg_score"
            found = {row["item"]: row["score"] for row in self.ranking()}
        else:
            index, name, tasks = "task", "agg_label", self._project.tasks.names
            given = (self._as_given("task", task) for task in tasks)
            found = dict(zip(given, self.predict(tasks).tolist(), strict=True))
        if not hasattr(X, "columns"):
            return found
        return type(X["worker"])([*found.values()], [*found], name=name).rename_axis(index)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take more reports as the service would, at a cost that does not grow with history."""
        outcomes = y if y is None or _is_table(y) else _outcomes(X, y)
        self._started()._add(REPORTS, X)
        return self if outcomes is None else self.resolve(outcomes)

    def resolve(self, outcomes: Any) -> Self:
        """Take a table of outcomes."""
        return self._started()._add(OUTCOMES, outcomes)

    def add_tasks(self, tasks: Any) -> Self:
        """Make tasks known before they have reports, so that they can be assigned."""
        return self._started()._add(TASKS, tasks)

    def refine(self) -> Self:
        """Finish the fit, as an idle service does."""
        self._started()._crowd.finish(DEFAULT_PROJECT)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`, for `X` as in `predict`. An unknown task's are even."""
        project, (model, numbers) = self._current()._project, self._look_up(X)
        consensus, known = model._project.consensus, sorted(project.kind.class_names(project))
        places = {name: k for k, name in enumerate(model._project.kind.class_names(model._project))}
        if not places and model._project.kind.name:
            raise ValueError(
                f"the kind {model._project.kind.option} has no classes; see consensus()"
            )
        found, is_set = (
            consensus.estimates(numbers[numbers >= 0]),
            isinstance(consensus, MultiLabel),
        )
        chances = np.full((len(numbers), found.shape[1]), 0.5)
        chances[numbers >= 0] = found
        chances = chances[:, [places[name] for name in known or sorted(places)]]
        return chances if is_set else as_shares(chances)

    def predict(self, X: Any) -> NDArray[Any]:
        """The consensus for each of some task ids. None for a task with no reports.

        `X` may instead be a table of reports. Each then gets its task's label, by these reports
        together with all that has been learned. The model does not keep them.
        """
        model, numbers = self._look_up(X)
        rows = model._results.tasks(numbers[numbers >= 0])
        kind = model._project.kind
        labels: Iterator[Any] = map(kind.prediction, rows)
        if kind.columns[0] == "label":
            labels = (model._as_given("label", label) for label in labels)
        return _as_array([next(labels) if number >= 0 else None for number in numbers.tolist()])

    def consensus(self) -> list[dict[str, Any]]:
        """A row for each task, as in consensus.csv."""
        model = self._current()
        return model._rows(model._results.tasks(np.arange(len(model._project.tasks))))

    def ranking(self) -> list[dict[str, Any]]:
        """For pairs, a row for each item, as in ranking.csv."""
        model = self._current()
        return model._rows(model._project.kind.own_rows(DEFAULT_PROJECT, model._project))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, or for numbers and ratings, its R²."""
        found = self.predict(X)
        metric = r2_score if found.dtype == float else accuracy_score
        return float(metric(y, found, sample_weight=sample_weight))

    def workers(self) -> list[dict[str, Any]]:
        """A row for each worker, the best first, as in workers.csv."""
        model = self._current()
        leaderboard = Leaderboard(DEFAULT_PROJECT, model._project)
        return model._rows(leaderboard.rows(leaderboard.ranking))

    def correlation(self) -> Correlation | None:
        """How far workers err together, and how many independent ones a task's are worth."""
        return correlation(self._current()._project.consensus)

    def alpha(self) -> float | None:
        """Krippendorff's alpha: 1 if workers always agree, and 0 if only as often as by chance."""
        return quality.alpha_of(self._current()._project)

    def calibration(self) -> quality.Calibration | None:
        """For labels: how the consensus does on gold answers, and whether there are enough."""
        return quality.calibration_of(self._current()._project)

    def confusion(self, worker: Any) -> dict[Any, dict[Any, float]]:
        """A worker's confusion matrix: for each true label, the share of each answer."""
        project, name = self._current()._project, read_name("worker", _plain(worker))
        if name not in project.workers.numbers:
            raise ValueError(f"the worker {worker!r} has no reports")
        if (matrix := quality.confusion_matrix(project, name)) is None:
            raise ValueError("only workers who give labels have a confusion matrix")
        given = partial(self._as_given, "label")
        return {given(k): {given(j): x for j, x in row.items()} for k, row in matrix.items()}

    def close_period(self) -> list[dict[str, Any]]:
        """Each worker's pay since the last call, with adjustments to what was paid before."""
        return self._rows(payments.close_period(self.refine()._project))

    def next_tasks(self, worker: Any, count: int = 1) -> list[Any]:
        """Lease tasks to a worker. A pair is its left and right item."""
        name, now = self._started()._remember("worker", worker), time.time()
        tasks = leases.next_tasks(self._project, name, count, now)
        self._crowd.lease(DEFAULT_PROJECT, now, [(task, name) for task in tasks])
        pairs = (self._project.kind.fields_of(task).values() for task in tasks)
        return [
            tuple(self._as_given("label", item) for item in pair) or self._as_given("task", task)
            for task, pair in zip(tasks, pairs, strict=True)
        ]

    def best_workers(
        self, task: Any, count: int = 1, among: Iterable[Any] | None = None
    ) -> list[Any]:
        """Lease a known task to workers, from `among` if given. A settled task needs none."""
        project, name, now = self._started()._project, self._task_name(task), time.time()
        names = None if among is None else [self._remember("worker", worker) for worker in among]
        workers = leases.best_workers(project, name, count, now, names)
        self._crowd.lease(DEFAULT_PROJECT, now, [(name, worker) for worker in workers])
        return [self._as_given("worker", worker) for worker in workers]

    @property
    def _project(self) -> Project:
        return self._results.project

    def _reset(self) -> None:
        self.settings_ = ProjectSettings.model_validate(self.get_params())
        self._crowd = OfflineCrowd(CrowdSettings(**self.settings_.model_dump()))
        self._results = self._crowd.create(DEFAULT_PROJECT)
        self._given: dict[str, dict[str | None, Any]] = {"task": {}, "worker": {}, "label": {}}

    def _add(self, kind: str, events: Any, *, is_history: bool = False) -> Self:
        if not len(events):
            return self
        columns, now, known = _columns(events), time.time(), self._project.known_kind
        options, rows = columns.get("option", ()), cast(Sequence[int], range(len(events)))
        if kind == REPORTS:
            if not known:
                tables.refuse_split_answers(columns)
            columns, rows = tables.as_reports(columns, known.option if known else None)
        table, made = tables.with_empty_sets(columns), 0.0 if is_history else now
        batch = read_columns(kind, table, len(rows), lambda _: known, made)
        if not batch.refusals and len(set(batch.projects)) > 1:
            raise ValueError("a CrowdModel holds one project, and these rows have several")
        batch = batch._replace(projects=[DEFAULT_PROJECT] * len(rows))
        for row, refusal in self._crowd.add(kind, batch, now, is_history=is_history).items():
            raise ValueError(f"row {rows[row]}: {refusal}")
        others = chain(options, *(columns.get(f, ()) for f in self._project.kind.task_fields))
        for field, given in self._given.items():
            for value in {*columns.get(field, ()), *(others if field == "label" else ())}:
                if type(value) is not str:
                    given.setdefault(read_text(field, value), value)
        return self

    def _look_up(self, X: Any) -> tuple[Self, NDArray[np.intp]]:
        """A model that knows these tasks or reports, and its number for each task, or -1."""
        model, tasks = self._current(), X if hasattr(X, "columns") else list(X)
        if _is_table(tasks):
            model = model.snapshot()._add(REPORTS, tasks, is_history=True).refine()
            names = as_list(model._project.kind.read_tasks(_columns(tasks)))
        else:
            names = list(map(model._task_name, tasks))
        known = model._project.tasks.numbers
        return model, np.array([known.get(name, -1) for name in names], np.intp)

    def _task_name(self, task: Any) -> str:
        kind = self._project.kind
        if kind.task_fields and isinstance(task, tuple):
            return kind.read_task(dict(zip(kind.task_fields, map(_plain, task), strict=True)))
        return read_name("task", _plain(task))

    def _remember(self, field: str, value: Any) -> str:
        self._given[field].setdefault(name := read_name(field, _plain(value)), value)
        return name

    def _as_given(self, field: str, name: str | None) -> Any:
        if name and field == "label" and self._project.kind.label_type is not str:
            return self._project.kind.label_type(name)
        return name and self._given[field].get(name, name)

    def _rows(self, rows: Iterable[msgspec.Struct]) -> list[dict[str, Any]]:
        dicts: list[dict[str, Any]] = msgspec.to_builtins(rows)
        for row in dicts:
            row.pop("project", None)
            if row.get("partners"):
                row["partners"] = [self._as_given("worker", name) for name in row["partners"]]
            row.update({f: self._as_given(_NAMES[f], row[f]) for f in _NAMES.keys() & row})
        return dicts


def _is_table(rows: Any) -> bool:
    return hasattr(rows, "columns") or isinstance(next(iter(rows), None), Mapping)


def _outcomes(reports: Any, truth: Any) -> list[dict[str, Any]]:
    """From a true label for each report."""
    if not len(truth):
        return []
    if isinstance(truth, Mapping) or len(truth) != len(reports):
        raise ValueError("y must be a table of outcomes, or have a true label for each report")
    if any(isinstance(y, list | set | tuple) for y in truth):
        sets = zip(_columns(reports)["task"], truth, strict=True)
        return [
            {"task": task, "labels": y} for task, y in sets if isinstance(y, list | set | tuple)
        ]
    pairs = dict.fromkeys(zip(_columns(reports)["task"], map(_plain, truth), strict=True))
    return [{"task": task, "label": y} for task, y in pairs if read_text("y", y) is not None]


def _as_array(labels: list[Any]) -> NDArray[Any]:
    """scikit-learn's metrics take numbers and booleans only in arrays of their own type."""
    if set(map(type, labels)) in ({int}, {bool}, {float}):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def _columns(events: Any) -> dict[str, Any]:
    if hasattr(events, "columns"):
        events = events.astype(object).where(events.notna(), None)
        columns = {str(name): events[name].tolist() for name in events.columns}
    else:
        rows: list[Mapping[str, Any]] = list(events)
        columns = {name: [_plain(row.get(name)) for row in rows] for name in set().union(*rows)}
    for name in columns.keys() & {"features", "time", "labels"}:
        columns[name] = list(map(_plain, columns[name]))
    return columns


def _plain(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
