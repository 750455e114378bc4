"""Compiles kernels in a second process, since Numba uses only one core."""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache

import numpy as np

from trueward.models.compiled import before_compiling
from trueward.models.features import cells

_PROGRAM = """
import gc
gc.set_threshold(1_000_000)
from {} import warm_up
warm_up()
"""


class SecondCompiler:
    """A process that fills Numba's cache. It starts only if this one has to compile a kernel.

    Nothing depends on it: whatever it has not compiled, this process compiles when it needs to.
    """

    def __init__(self, module: str) -> None:
        """The module's `warm_up` should begin with the kernels that this process will need last."""
        self._program = _PROGRAM.format(module)
        self._process: subprocess.Popen[bytes] | None = None
        if (os.cpu_count() or 1) > 1:
            before_compiling.append(self._start)

    @property
    def has_started(self) -> bool:
        return self._process is not None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def stand_down(self) -> None:
        """Do not start from now on."""
        with suppress(ValueError):
            before_compiling.remove(self._start)

    def _start(self) -> None:
        with suppress(OSError):
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-c", self._program],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            atexit.register(process.wait)
            atexit.register(process.kill)


@cache
def for_fraud() -> SecondCompiler:
    """On a cold cache it starts at once, so call this before the slow imports."""
    compiler = SecondCompiler("trueward.agents.fraud.warm_up")
    cells.compact(np.zeros(1, np.int64), np.zeros(0, np.uint32), np.zeros(0))  # The first kernel.
    return compiler
