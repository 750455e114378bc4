"""Keeps a replay's dated reports until their outcomes, as the crowd does for the service."""

from collections import defaultdict
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from trueward.agents.domain_events import Timeline
from trueward.models.experts.weighting import Floats
from trueward.models.timeline import spans
from trueward.replay.experts.files import Digests, Forecasts


class OpenTasks:
    def __init__(self) -> None:
        self._reports: dict[int, list[tuple[str, float, float]]] = defaultdict(list)

    def add(self, tasks: Digests, chunk: Forecasts, chosen: NDArray[np.bool_]) -> None:
        times = np.where(chunk.times > -np.inf, chunk.times, np.nan)
        columns = chunk.probabilities[chosen].tolist(), times[chosen].tolist()
        rows = zip(compress(chunk.experts, chosen.tolist()), *columns, strict=True)
        for task, row in zip(tasks[chosen].tolist(), rows, strict=True):
            self._reports[task].append(row)

    def close(self, tasks: Digests, closes: Floats) -> Timeline:
        """A close is infinite if the outcome has no time."""
        reports = [self._reports.pop(task, ()) for task in tasks.tolist()]
        counts = list(map(len, reports))
        if not sum(counts):
            return Timeline()
        experts, probabilities, times = zip(*(row for rows in reports for row in rows), strict=True)
        numbers = {name: n for n, name in enumerate(dict.fromkeys(experts))}
        authors = np.array(list(map(numbers.__getitem__, experts)))
        tasks, closes = tasks.repeat(counts), closes.repeat(counts)
        rows, starts, _ = spans(tasks, authors, np.array(times), closes, closes < np.inf)
        names, chances = [experts[i] for i in rows.tolist()], np.array(probabilities)[rows].tolist()
        return Timeline(tasks[rows].view("V8").tolist(), names, chances, starts.tolist())
