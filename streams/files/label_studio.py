"""Turn the answers in a Label Studio export into reports, and its ground truth into outcomes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from trueward.streams.files.layout import FileError
from trueward.streams.files.regions import Region, Regions

Numbered = list[tuple[int, bytes]]
"""Events, each with the place of its task in the export."""

ANSWER_KEYS = {"choices": "choices", "rating": "rating", "number": "number", "pairwise": "selected"}
"""For each type of result that is read, where its value has the answer."""

_KINDS = {"rating": "rating", "number": "number", "pairwise": "pair"}
_SIDES = ("left", "right"), ("first", "second"), ("1", "2"), ("a", "b"), ("0", "1")
_LONGEST_ITEM = 100


class _Result(msgspec.Struct):
    id: str | int | None = None
    type: str = ""
    from_name: str = ""
    to_name: str = ""
    item_index: int | None = None
    value: dict[str, Any] | None = None


class _Annotator(msgspec.Struct):
    id: int | None = None
    email: str | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result] | None = None
    completed_by: int | str | _Annotator | None = None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    created_at: str | None = None
    updated_at: str | None = None

    @property
    def worker(self) -> int | str | None:
        by = self.completed_by
        return (by.email or by.id) if isinstance(by, _Annotator) else by


class _Task(msgspec.Struct):
    id: int | str
    data: dict[str, Any] | None = None
    annotations: list[_Annotation] | None = None
    drafts: list[msgspec.Raw] | None = None
    predictions: list[msgspec.Raw] | None = None


class _Choice(NamedTuple):
    item: int
    task: str
    question: str
    label: str
    annotation: _Annotation
    kind: str | None = None
    sides: tuple[str, str] | None = None


class Export:
    """`left_out` grows as events are taken. It has the places of each kind of thing.

    A question of choices is multi-label if anyone made several.
    """

    def __init__(self, items: Sequence[tuple[int, bytes | msgspec.Raw]]) -> None:
        self.left_out: dict[str, list[str]] = defaultdict(list)
        tasks = [(number, _decoded(number, item)) for number, item in items]
        chosen = [
            result
            for _, task in tasks
            for annotation in task.annotations or ()
            for result in annotation.result or ()
            if result.type == "choices" and not annotation.was_cancelled
        ]
        self._sets = {result.from_name for result in chosen if len(_said(result)) > 1}
        in_parts = {r.from_name for r in chosen if _shape(r) or r.item_index is not None}
        self._whole_sets = sorted(self._sets - in_parts)
        self._choices = [c for number, task in tasks for c in self._choices_in(number, task)]
        self._has_projects = len({choice.question for choice in self._choices}) > 1

    def reports_and_outcomes(self) -> tuple[Numbered, Numbered]:
        latest: dict[object, _Choice] = {}
        votes = (choice for choice in self._choices if not choice.annotation.ground_truth)
        for vote in sorted(votes, key=lambda vote: (vote.item, vote.annotation.updated_at or "")):
            if (worker := vote.annotation.worker) is None:
                self._leave("choices with no annotator", vote.task)
                continue
            if (key := (vote.question, vote.task, worker)) in latest:
                self._leave("choices that their annotator made again", vote.task, vote.annotation)
            latest[key] = vote
        asked, truths = {vote.question for vote in latest.values()}, []
        for truth in (choice for choice in self._choices if choice.annotation.ground_truth):
            if truth.question in asked:
                truths.append(truth)
            else:
                self._leave("ground truths for a question with no other answers", truth.task)
        reports = [
            self._event(
                vote,
                worker=vote.annotation.worker,
                time=vote.annotation.updated_at,
                task_kind=vote.kind,
            )
            for vote in latest.values()
        ]
        return reports, self._agreed(truths)

    def outcomes(self) -> Numbered:
        """The ground truth or, in an export that marks none, every choice."""
        truths = [choice for choice in self._choices if choice.annotation.ground_truth]
        for choice in self._choices if truths else ():
            if not choice.annotation.ground_truth:
                self._leave("choices that are not ground truth", choice.task, choice.annotation)
        return self._agreed(truths or self._choices)

    def _agreed(self, truths: list[_Choice]) -> Numbered:
        by_task: dict[tuple[str, str], dict[str, _Choice]] = defaultdict(dict)
        for truth in truths:
            by_task[truth.question, truth.task][truth.label] = truth
        outcomes = []
        for first, *others in map(dict.values, by_task.values()):
            if others:
                self._leave("outcomes on which annotations disagree", first.task)
            else:
                outcomes.append(self._event(first))
        return outcomes

    def _event(self, choice: _Choice, **more: object) -> tuple[int, bytes]:
        project = choice.question if self._has_projects else None
        fields = {"task": choice.task, "label": choice.label, "project": project}
        if choice.sides:
            fields["task"], (fields["left"], fields["right"]) = None, choice.sides
        elif choice.question in self._sets:
            fields["labels"] = "|" + str(fields.pop("label"))
        return choice.item, msgspec.json.encode(fields | more)

    def _choices_in(self, item: int, task: _Task) -> Iterator[_Choice]:
        if not task.annotations:
            self._leave("tasks with no annotation", task.id)
        for what, unused in ("drafts", task.drafts), ("predictions", task.predictions):
            for _ in unused or ():
                self._leave(what, task.id)
        regions: dict[object, Regions] = defaultdict(Regions)
        # The oldest first, so that a region keeps its name in a later export.
        for annotation in sorted(task.annotations or (), key=lambda a: a.created_at or ""):
            groups = defaultdict(list)
            for result in self._results_in(annotation, task):
                groups[result.from_name, result.to_name, result.item_index].append(result)
            for (question, _, index), results in groups.items():
                whole = str(task.id) if index is None else f"{task.id}/{index}"
                drawn = [Region(str(result.id or ""), _shape(result)) for result in results]
                names = iter(regions[question, index].names([r for r in drawn if r.shape]))
                for result, region in zip(results, drawn, strict=True):
                    name = f"{whole}/{next(names)}" if region.shape else whole
                    kind, label = _KINDS.get(result.type), "|".join(_said(result))
                    sides = _sides(task) if result.type == "pairwise" else None
                    yield _Choice(item, name, question, label, annotation, kind, sides)
            # With no box ticked, Label Studio writes no result.
            for question in () if annotation.was_cancelled else self._whole_sets:
                if not any(question == key[0] for key in groups):
                    yield _Choice(item, str(task.id), question, "", annotation)

    def _results_in(self, annotation: _Annotation, task: _Task) -> Iterator[_Result]:
        if annotation.was_cancelled:
            self._leave("cancelled annotations", task.id, annotation)
        elif not annotation.result and not self._whole_sets:
            self._leave("annotations with no result", task.id, annotation)
        else:
            for result in annotation.result or ():
                if result.type not in ANSWER_KEYS:
                    self._leave(f"results of type {result.type!r}", task.id, annotation)
                elif not _said(result) and result.from_name not in self._sets:
                    self._leave("results with nothing chosen", task.id, annotation)
                else:
                    yield result

    def _leave(self, what: str, task: object, annotation: _Annotation | None = None) -> None:
        worker = annotation and annotation.worker
        self.left_out[what].append(f"task {task}" + (f" by {worker}" if worker else ""))


def _decoded(number: int, item: bytes | msgspec.Raw) -> _Task:
    try:
        return msgspec.json.decode(item, type=_Task)
    except msgspec.ValidationError as error:
        raise FileError(f"item {number} is not a Label Studio task: {error}") from None


def _said(result: _Result) -> list[str]:
    answer = (result.value or {}).get(ANSWER_KEYS[result.type])
    if (result.type, answer) == ("rating", 0):  # No stars were given.
        return []
    parts = answer if isinstance(answer, list) else [] if answer is None else [answer]
    return sorted(filter(None, (str(part).strip() for part in parts)))


def _shape(result: _Result) -> dict[str, Any]:
    """An answer for a region repeats where the region is. One for the whole task has no more."""
    return {k: v for k, v in (result.value or {}).items() if k != ANSWER_KEYS[result.type]}


def _sides(task: _Task) -> tuple[str, str]:
    """The items of a pair. An export lacks the form that shows them, so it goes by their names."""
    data = {
        key.lower(): str(value) for key, value in (task.data or {}).items() if value is not None
    }
    pairs = [
        [key, re.sub(f"{first}$|^{first}(?=_)", second, key, count=1)]
        for first, second in _SIDES
        for key in sorted(data, key=lambda key: ("id" not in re.split(r"[\W\d_]", key), key))
    ]
    for keys in pairs:
        if len(set(keys)) == 2 and data.keys() >= set(keys):
            return _shortened(data[keys[0]]), _shortened(data[keys[1]])
    return f"{task.id}/left", f"{task.id}/right"


def _shortened(text: str) -> str:
    is_long = len(text) > _LONGEST_ITEM
    return f"{text[: _LONGEST_ITEM - 9]}…{crc32(text.encode()):08x}" if is_long else text
