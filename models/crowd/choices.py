"""Consensus on questions with several options, of which one will come true."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from trueward.models.crowd import scores
from trueward.models.crowd.arrays import UNKNOWN, VOID, Floats, Indices
from trueward.models.crowd.channel import FEWEST_TASKS
from trueward.models.crowd.distinct import distinct
from trueward.models.crowd.forecasting import PRIOR_FORECASTS, WEIGHT_PER_MERIT, Forecasting
from trueward.models.crowd.options import Entries, OptionsConsensus, yes_or_no_tasks
from trueward.models.crowd.reputation import Reputations, beyond_chance
from trueward.models.crowd.task_reports import reports_on
from trueward.models.crowd.votes import Votes

_LEAST_OF_EVEN = 0.02  # No chance is below this share of an even one, so nobody has a veto.
_LEAST_SCORED = 0.01  # An option that gets less on average is too rare to have a reference.
_MOST_GROUPS = 8
_MOST_LEANS = 16  # The first options, which are likely to be those that tasks share.
_MOST_STRETCH = 5.0
_decode = msgspec.json.Decoder(dict[str, float]).decode


class Cells(NamedTuple):
    """Some tasks' timely forecasts. A *cell* is one option of one task; they are in that order."""

    reports: Indices
    owners: Indices
    """For each report, its task's place."""
    entries: Entries
    of_entries: Indices
    task: Indices
    option: Indices
    is_true: Indices
    """Whether the cell is its task's outcome."""


