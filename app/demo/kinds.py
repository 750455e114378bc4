"""A small project of each other kind of task, sent once."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from trueward.agents.reports.events import OUTCOMES, REPORTS
from trueward.service.client import Send
from trueward.streams.columnar import encode_each

Fields = dict[str, Any]
Question = tuple[Callable[[float], Fields], Fields]
"""A function from a worker's noise to their answer, and the true outcome."""

_TASKS, _REPORTS_PER_TASK, _TASKS_PER_OUTCOME = 60, 4, 3
_NOISE = {"ada": 0.4, "ben": 0.6, "cleo": 0.8, "dev": 1.0, "eli": 1.3, "fay": 1.8, "gus": 4.0}
_TAGS, _HORSES = np.array(["beach", "city", "food", "night"]), ["comet", "dasher", "vixen"]
_REPLIES = {"terse": -1.0, "chatty": -0.4, "formal": 0.0, "warm": 0.5, "expert": 1.4, "rude": -2.0}


def _price(random: np.random.Generator) -> Question:
    price = random.uniform(20, 90)
    return lambda noise: {"value": round(random.normal(price, 4 * noise), 2)}, {
        "value": round(price)
    }


def _review(random: np.random.Generator) -> Question:
    stars = int(random.integers(1, 6))

    def rate(noise: float) -> Fields:
        return {
            "value": min(max(round(random.normal(stars, noise / 2)), 1), 5),
            "task_kind": "rating",
        }

    return rate, {"value": stars}


def _tags(random: np.random.Generator) -> Question:
    odds = random.choice([-2, 2], len(_TAGS))
    return (
        lambda noise: {"labels": _TAGS[random.normal(odds, noise) > 0].tolist()},
        {"labels": _TAGS[odds > 0].tolist()},
    )


def _replies(random: np.random.Generator) -> Question:
    left, right = random.permutation(list(_REPLIES))[:2].tolist()
    pair, lead = {"task": None, "left": left, "right": right}, _REPLIES[left] - _REPLIES[right]
    return (
        lambda noise: pair | {"label": left if random.random() < expit(lead / noise) else right},
        pair | {"label": left if lead > 0 else right},
    )


def _race(random: np.random.Generator) -> Question:
    form = random.normal(0, 1.5, len(_HORSES))

    def forecast(noise: float) -> Fields:
        chances = softmax(random.normal(form, noise)).tolist()
        return {"probabilities": dict(zip(_HORSES, chances, strict=True))}

    return forecast, {"label": str(random.choice(_HORSES, p=softmax(form)))}


_PROJECTS = {
    "prices": _price,
    "races": _race,
    "replies": _replies,
    "reviews": _review,
    "tags": _tags,
}


def _events(project: str, random: np.random.Generator) -> Iterator[tuple[str, Fields]]:
    for number in range(_TASKS):
        answer, truth = _PROJECTS[project](random)
        task = {"project": project, "task": f"{project}-{number}"}
        for worker in random.permutation(list(_NOISE))[:_REPORTS_PER_TASK].tolist():
            yield REPORTS, task | {"worker": worker} | answer(_NOISE[worker])
        if number % _TASKS_PER_OUTCOME == 0:
            yield OUTCOMES, task | truth


async def send_each(send: Send) -> None:
    for project in _PROJECTS:
        events = list(_events(project, np.random.default_rng(2)))
        for kind in (REPORTS, OUTCOMES):
            await send(kind, [], encode_each([event for each, event in events if each == kind]))
