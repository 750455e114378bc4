"""Shares the work on a large project among cores. NumPy works without the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_THREADS = 2  # More would only wait for the GIL.
_FEWEST_REPORTS = 100_000


def in_parallel(jobs: Iterable[Callable[[], Any]], reports: int) -> list[Any]:
    """The results of independent jobs, which between them go through so many reports."""
    if reports < _FEWEST_REPORTS:
        return [job() for job in jobs]
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda job: job(), jobs))