class ChoicePool(Forecasting, OptionsConsensus):
    """A logarithmic opinion pool, as `LogOddsPool` is for two options.

    With p[w, k] the chance that worker w gives to option k, the consensus is proportional to

        exp(sum(weight[w] * log(p[w, k])) / sum(weight[w]))

    A task's options are those that its forecasts name, and one that a forecast omits has a chance
    of 0 there. `weight[w]` is exp(30 * the worker's mean merit). Until a task has its outcome,
    merit is by a surrogate for it: the plain mean of the other forecasts, stretched away from what
    the crowd usually says until it varies as outcomes would.

    A forecast is a JSON object, and any other text is the option that came true.

    Examples:
        >>> model, zeros = ChoicePool(), np.zeros(2)
        >>> classes = ['{"a":0.5,"b":0.25,"c":0.25}', '{"a":0.8,"b":0.1,"c":0.1}']
        >>> model.make_room(1, 2, reports=2, width=model.width_for(classes), features=0)
        >>> _ = model.insert(np.array([0, 0]), np.arange(2), np.arange(2.0), zeros, zeros)
        >>> model.fit()
        >>> model.estimates(np.arange(1)).round(2).tolist()
        [[0.65, 0.17, 0.17]]

    References:
        C. Genest and J. V. Zidek. Combining probability distributions: a critique and an annotated
        bibliography. Statistical Science 1(1), 1986.
    """

    @staticmethod
    def parse(text: str) -> Mapping[str, float]:
        return _decode(text) if text.startswith("{") else {text: 1.0}

    def width_for(self, classes: Sequence[str]) -> int:
        """`classes[0]` has how far the crowd leans to each option, beyond an even chance."""
        return max(super().width_for(classes), min(len(self.options), _MOST_LEANS))

    def chances(self, tasks: Indices) -> Entries:
        """Of the options that each task has. They are certain if it has its outcome."""
        cells = self._cells(tasks)
        is_known = self.arrays.tasks["outcome"][tasks[cells.task]] > UNKNOWN
        chances = np.where(is_known, cells.is_true, self._pool(cells))
        return Entries(cells.task, cells.option, chances)

    def options_of(self, task: int) -> set[str]:
        """Those that its timely forecasts or its outcome name."""
        records, reports = self.arrays.tasks, self.arrays.reports
        own = reports.take(reports_on(records, reports, np.array([task]))[0])
        if (outcome := records["outcome"][task]) != UNKNOWN:
            own = own[~self.are_late(own)]
        named = {*map(int, own["value"].tolist()), *([outcome - 1] if outcome > UNKNOWN else ())}
        return {option for k in named for option in self.parse(self.classes[k])}

    def estimates(self, tasks: Indices) -> Floats:
        """A column for each of `options`. A task that has none yet gets even chances."""
        rows, options, chances = self.chances(tasks)
        found = np.full((len(tasks), len(self.options)), 1 / max(len(self.options), 1))
        found[rows] = 0
        found[rows, options] = chances
        return found

    def reputations(self) -> Reputations:
        """The mean merit. Accuracy and flags go by each forecast's likeliest option."""
        view, everything = self.view, np.arange(len(self.view.tasks))
        cells, truth = self._cells(everything), self.chances(everything).value
        (rows, _, values), size = cells.entries, len(cells.reports)
        picks = 1.0 * (values >= _largest(rows, values, size)[rows])
        right = np.bincount(rows, picks * truth[cells.of_entries], size) / np.bincount(
            rows, picks, size
        )
        lucky = 1 / np.bincount(cells.task)[cells.owners]
        workers, counted = view.reports["worker"][cells.reports], self._are_checkable(cells.reports)
        count, hits, by_luck = (
            np.bincount(workers, counted * x, len(view.workers)) for x in (1.0, right, lucky)
        )
        return self._by_merit(beyond_chance(count, hits, by_luck, view.workers["reports"].copy()))

    def score(self, rule: Any, folds: Indices, *, trust_majority: bool) -> scores.Scores:
        """The Brier score, whatever the rule.

        It is linear in the truth, so each option's surrogate label, from the other folds' chances
        for that option, can stand in for an outcome.
        """
        view = self.view
        cells = self._cells(np.arange(len(view.tasks)), among=self._scored_reports())
        (rows, _, values), size = cells.entries, len(cells.reports)
        outcomes = view.tasks["outcome"][cells.task]
        mean = np.bincount(cells.of_entries, values, len(outcomes)) / np.bincount(
            cells.owners, minlength=len(view.tasks)
        )[cells.task].clip(1)
        used = np.flatnonzero(((mean >= _LEAST_SCORED) | cells.is_true) & (outcomes != VOID))
        counts = np.bincount(cells.task[used], minlength=len(view.tasks))
        # Each report votes on every cell of its task that is used.
        voter = np.repeat(np.arange(size), counts[cells.owners])
        shift = counts.cumsum()[cells.owners] - counts[cells.owners].cumsum()
        chances, place = np.zeros(len(voter)), np.searchsorted(used, cells.of_entries)
        named = np.isin(cells.of_entries, used)
        chances[place[named] - shift[rows[named]]] = values[named]
        workers = view.reports["worker"][cells.reports[voter]].astype(np.intp)
        votes = Votes(
            np.arange(len(voter)) + shift[voter], workers, chances, len(used), len(folds), 2
        )
        known = np.where(outcomes > UNKNOWN, 1 + cells.is_true, UNKNOWN)[used]
        # Fewer options make each likelier, which nobody should earn by knowing.
        groups = counts[cells.task[used]].clip(max=_MOST_GROUPS)
        side = yes_or_no_tasks(mean[used], known, groups, trust_majority)
        found = scores.against_references(votes, folds, side, lambda own, truth, _: truth[:, 1])
        # One option comes true, so any excess of a task's surrogate labels over 1 is error.
        excess = (np.bincount(voter, found.of_reports, size) - 1)[voter] / counts[
            cells.owners[voter]
        ]
        hits = np.bincount(voter, chances * (found.of_reports - excess), size)
        earned = np.full(len(view.reports), np.nan)
        earned[cells.reports] = _brier(rows, values, hits)
        earned[view.tasks["outcome"][view.reports["task"]] == VOID] = np.nan
        return found._replace(of_reports=earned)

    def blind_score(self, rule: Any) -> float:
        """Of even chances, on the mean task."""
        silent = self.silent_scores(rule, np.flatnonzero(self.view.tasks["reports"]))
        return float(silent.mean()) if len(silent) else 0.75

    def outcome_scores(self, rule: Any, tasks: Indices, answers: Sequence[Any]) -> Floats:
        outcomes = (self.classes[k - 1] for k in self.arrays.tasks["outcome"][tasks].tolist())
        both = zip(map(self.parse, answers), outcomes, strict=True)
        return np.array([0.5 + p.get(y, 0) - sum(x * x for x in p.values()) / 2 for p, y in both])

    def silent_scores(self, rule: Any, tasks: Indices) -> Floats:
        tasks, which = np.unique(tasks, return_inverse=True)
        options = np.bincount(self._cells(tasks).task, minlength=len(tasks))
        return np.asarray(0.5 + 0.5 / options.clip(2)[which])

    def _most_squared_distance(self) -> float:
        return 2.0

    def _learn(self, tasks: Indices) -> None:
        tasks = distinct(tasks)
        cells, records, reports = self._cells(tasks), self.arrays.tasks, self.arrays.reports
        (rows, _, values), owners = cells.entries, cells.owners
        others, usual = self._others(cells)
        others += (self.arrays.totals[0]["slope"] - 1) * (others - usual)
        is_known = records["outcome"][tasks[owners[rows]]] > UNKNOWN
        truth = np.where(is_known, cells.is_true[cells.of_entries], others)
        earned = _brier(rows, values, np.bincount(rows, values * truth, len(owners)))
        earned -= reports["lag"][cells.reports]
        count = np.bincount(owners)[owners]
        merits = earned - np.bincount(owners, earned)[owners] / count
        everyone = reports_on(records, reports, tasks)[0]  # Some may have proved late.
        self._replace_merits(everyone, np.zeros(len(everyone)), np.zeros(len(everyone), bool))
        self._replace_merits(
            cells.reports, merits, self._are_checkable(cells.reports) & (count > 1)
        )

        chances = self._pool(cells)
        most = _largest(cells.task, chances, len(tasks))
        self.arrays.totals["moved"] += np.abs(most - self.arrays.belief[tasks, 0]).sum()
        self.arrays.belief[tasks, 0] = records["confidence"][tasks] = most
        # Only so that a change is published: the likeliest option's rank among its task's.
        best = np.flatnonzero(chances == most[cells.task])
        records["label"][tasks[cells.task[best]]] = best - np.searchsorted(
            cells.task, cells.task[best]
        )

    def _fit_globals(self, sample: Indices) -> None:
        """Two forecasts' covariance is the outcome's variance times the square of their gap."""
        cells = self._cells(sample[self.arrays.tasks["reports"][sample] > 1])
        (rows, _, values), even = cells.entries, 1 / np.bincount(cells.task).clip(2)
        shares = values / np.bincount(cells.owners)[cells.owners[rows]]
        excess = np.bincount(cells.of_entries, shares, len(cells.task)) - even[cells.task]
        leans, counts = (np.bincount(cells.option, x, self.width) for x in (excess, None))
        self.arrays.classes[0] = (leans / (counts + FEWEST_TASKS))[: self.width]
        others, usual = self._others(cells)
        covariance = values @ (others - usual) / max((1 - even[cells.owners]).sum(), 1)
        stretch = max(covariance, _MOST_STRETCH**-2) ** -0.5 if len(even) >= FEWEST_TASKS else 1
        totals = self.arrays.totals[0]
        totals["moved"] += abs(stretch - totals["slope"]) * totals["tasks"]
        totals["slope"] = stretch

    def _others(self, cells: Cells) -> tuple[Floats, Floats]:
        """For each entry, its option's mean chance in the other forecasts, and its usual one."""
        (rows, options, values), owners = cells.entries, cells.owners
        own = self.arrays.workers["weight"][self.arrays.reports["worker"][cells.reports]]
        rest = (
            np.bincount(cells.of_entries, own[rows] * values)[cells.of_entries] - own[rows] * values
        )
        leans = np.append(self.arrays.classes[0], 0)[options.clip(max=self.width)]
        others = rest / (np.bincount(owners, own)[owners] - own).clip(1e-9)[rows]
        return others, 1 / np.bincount(cells.task)[owners[rows]] + leans

    def _cells(self, tasks: Indices, among: Indices | None = None) -> Cells:
        records, reports = self.arrays.tasks, self.arrays.reports
        places, owners = reports_on(records, reports, tasks)
        kept = ~self.are_late(reports.take(places)) if among is None else np.isin(places, among)
        places, owners = places[kept], owners[kept]
        entries, outcomes = self.entries(reports["value"][places]), records["outcome"][tasks]
        known = np.flatnonzero(outcomes > UNKNOWN)
        true = known << 32 | self.entries(outcomes[known] - 1).option
        named = owners[entries.row] << 32 | entries.option
        keys = distinct(np.append(named, true))
        is_true = np.zeros(len(keys), bool)
        is_true[np.searchsorted(keys, true)] = True
        of_entries = np.searchsorted(keys, named)
        return Cells(places, owners, entries, of_entries, keys >> 32, keys & 0xFFFFFFFF, is_true)

    def _pool(self, cells: Cells) -> Floats:
        """Each cell's chance. Logarithms are from the least chance, so an omitted option adds 0."""
        workers = self.arrays.workers.take(self.arrays.reports["worker"][cells.reports])
        merit = workers["credit"] / (workers["count"] + PRIOR_FORECASTS)
        weights, (rows, _, values) = (
            workers["weight"] * np.exp(WEIGHT_PER_MERIT * merit),
            cells.entries,
        )
        weights /= np.bincount(cells.owners, weights)[cells.owners]
        least = _LEAST_OF_EVEN / np.bincount(cells.task)[cells.owners[rows]]
        logarithms = weights[rows] * np.log(np.maximum(values / least, 1))
        odds = np.exp(np.bincount(cells.of_entries, logarithms, len(cells.task)))
        return np.asarray(odds / np.bincount(cells.task, odds)[cells.task])


def _brier(rows: Indices, values: Floats, chances_of_truth: Floats) -> Floats:
    """1 less half the squared distance from the truth."""
    squares = np.bincount(rows, values**2, len(chances_of_truth))
    return np.asarray(0.5 + chances_of_truth - squares / 2)


def _largest(groups: Indices, values: Floats, count: int) -> Floats:
    np.maximum.at(largest := np.zeros(count), groups, values)
    return largest
