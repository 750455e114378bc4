"""The base of the models whose answer gives a number to each of several named options."""

from abc import abstractmethod
from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from trueward.models.crowd.arrays import UNKNOWN, VOID, Arrays, Floats, Indices
from trueward.models.crowd.consensus import Consensus
from trueward.models.crowd.label_switching import Naming
from trueward.models.crowd.pool import SideInformation


class Entries(NamedTuple):
    """The options that some answers name: the answer's place, the option's number, its value."""

    row: Indices
    option: Indices
    value: Floats


class OptionsConsensus(Consensus):
    """An answer or an outcome is stored as text, which `parse` turns into a sparse vector.

    A report's `merit` is its part of its worker's `credit`, and its `row` is 1 if it has one.

    Attributes:
        options: The number of each option, in the order in which `classes` first name them.
        names: The options, by number.
    """

    has_text_answers = True

    def __init__(self, stored: Arrays | None = None) -> None:
        super().__init__(stored)
        self.options: dict[str, int] = {}
        self.names: list[str] = []
        self._ends, self._options, self._values = array("q", [0]), array("q"), array("d")

    @staticmethod
    @abstractmethod
    def parse(text: str) -> Mapping[str, float]:
        """The value of each option that an answer or an outcome names."""

    def width_for(self, classes: Sequence[str]) -> int:
        for text in classes[len(self._ends) - 1 :]:  # Classes are only ever added to.
            for option, value in self.parse(text).items():
                if option not in self.options:
                    self.options[option] = len(self.names)
                    self.names.append(option)
                self._options.append(self.options[option])
                self._values.append(value)
            self._ends.append(len(self._values))
        return 2

    def agreement(self, first: Indices, second: Indices) -> Floats:
        values = self.arrays.reports["value"]
        return 1 - self.distance(values[first], values[second]) / self._most_squared_distance()

    def distance(self, first: Floats, second: Floats) -> Floats:
        gaps = self.vectors(first) - self.vectors(second)
        return np.asarray(gaps.multiply(gaps).sum(axis=1))

    def alpha(self) -> float | None:
        """With too many distinct answers to compare in pairs, sums of squares give it."""
        reports = self.view.reports
        sizes = np.bincount(reports["task"])
        reports = reports[sizes[reports["task"]] > 1]
        rows, options, values = self.entries(reports["value"])
        tasks, shape = reports["task"][rows], (len(sizes), len(self.options))
        sums, squares = (
            csr_array((values, (tasks, options)), shape),
            np.bincount(tasks, values**2, len(sizes)),
        )
        within = (sizes * squares - sums.multiply(sums).sum(axis=1)) @ (1 / (sizes - 1).clip(1))
        overall = len(reports) * squares.sum() - np.square(sums.sum(axis=0)).sum()
        return float(1 - within * (len(reports) - 1) / overall) if overall > 1e-9 else None

    def entries(self, classes: Floats) -> Entries:
        ends, numbers = np.frombuffer(self._ends, np.int64), classes.astype(np.intp)
        counts = ends[numbers + 1] - ends[numbers]
        rows = np.repeat(np.arange(len(numbers)), counts)
        at = np.arange(len(rows)) + (ends[numbers + 1] - counts.cumsum())[rows]
        return Entries(
            rows, np.frombuffer(self._options, np.int64)[at], np.frombuffer(self._values)[at]
        )

    def vectors(self, classes: Floats) -> csr_array:
        """A row for each of these classes, and a column for each option."""
        rows, options, values = self.entries(classes)
        return csr_array((values, (rows, options)), (len(classes), len(self.options)))

    @abstractmethod
    def _most_squared_distance(self) -> float:
        """Between two answers."""

    def _are_checkable(self, reports: Indices) -> Indices:
        """Whether each has an outcome or another report to be compared with."""
        tasks = self.arrays.reports["task"][reports].astype(np.intp)
        count, outcome = (self.arrays.tasks[field][tasks] for field in ("reports", "outcome"))
        return np.asarray((count > (outcome == UNKNOWN)) & (outcome != VOID))

    def _replace_merits(self, places: Indices, merits: Floats, counted: Indices) -> None:
        reports, workers = self.arrays.reports, self.arrays.workers
        merits, worker = (merits * counted).astype(np.float32), reports["worker"][places]
        np.add.at(workers["credit"], worker, merits.astype(float) - reports["merit"][places])
        np.add.at(workers["count"], worker, 1.0 * counted - reports["row"][places])
        reports["merit"][places], reports["row"][places] = merits, counted

    def _scored_reports(self) -> Indices:
        return np.flatnonzero(
            ~(self.are_late(self.view.reports) | np.logical_or(*self.uncounted()))
        )


def yes_or_no_tasks(
    chances: Floats, outcomes: Indices, groups: Indices, trust_majority: bool
) -> SideInformation:
    """Options as tasks of their own, with the consensus's chances, for surrogate scores."""
    features, naming = np.zeros((len(chances), 0), np.float32), Naming(np.arange(2), False, False)
    beliefs = np.c_[1 - chances, chances]
    return SideInformation(outcomes, groups, features, beliefs, naming, None, trust_majority, False)
