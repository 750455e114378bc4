"""The thread in which an engine runs its batches."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class EngineThread:
    """Runs jobs in turn, each holding a lock. It costs less than `run_in_executor`."""

    def __init__(self, lock: threading.Lock) -> None:
        self._lock = lock
        self._jobs = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]()

    def __enter__(self) -> None:
        threading.Thread(target=self._work, name="engine", daemon=True).start()

    def __exit__(self, *_: object) -> None:
        """Let the thread end, after any job that is under way."""
        self._jobs.put(None)

    def run(self, job: Callable[[], T]) -> asyncio.Future[T]:
        self._jobs.put((job, future := asyncio.Future[T]()))
        return future

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                with self._lock:
                    _report(job[1], asyncio.Future.set_result, job[0]())
            except BaseException as error:
                _report(job[1], asyncio.Future.set_exception, error)
            del job  # Or it would keep its batch until the next.


def _report(future: asyncio.Future[Any], settle: Callable[[Any, Any], None], outcome: Any) -> None:
    def in_loop() -> None:
        if not future.cancelled():
            settle(future, outcome)

    with suppress(RuntimeError):  # The loop has closed.
        future.get_loop().call_soon_threadsafe(in_loop)
