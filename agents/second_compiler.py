"""Compiles kernels in a second process, since Numba uses only one core."""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from trueward.models.compiled import before_compiling

_PROGRAM = """
import gc
gc.set_threshold(100_000)
from {} import {} as warm_up
warm_up()
"""


class SecondCompiler:
    """A process that fills Numba's cache. It starts only if this one has to compile a kernel.

    Nothing depends on it: whatever it has not compiled, this process compiles when it needs to.
    """

    def __init__(self, warm_up: Callable[[], object]) -> None:
        """`warm_up` should begin with the kernels that this process will need last."""
        self._program = _PROGRAM.format(warm_up.__module__, warm_up.__name__)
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
