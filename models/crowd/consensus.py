"""A project's tasks and workers, by number, with the consensus kept up to date."""

import numpy as np
from numpy.typing import NDArray

from trueward.models.crowd import arrays, dawid_skene, deadlines, forecasts
from trueward.models.crowd.arrays import UNKNOWN, VOID, Arrays, Floats, Indices, Records
from trueward.models.crowd.label_switching import Evidence, Facts, Naming, common_classes, rarity
from trueward.models.crowd.sampling import sample_of

_TASKS_IN_CACHE = 512
_LARGE_TASK = 64
_TASKS_IN_A_SURVEY = 20_000
_REPORTS_PER_SURVEY, _GROWTH_PER_SURVEY = 200, 0.15
_PRIOR_IN_TASKS = 10.0
_MOST_PASSES = 60
_AT_REST = 2e-4  # The mean movement of a task's belief in one pass.


class Consensus:
    def __init__(self, *, of_forecasts: bool, stored: Arrays | None = None) -> None:
        self.of_forecasts = of_forecasts
        self.prior: Floats | None = None
        self.trust_prior = False
        self.version = object()
        """Replaced by every change."""
        self.arrays = stored or arrays.empty()
        self._index = np.zeros(0, np.int32)
        self._kernels = forecasts if of_forecasts else dawid_skene

    @property
    def view(self) -> Arrays:
        return arrays.trimmed(self.arrays)

    @property
    def width(self) -> int:
        return int(self.arrays.belief.shape[1])

    def make_room(
        self, tasks: int, workers: int, reports: int, classes: int, features: int
    ) -> None:
        """For this many tasks, workers, classes and features in all, and this many more reports."""
        whole = self.arrays.whole[0]
        whole["tasks"], whole["workers"] = tasks, workers
        self.arrays = arrays.with_room(
            self.arrays, reports=reports, classes=classes, features=features
        )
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
        self._kernels.insert(self.arrays, self._index, tasks, workers, answers, self._scratch())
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
        if not self.of_forecasts:
            return np.zeros(len(reports), bool)
        answers = reports["task"], reports["time"], reports["arrived"]
        return deadlines.are_late(self.arrays.tasks, *answers, first_forecasts=True)

    def late_on(self, tasks: Indices) -> Records:
        """The forecasts on these tasks, which must differ, that followed their outcomes."""
        found = np.empty(self.arrays.tasks["reports"][tasks].sum(), np.intp)
        count = deadlines.find_late_forecasts(self.arrays, tasks, found)
        return self.arrays.reports[found[:count]]

    def refresh(self, tasks: Indices, *, learn: bool = True, decide: bool = True) -> None:
        prior = np.ones(self.width) if self.prior is None else 1 + _PRIOR_IN_TASKS * self.prior
        self.version = object()
        scratch, step = self._scratch(), _TASKS_IN_CACHE if learn and decide else len(tasks) + 1
        for start in range(0, len(tasks), step):
            some = tasks[start : start + step]
            if learn and decide:
                arrays.bring_near(self.arrays, some, some.copy())
            if learn:
                self._kernels.refresh(self.arrays, some, prior, scratch)
            if decide:
                self._kernels.decide(self.arrays, some, prior, scratch)

    def absorb(self, tasks: Indices) -> Indices:
        """Refresh the tasks that have new reports, and as many older ones. Returns what changed."""
        whole, all_tasks = self.arrays.whole[0], self.arrays.tasks
        older = self._next_tasks(len(tasks))
        # A refresh visits every report, so a large task gets one only now and then.
        tasks = tasks[all_tasks["unseen"][tasks] * _LARGE_TASK >= all_tasks["reports"][tasks]]
        older = older[whole["reports"] % (1 + all_tasks["reports"][older] // _LARGE_TASK) == 0]
        self.refresh(tasks := np.concatenate([tasks, older]))
        if whole["reports"] > whole["surveyed"] * (1 + _GROWTH_PER_SURVEY) + _REPORTS_PER_SURVEY:
            self._survey()
        return self.changes(tasks)

    def refine(self, reports: int) -> tuple[Indices, bool | None]:
        """Go on with a pass over all tasks, for about so many reports.

        Returns what changed and, if the pass has ended, whether all is at rest.
        """
        whole = self.arrays.whole[0]
        if not whole["cursor"]:
            whole["moved"] = 0
        tasks = self._next_tasks(1 + reports * whole["tasks"] // (1 + whole["reports"]))
        self.refresh(tasks)
        return self.changes(tasks), None if whole["cursor"] else self._survey()

    def fit(self) -> None:
        """Fit reports that have never been refreshed, to the end."""
        everything = np.arange(self.arrays.whole[0]["tasks"])
        self._kernels.start(self.arrays, self._scratch())
        if self.of_forecasts:
            self._survey()
        else:
            self._note_rare_classes()
        for number in range(1, _MOST_PASSES + 1):
            self.arrays.whole["moved"] = 0
            self.refresh(everything, decide=False)
            if (self.of_forecasts or not number % 10 or self._is_at_rest()) and self._survey():
                break
        self.refresh(everything, learn=self.of_forecasts)

    def changes(self, tasks: Indices) -> Indices:
        tasks = tasks.copy()
        return tasks[: arrays.keep_changed(self.arrays.tasks, tasks)]

    def chances(self, tasks: Indices) -> Floats:
        """The calibrated chance of each class."""
        chances = self.arrays.chances[tasks].astype(float)
        return with_outcomes(chances, self.arrays.tasks["outcome"][tasks])

    def naming(self) -> Naming:
        """Which column of the beliefs is which class, by all that is known now.

        It changes nothing. Each survey adopts it, and scores follow it, so that they agree.
        """
        view, source = self.view, np.arange(self.width)
        if self.of_forecasts:
            return Naming(source, bool(view.whole[0]["slope"] < 0), disputed=False)
        confusion = self._confusion()
        if np.count_nonzero(confusion.sum(axis=1) > 0.5) < 2:
            return Naming(source, overturns=False, disputed=False)
        common = common_classes(confusion.sum(axis=1))
        counts = view.classes[0, common] + 1e-6
        outcomes = np.where(view.tasks["reports"], view.tasks["outcome"], UNKNOWN) - 1
        facts = Facts.among(common, self.prior, outcomes, lambda gold: view.belief[gold][:, common])
        rates = (confusion[np.ix_(common, common)] / counts).T
        evidence = Evidence(rates, counts / counts.sum(), counts.sum(), facts)
        naming = evidence.naming(trust_prior=self.trust_prior)
        source[common] = common[naming.source]
        return naming._replace(source=source)

    def rename_truth(self, source: Indices) -> None:
        dawid_skene.rename_truth(self.arrays, source, self._scratch())

    def _next_tasks(self, count: int) -> Indices:
        whole = self.arrays.whole[0]
        start, end = whole["cursor"], min(whole["cursor"] + count, whole["tasks"])
        whole["cursor"] = end % max(whole["tasks"], 1)
        return np.arange(start, end)

    def _is_at_rest(self) -> bool:
        whole = self.arrays.whole[0]
        return bool(whole["moved"] <= _AT_REST * whole["tasks"])

    def _survey(self) -> bool:
        """Renew what depends on all tasks at once. True if nothing has moved since last time."""
        view, whole = self.view, self.arrays.whole[0]
        answered = np.flatnonzero(view.tasks["reports"] * (view.tasks["outcome"] != VOID))
        sample = answered[sample_of(len(answered), _TASKS_IN_A_SURVEY)]
        if self.of_forecasts:
            prior = None if self.prior is None else float(self.prior[1])
            fit = forecasts.recalibrate(
                view.tasks["pooled"][sample], view.tasks["outcome"][sample], prior
            )
            whole["moved"] += abs(fit[1] - whole["intercept"]) * whole["tasks"]
            whole["moved"] += abs(fit[0] - whole["slope"]) * whole["tasks"]
            whole["slope"], whole["intercept"] = fit
            whole["overturned"] = self.naming().overturns
        else:
            self._note_rare_classes()
            source, whole["overturned"], _ = self.naming()
            if (source != np.arange(self.width)).any():
                self.rename_truth(source)
            dawid_skene.measure_shared_error(self.arrays, sample)
        at_rest, whole["moved"], whole["surveyed"] = self._is_at_rest(), 0, whole["reports"]
        return at_rest

    def _note_rare_classes(self) -> None:
        self.arrays.classes[2] = rarity(self._confusion().sum(axis=1) + 1)

    def _confusion(self) -> Floats:
        """The crowd's counts, by reported class and true class."""
        view = self.view
        workers, said = np.nonzero(view.rows)
        confusion = np.zeros((self.width, self.width))
        np.add.at(confusion, said, view.confusion[view.rows[workers, said] - 1])
        return confusion

    def _scratch(self) -> Floats:
        return np.empty((dawid_skene.SCRATCH_ROWS, self.width))


def with_outcomes(chances: Floats, outcomes: Indices) -> Floats:
    """The chances, made certain where the outcome is known."""
    known = np.flatnonzero(outcomes > UNKNOWN)
    chances[known] = 0
    chances[known, outcomes[known] - 1] = 1
    return chances
