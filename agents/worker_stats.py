"""Each process's recent throughput and latency, so that any one can show the whole deployment."""

import os
import socket
from collections import deque
from collections.abc import Sequence
from typing import Any

import msgspec

from trueward.agents.groups import kind_in
from trueward.streams.events import Event
from trueward.streams.runtime import metrics
from trueward.streams.runtime.state import Answer, Elsewhere, State

WORKER_STATS = "vitals"
SERVICE_PID = "_TRUEWARD_PID"
"""The variable that gives a child process its parent's id, under which it reports."""
SAMPLE_SECONDS = 2
_SAMPLES_KEPT = 150


class Sample(msgspec.Struct):
    """Totals since the process started."""

    time: int
    events: dict[str, float]
    batches: list[float]
    """A histogram: the batches that took at most each of `metrics.SECONDS`, and then all."""


class Report(msgspec.Struct):
    process: str
    shards: list[int]
    memory_bytes: float
    lag: list[tuple[str, int, float]]
    samples: list[Sample]


# Like the metrics that they sample, these outlast any one processor.
_samples: deque[Sample] = deque(maxlen=_SAMPLES_KEPT)


class WorkerStats:
    """The processor that reports this process's stats. An event's body names one of its shards."""

    def __init__(self, groups: Sequence[str]) -> None:
        self.kinds = tuple(kind_in(group, WORKER_STATS) for group in groups)

    def process(self, events: Sequence[Event], state: State) -> list[Answer]:
        shards, report = [int(event.body) for event in events], _report(state)
        return [report if shard in state.shards.owned else Elsewhere(shard) for shard in shards]

    def on_timer(self, state: State) -> bool:
        time = int(state.now) // SAMPLE_SECONDS * SAMPLE_SECONDS
        if not _samples or time > _samples[-1].time:
            events = {s.labels["kind"]: s.value for s in _values(metrics.EVENTS, "_total")}
            batches = [s.value for s in _values(metrics.BATCH_SECONDS, "_bucket")]
            _samples.append(Sample(time, events, batches))
        return False


def _report(state: State) -> bytes:
    lag = [
        (s.labels["topic"], int(s.labels["partition"]), s.value)
        for s in _values(metrics.PARTITION_LAG, "")
    ]
    memory = sum(s.value for s in _values(metrics.PROCESS, "resident_memory_bytes"))
    process = f"{socket.gethostname()}:{os.environ.get(SERVICE_PID) or os.getpid()}"
    shards = sorted(state.shards.owned)
    return msgspec.json.encode(Report(process, shards, memory, lag, list(_samples)))


def _values(collector: Any, suffix: str) -> list[Any]:
    return [s for family in collector.collect() for s in family.samples if s.name.endswith(suffix)]
