"""The base of the models that make a consensus from a crowd's reports, one task at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trueward.models.crowd import arrays, cliques, deadlines, rings
from trueward.models.crowd.agreement import (
    binned,
    interval,
    krippendorffs_alpha,
    nominal,
    with_peers,
)
from trueward.models.crowd.arrays import UNKNOWN, VOID, Arrays, Floats, Indices, Records
from trueward.models.crowd.reputation import Reputations
from trueward.models.crowd.sampling import sample_of
from trueward.models.crowd.scores import Scores

_TASKS_IN_CACHE = 512
_LARGE_TASK = 64
_TASKS_FOR_GLOBALS = 20_000
_REPORTS_PER_GLOBAL_UPDATE, _GROWTH_PER_GLOBAL_UPDATE = 200, 0.15
_REPORTS_SEARCHED, _REPORTS_SEARCHED_IN_STREAM = 150_000, 20_000
_MOST_REPORTS_PER_SEARCH, _REPORTS_SEARCHED_OFTEN = 200_000, 8000
_FEW_OUTCOMES = 5
_CONVERGED = 2e-4  # The mean movement of a task's belief in one pass.


class Consensus(ABC):
    """A project's reports, tasks and workers, by number, and a model that is fitted to them.

    This class stores the reports, and chooses which tasks to visit and when. A subclass is the
    mathematics of one kind of task, and needs only the abstract methods.

    All that a subclass learns must be in `arrays`, which is what is saved. `belief` has a row for
    each task and `seen` a row for each worker, of as many columns as `width_for` asks for.
    """

    has_text_answers: ClassVar[bool] = False
    """Whether a report's value is the position of its answer in `classes`, and not a number."""
    closes_at_outcome: ClassVar[bool] = False
    """Whether even a worker's first answer is late, if it follows the task's outcome."""
    prior_can_overturn: ClassVar[bool] = False
    """Whether `trust_prior` has any effect."""
    _passes_per_global_update: ClassVar[int] = 1
    _most_passes: ClassVar[int] = 60

    def __init__(self, stored: Arrays | None = None) -> None:
        self.classes: Sequence[str] = ()
        """The distinct texts among answers and outcomes. A task's outcome is a position + 1."""
        self.prior: Floats | None = None
        self.trust_prior = False
        self.detect_rings = True
        self.version = object()
        """Replaced by every change."""
        self.arrays = stored or arrays.empty()
        self._index = np.zeros(0, np.int32)
        self._uncounted: tuple[object, Any] = None, np.zeros((2, 0), bool)

    @abstractmethod
    def _learn(self, tasks: Indices) -> None:
        """Estimate these tasks again from their reports, and update their workers.

        Add how far the estimates moved to `totals["moved"]`, and a fit goes on until that is small.
        """

    @abstractmethod
    def estimates(self, tasks: Indices) -> Floats:
        """The consensus on these tasks, a row for each."""

    @abstractmethod
    def reputations(self) -> Reputations:
        """How good each worker is."""

    @abstractmethod
    def score(self, rule: Any, folds: Indices, *, trust_majority: bool) -> Scores:
        """What each report earns. No report may be judged by reports from its worker's fold."""

    @abstractmethod
    def blind_score(self, rule: Any) -> float:
        """What a report that cannot be scored earns."""

    def width_for(self, classes: Sequence[str]) -> int:
        """How many columns `belief` and `seen` need. They have two at least."""
        return 2

    def credit_for(self, reports: Indices) -> tuple[Floats, Floats]:
        """How good these reports were, from 0 to 1, and 1 or 0 for whether that is known."""
        return np.zeros(len(reports)), np.zeros(len(reports))

    def agreement(self, first: Indices, second: Indices) -> Floats:
        """How far the reports at these positions agree, pair by pair, from 0 to 1 for a copy.

        Rings are found by it. It must look at the answers alone, and never at the consensus, and
        should be 1 less a squared distance. A pair may be from two different tasks, which shows
        how far answers agree by chance.
        """
        values = self.arrays.reports["value"]
        if self.has_text_answers:
            return np.asarray(values[first] == values[second], float)
        return np.asarray(1 - np.square(values[first] - values[second]).clip(max=1))

    def distance(self, first: Floats, second: Floats) -> Floats:
        """Between stored answers, pair by pair, for Krippendorff's alpha."""
        return (nominal if self.has_text_answers else interval)(first, second)

    def alpha(self) -> float | None:
        """Krippendorff's alpha: 1 if workers always agree, and 0 if only as often as by chance."""
        tasks, values = (self.view.reports[name].copy() for name in ("task", "value"))
        values = values if self.has_text_answers else binned(values)
        return krippendorffs_alpha(tasks, values, self.distance)

    def peer_agreement(self) -> Floats:
        """Each report's mean `agreement` with the others on its task. NaN if there are none."""
        return with_peers(self.view.reports["task"].copy(), self.agreement)

    def worker_credit(self) -> tuple[Floats, Floats]:
        """The sums of `credit_for`, by worker."""
        workers = self.view.workers
        return workers["credit"], workers["count"]

    def prior_contradicts_majority(self, *, trust_majority: bool) -> bool:
        """Whether it does, and neither outcomes nor the operator have said which is right."""
        return False

    def needs_assumption(self) -> bool:
        """Whether neither outcomes nor the prior show that the crowd beats chance."""
        tasks = self.view.tasks
        return bool(np.count_nonzero(tasks["reports"][tasks["outcome"] > UNKNOWN]) < _FEW_OUTCOMES)

    def prior_fits(self) -> bool:
        """Whether there is a prior, and it describes these reports' classes."""
        return False

    def describe_classes(self, classes: Sequence[str], prior: Floats | None) -> None:
        """Called whenever the classes or the prior may have changed."""
        self.classes, self.prior = classes, prior

    def renumbered(self, labels: Indices, classes: Indices) -> Indices:
        """What tasks' `label` fields become, when class `k` is given the number `classes[k]`."""
        return labels

    def warm_up(self) -> None:  # noqa: B027
        """Compile the kernels that a first report does not reach."""

    def _start(self) -> None:  # noqa: B027
        """Make a first guess, before the passes of a fit."""

    def _insert(self, tasks: Indices, workers: Indices, answers: Floats) -> None:
        arrays.insert(self.arrays, self._index, tasks, workers, answers)

    def _decide(self, tasks: Indices) -> None:
        """Give tasks their state, from the `confidence` that `_learn` gave them.

        A task is published when its state, its confidence or its integer `label` changes.
        """
        arrays.set_states(self.arrays, tasks)

    def _fit_globals(self, sample: Indices) -> None:  # noqa: B027
        """Estimate the parameters that all tasks share, from a sample of those with reports."""

    @property
    def view(self) -> Arrays:
        return arrays.trimmed(self.arrays)

    @property
    def width(self) -> int:
        return int(self.arrays.belief.shape[1])

    def make_room(self, tasks: int, workers: int, reports: int, width: int, features: int) -> None:
        """For this many tasks, workers, columns and features in all, and this many more reports."""
        totals = self.arrays.totals[0]
        totals["tasks"], totals["workers"] = tasks, workers
        self.arrays = arrays.with_room(self.arrays, reports=reports, width=width, features=features)
        if len(self._index) < (slots := 2 * len(self.arrays.reports) + 2):
            self._index = np.zeros(1 << slots.bit_length(), np.int32)
            arrays.fill_index(self.view.reports, self._index)

    def insert(
        self, tasks: Indices, workers: Indices, values: Floats, times: Floats, arrivals: Floats
    ) -> Floats:
        """A report replaces its worker's earlier one, unless it has an earlier time.

        Returns the time, arrival and value of the one that each met; see `arrays.supersede`.
        """
        answers = np.array([times, arrivals, values], float)
        self._insert(tasks, workers, answers)
        return answers

    def restore(
        self, tasks: Indices, workers: Indices, values: Floats, times: Floats, arrivals: Floats
    ) -> None:
        """Replace existing reports, whatever their times."""
        self.arrays.reports["time"][self.find(tasks, workers)] = -np.inf
        self.insert(tasks, workers, values, times, arrivals)

    def find(self, tasks: Indices, workers: Indices) -> Indices:
        """The position of each worker's report on each task, or -1."""
        arrays.find(self.arrays, self._index, tasks, positions := workers.copy())
        return positions

    def are_late(self, reports: Records) -> NDArray[np.bool_]:
        """Whether each of these stored reports is a forecast that followed its outcome."""
        if not self.closes_at_outcome:
            return np.zeros(len(reports), bool)
        answers = reports["task"], reports["time"], reports["arrived"]
        return deadlines.are_late(self.arrays.tasks, *answers, first_forecasts=True)

    def late_on(self, tasks: Indices) -> Records:
        """The forecasts on these tasks, which must differ, that followed their outcomes."""
        found = np.empty(self.arrays.tasks["reports"][tasks].sum(), np.intp)
        count = deadlines.find_late_forecasts(self.arrays, tasks, found)
        return self.arrays.reports[found[:count]]

    def refresh(self, tasks: Indices) -> None:
        self.version = object()
        for start in range(0, len(tasks), _TASKS_IN_CACHE):
            some = tasks[start : start + _TASKS_IN_CACHE]
            arrays.prefetch(self.arrays, some, some.copy())
            self._learn(some)
            self._decide(some)

    def update(self, tasks: Indices) -> Indices:
        """Refresh the tasks that have new reports, and as many older ones. Returns what changed."""
        totals, all_tasks = self.arrays.totals[0], self.arrays.tasks
        older = self._next_tasks(len(tasks))
        # A refresh visits every report, so a large task gets one only now and then.
        tasks = tasks[all_tasks["unseen"][tasks] * _LARGE_TASK >= all_tasks["reports"][tasks]]
        older = older[totals["reports"] % (1 + all_tasks["reports"][older] // _LARGE_TASK) == 0]
        self.refresh(tasks := np.concatenate([tasks, older]))
        due = totals["surveyed"] * (1 + _GROWTH_PER_GLOBAL_UPDATE) + _REPORTS_PER_GLOBAL_UPDATE
        if totals["reports"] > due:
            self._update_globals()
        return self.changes(tasks)

    def refine(self, reports: int) -> tuple[Indices, bool | None]:
        """Go on with a pass over all tasks, for about so many reports.

        Returns what changed and, if the pass has ended, whether the fit has converged.
        """
        totals = self.arrays.totals[0]
        if not totals["cursor"]:
            totals["moved"] = 0
        tasks = self._next_tasks(1 + reports * totals["tasks"] // (1 + totals["reports"]))
        self.refresh(tasks)
        return self.changes(tasks), None if totals["cursor"] else self._update_globals()

    def fit(self) -> None:
        """Fit reports that have never been refreshed, until the estimates converge."""
        everything, self.version = np.arange(self.arrays.totals[0]["tasks"]), object()
        self._start()
        for number in range(1, self._most_passes + 1):
            self.arrays.totals["moved"] = 0
            self._learn(everything)
            is_due = not number % self._passes_per_global_update or self._has_converged()
            if is_due and self._update_globals():
                break
        self._decide(everything)

    def rings_are_due(self) -> bool:
        """Whether enough reports have come since the last search to pay for another."""
        reports, screened = self.arrays.totals[["reports", "screened"]].item()
        gap = screened / 4
        if screened > _REPORTS_SEARCHED_OFTEN:
            gap = max(gap, min(screened, _MOST_REPORTS_PER_SEARCH))
        return bool(reports > screened + gap + _REPORTS_PER_GLOBAL_UPDATE)

    def find_rings(self, *, afresh: bool) -> bool:
        """Search in full, or else briefly for new rings. True if any worker's weight has changed.

        The model must then be fitted anew, since small steps do not undo what a ring has taught it.
        """
        view, size = self.view, _REPORTS_SEARCHED if afresh else _REPORTS_SEARCHED_IN_STREAM
        before, view.totals["screened"] = view.workers["weight"].copy(), len(view.reports)
        if self.detect_rings:
            rings.find_rings(view, self.agreement, self.credit_for, size, afresh=afresh)
        else:
            rings.forget(view.workers)
        self.version = object()
        return bool((view.workers["weight"] != before).any())

    def uncounted(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """By report: whether it repeats its ring's, and whether only a clique has seen its task."""
        view, (known_at, (is_copy, is_unwitnessed)) = self.view, self._uncounted
        if known_at != (at := (self.version, len(view.reports), self.detect_rings)):
            is_copy, is_unwitnessed = np.zeros((2, len(view.reports)), bool)
            if self.detect_rings:
                is_copy[rings.later_copies(view)] = True
                is_unwitnessed = cliques.unwitnessed(view, self.agreement)[view.reports["task"]]
            self._uncounted = at, (is_copy, is_unwitnessed)
        return is_copy, is_unwitnessed

    def changes(self, tasks: Indices) -> Indices:
        """Those of the tasks whose result is worth publishing again. They are marked published."""
        tasks = tasks.copy()
        return tasks[: arrays.keep_changed(self.arrays.tasks, tasks)]

    def _next_tasks(self, count: int) -> Indices:
        totals = self.arrays.totals[0]
        start, end = totals["cursor"], min(totals["cursor"] + count, totals["tasks"])
        totals["cursor"] = end % max(totals["tasks"], 1)
        return np.arange(start, end)

    def _has_converged(self) -> bool:
        totals = self.arrays.totals[0]
        return bool(totals["moved"] <= _CONVERGED * totals["tasks"])

    def _update_globals(self) -> bool:
        """True if nothing has moved since the last time."""
        tasks, totals = self.view.tasks, self.arrays.totals[0]
        answered = np.flatnonzero(tasks["reports"] * (tasks["outcome"] != VOID))
        self._fit_globals(answered[sample_of(len(answered), _TASKS_FOR_GLOBALS)])
        converged, totals["moved"], totals["surveyed"] = self._has_converged(), 0, totals["reports"]
        return converged
