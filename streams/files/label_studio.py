"""Turn the choices in a Label Studio export into reports, and its ground truth into outcomes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from trueward.streams.files.layout import FileError
from trueward.streams.files.regions import Region, Regions

Numbered = list[tuple[int, bytes]]
"""Events, each with the place of its task in the export."""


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
    annotations: list[_Annotation] | None = None
    drafts: list[msgspec.Raw] | None = None
    predictions: list[msgspec.Raw] | None = None


class _Choice(NamedTuple):
    item: int
    task: str
    question: str
    label: str
    annotation: _Annotation


class Export:
    """`left_out` grows as events are taken. It has the places of each kind of thing."""

    def __init__(self, items: Sequence[msgspec.Raw]) -> None:
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self._choices: list[_Choice] = []
        for number, item in enumerate(items, 1):
            try:
                task = msgspec.json.decode(item, type=_Task)
            except msgspec.ValidationError as error:
                raise FileError(f"item {number} is not a Label Studio task: {error}") from None
            self._choices += self._choices_in(number, task)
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
            self._event(vote, worker=vote.annotation.worker, time=vote.annotation.updated_at)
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
                    yield _Choice(item, name, question, _label(result), annotation)

    def _results_in(self, annotation: _Annotation, task: _Task) -> Iterator[_Result]:
        if annotation.was_cancelled:
            self._leave("cancelled annotations", task.id, annotation)
        elif not annotation.result:
            self._leave("annotations with no result", task.id, annotation)
        else:
            for result in annotation.result:
                if result.type != "choices":
                    self._leave(f"results of type {result.type!r}", task.id, annotation)
                elif not _label(result):
                    self._leave("results with nothing chosen", task.id, annotation)
                else:
                    yield result

    def _leave(self, what: str, task: object, annotation: _Annotation | None = None) -> None:
        worker = annotation and annotation.worker
        self.left_out[what].append(f"task {task}" + (f" by {worker}" if worker else ""))


def _label(result: _Result) -> str:
    chosen = (result.value or {}).get("choices") or []
    return "|".join(sorted(map(str, chosen if isinstance(chosen, list) else [chosen]))).strip()


def _shape(result: _Result) -> dict[str, Any]:
    """A choice for a region repeats where the region is. One for the whole task has no more."""
    return {name: value for name, value in (result.value or {}).items() if name != "choices"}
