"""Comparisons of two items, which give a ranking. A task is a pair, in the order shown."""

import re
from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar, cast

import msgspec
import numpy as np

from trueward.agents.crowd.kinds.base import Kind, Table, register, rounded
from trueward.agents.reports.events import read_each, read_name, read_optional_name
from trueward.models.crowd.arrays import UNKNOWN, Floats, Indices, Records
from trueward.models.crowd.bradley_terry import ANSWERS, BradleyTerry
from trueward.models.crowd.next_pairs import next_pairs
from trueward.streams.columnar import AnyColumn, Coded, as_list
from trueward.streams.errors import Refusal

if TYPE_CHECKING:
    from trueward.agents.crowd.project import Project
    from trueward.agents.crowd.validation import Validation

_SIDES = ("left", "right")
_NAME = re.compile(r"((?:[^|\\]|\\.)+)\|((?:[^|\\]|\\.)+)", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)")


class RankedItem(msgspec.Struct, gc=False):
    item: str
    score: float
    low: float
    high: float
    rank: int
    group: int
    reports: int
    project: str


@register
class Pairs(Kind):
    name = "pair"
    fields = ("label", *_SIDES)
    model = BradleyTerry
    rule = "quadratic"
    columns = ("label", "confidence", *_SIDES)
    example: ClassVar = {"left": "a", "right": "b", "label": "a"}
    own_file = "ranking.csv", RankedItem.__struct_fields__
    task_fields = _SIDES
    has_own_rule = has_drift_alarms = True

    def read(self, fields: Mapping[str, Any]) -> float | None:
        if all(fields.get(side) is None for side in _SIDES):
            return None
        try:
            word = _word(read_optional_name("label", fields.get("label")), *_items(fields))
        except Refusal:
            if fields.get("task") is None:
                raise
            return None  # A task of another kind may well show two things side by side.
        return None if word is None else ANSWERS[word]

    def read_task(self, fields: Mapping[str, Any]) -> str:
        return _joined(*_items(fields))

    def read_columns(self, columns: Mapping[str, AnyColumn]) -> Floats | None:
        words = list(map(_word, *(as_list(_texts(columns, f)) for f in self.fields)))
        return None if None in words else np.array([ANSWERS[w or ""] for w in words], float)

    def read_tasks(self, columns: Mapping[str, AnyColumn]) -> Coded:
        sides = (_texts(columns, side).read(_escaped) for side in _SIDES)
        return Coded(list(map("|".join, zip(*sides, strict=True))))

    def as_outcome(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        if any(fields.get(side) is not None for side in _SIDES):
            items = _items(fields)
        elif fields.get("task") is None or len(set(items := _split(str(fields["task"])))) < 2:
            return fields
        word = _word(read_optional_name("label", fields.get("label")), *items)
        return {**fields, "task": _joined(*items), "label": word}

    def check_task(self, task: str) -> None:
        if not _NAME.fullmatch(task):
            raise Refusal("task", "is not a pair; give `left` and `right`")

    def check_outcome(self, label: str, validation: "Validation") -> None:
        if label not in ANSWERS:
            raise Refusal("label", "an outcome of a pair needs `left`, `right` and the winner")

    def describe_tasks(self, project: "Project") -> None:
        model = _model(project)
        if new := project.tasks.names[len(model.pairs) :]:
            model.add_pairs(list(map(_split, new)))

    def fields_of(self, task: str) -> dict[str, str]:
        return dict(zip(_SIDES, _split(task), strict=True))

    def plain(self, task: str, answer: Any) -> str:
        left, right = _split(task)
        return (right, "tie", left)[int(ANSWERS.get(answer, answer)) + 1]

    def class_names(self, project: "Project") -> list[str]:
        return []

    def results(self, project: "Project", tasks: Indices, records: Records) -> Table:
        model = _model(project)
        side, chance = model.estimates(tasks).T
        left, right = np.array(list(map(_split, project.tasks.of(tasks))), object).reshape(-1, 2).T
        level = np.where((records["reports"] > 0) | (records["outcome"] > UNKNOWN), "tie", None)  # type: ignore[call-overload]
        labels = np.select([side > 0, side < 0], [left, right], level)
        sure = np.where(records["outcome"] > UNKNOWN, 1, rounded(np.maximum(chance, 1 - chance)))
        found = labels, sure, left, right
        return {name: column.tolist() for name, column in zip(self.columns, found, strict=True)}

    def own_rows(self, name: str, project: "Project") -> list[RankedItem]:
        """Group by group, the largest first, and in each the best item first."""
        model = _model(project)
        ranking, items = model.ranking(), np.array(list(model.items), object)
        by_size = np.argsort(-np.bincount(ranking.group), kind="stable")
        groups, scores = np.argsort(by_size)[ranking.group] + 1, rounded(np.array(ranking[:3]))
        order = np.lexsort((items, -scores[0], groups))
        ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) + 1
        columns = items[order], *scores[:, order], ranks, groups[order], ranking.reports[order]
        return list(map(RankedItem, *(column.tolist() for column in columns), repeat(name)))

    def biases(self, project: "Project") -> Floats:
        return rounded(_model(project).biases())

    def propose_tasks(self, project: "Project", worker: str, count: int) -> Iterator[str]:
        """Pairs that were sent as tasks come first, and then those that would tell the most."""
        model, known, leases = _model(project), project.tasks.numbers, project.leases
        tasks, items = model.view.tasks, list(model.items)
        is_new = (tasks["reports"] == 0) & (tasks["outcome"] == UNKNOWN)
        leased = np.array([known[task] for task in leases for _ in leases[task]], np.intp)
        is_new[leased] = False
        sent = np.flatnonzero(is_new & (model.pairs[:, 0] != model.pairs[:, 1]))
        yield from map(project.tasks.names.__getitem__, sent)
        who = project.workers.numbers.get(worker, -1)
        mine = np.array([known[task] for task in leases if worker in leases[task]], np.intp)
        leased, mine = np.append(leased, sent), np.append(mine, sent)
        for left, right in next_pairs(
            model, who, leased, mine, count, project.settings.assignment_cap
        ):
            yield _joined(items[left], items[right])


def _model(project: "Project") -> BradleyTerry:
    return cast(BradleyTerry, project.consensus)


def _items(fields: Mapping[str, Any]) -> tuple[str, str]:
    left, right = (read_optional_name(side, fields.get(side)) for side in _SIDES)
    return read_name("left", left), read_name("right", right)


def _texts(columns: Mapping[str, AnyColumn], field: str) -> Coded:
    return read_each(lambda cell: read_name(field, read_optional_name(field, cell)), columns[field])


def _word(label: str | None, left: str, right: str) -> str | None:
    """An item that is called `left` or `tie` is itself, and not that word."""
    if left == right:
        raise Refusal("right", "is the same item as left")
    word = "left" if label == left else "right" if label == right else label and label.casefold()
    if word and word not in ANSWERS:
        raise Refusal(
            "label",
            f"must be the item that won, {left!r} or {right!r}, or 'tie'; this is {label!r}",
        )
    return word


def _joined(*items: str) -> str:
    return "|".join(map(_escaped, items))


def _escaped(item: str) -> str:
    return item.replace("\\", "\\\\").replace("|", "\\|")


def _split(task: str) -> tuple[str, str]:
    """A name from before the project had a kind may be no pair. It is one item, twice."""
    left, _, right = task.partition("|")
    if left and right and "|" not in right and "\\" not in task:
        return left, right
    if not (found := _NAME.fullmatch(task)):
        return task, task
    return _ESCAPE.sub(r"\1", found[1]), _ESCAPE.sub(r"\1", found[2])
