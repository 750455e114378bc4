"""The answers of workers who changed their minds.

An outcome may be sent long after it became known. A change made in between is then taken back,
and the answer from before it counts again.
"""

from collections.abc import Container, Sequence
from itertools import pairwise
from typing import NamedTuple

_MOST_ANSWERS = 32


class Answer(NamedTuple):
    time: float
    arrived: float
    value: str | float
    """A label or a probability."""


ByTask = dict[str, dict[str, list[Answer]]]


class Revisions:
    def __init__(self, by_task: ByTask) -> None:
        self.by_task = by_task
        """By task and worker, as they were read. Only those with several answers are here."""
        self._count = sum(len(a) for workers in by_task.values() for a in workers.values())

    def of(self, task: str, worker: str) -> list[Answer]:
        return self.by_task.get(task, {}).get(worker, [])

    def add(self, task: str, worker: str, standing: Answer, new: Answer) -> None:
        answers = self.by_task.setdefault(task, {}).setdefault(worker, [])
        self._count -= len(answers)
        if not answers:
            answers.append(standing)
        elif len(answers) >= _MOST_ANSWERS:
            answers[:] = _longest_standing(answers, standing)
        answers.append(new)
        self._count += len(answers)

    def keep_within(self, limit: int) -> None:
        """Past the limit, forget the tasks that were first revised, until half of it is free."""
        if self._count > limit:
            for task in list(self.by_task):
                if self._count > limit // 2:
                    self._count -= sum(map(len, self.by_task.pop(task).values()))

    def among(self, tasks: Container[str], workers: Container[str]) -> "Revisions":
        return Revisions(
            {
                task: {worker: answers for worker, answers in by.items() if worker in workers}
                for task, by in self.by_task.items()
                if task in tasks
            }
        )


def latest(answers: Sequence[Answer]) -> Answer:
    """As the model chooses: by time, but a time that was in the future holds nothing off."""
    best = answers[0]
    for answer in answers:
        if not answer.time < best.time <= best.arrived:
            best = answer
    return best


def _longest_standing(answers: list[Answer], standing: Answer) -> list[Answer]:
    """Half of them, so that a burst of changes cannot push out what a worker long held."""
    order = sorted(range(len(answers)), key=lambda i: answers[i].arrived)
    stood = {i: answers[j].arrived - answers[i].arrived for i, j in pairwise(order[1:])}
    stood.pop(answers.index(standing) if standing in answers else -1, None)
    dropped = set(sorted(stood, key=stood.__getitem__)[: len(answers) // 2])
    return [answer for i, answer in enumerate(answers) if i not in dropped]
