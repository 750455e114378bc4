"""The metrics of the parent and child processes, shown as those of one."""

from collections.abc import Callable, Iterator
from operator import add

from prometheus_client import Metric

from trueward.streams.runtime.metrics import REGISTRY

Series = tuple[str, tuple[tuple[str, str], ...]]
"""A sample's name and labels."""
Samples = dict[str, list[tuple[Series, float]]]
"""Samples by the name of their metric family."""

_NOT_ADDED: dict[str, Callable[[float, float], float]] = {
    "trueward_healthy": min,
    "trueward_redis_outage": max,
    "trueward_process_start_time_seconds": min,
    "trueward_process_max_fds": min,
}


def samples() -> Samples:
    """The current samples of this process's metrics."""
    return {family.name: _of(family) for family in REGISTRY.collect()}


class Combined:
    """A Prometheus collector that adds the child's `latest` samples to the parent's own."""

    def __init__(self) -> None:
        self.latest: Samples = {}
        self._counted: Samples = {}

    def child_ended(self) -> None:
        """Keep the dead child's counters, so that no total falls."""
        for family in REGISTRY.collect():
            if family.type != "gauge":
                self._counted[family.name] = [*self._total(family.name, []).items()]
        self.latest = {}

    def collect(self) -> Iterator[Metric]:
        for family in REGISTRY.collect():
            total, family.samples = self._total(family.name, _of(family)), []
            for (name, labels), value in total.items():
                family.add_sample(name, dict(labels), value)
            yield family

    def _total(self, name: str, own: list[tuple[Series, float]]) -> dict[Series, float]:
        total, combine = dict(own), _NOT_ADDED.get(name, add)
        for series, value in (*self._counted.get(name, ()), *self.latest.get(name, ())):
            total[series] = combine(total[series], value) if series in total else value
        return total


def _of(family: Metric) -> list[tuple[Series, float]]:
    return [((s.name, tuple(s.labels.items())), s.value) for s in family.samples]
