"""Runs `trueward` in a fork of a process that has loaded it, which saves seconds at each start.

The fork is a process like any other, to signal, kill and wait for. Its imports and its kernels are
all that it does not do for itself.
"""

import atexit
import multiprocessing
import os
import subprocess
import sys
from contextlib import chdir, suppress
from functools import cache
from multiprocessing import forkserver
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")


class Fork:
    """With the methods of `subprocess.Popen`. `stdout` and `stderr` are files to append to."""

    def __init__(self, arguments, cwd, env, stdout, stderr, prepare=None):
        """`prepare` is called in the fork, before the command."""
        _start_server()
        self.args = list(map(str, arguments))
        given = self.args, Path(cwd or ".").absolute(), env, (stdout, stderr), prepare
        self._process = CONTEXT.Process(target=_main, args=given)
        self._process.start()
        self.pid, self.terminate, self.kill = (
            getattr(self._process, name) for name in ("pid", "terminate", "kill")
        )

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


@cache
def _start_server():
    CONTEXT.set_forkserver_preload(["tests.preloaded", __name__])
    with chdir(Path(__file__).parents[1]):  # The server looks for those in its working folder.
        forkserver.ensure_running()


def _main(arguments, folder, environment, outputs, prepare):
    from trueward import cli

    for stream, path in enumerate(outputs, 1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["trueward", *arguments]
    if prepare:
        prepare()
    try:
        cli.main()
    finally:
        atexit._run_exitfuncs()  # Which a fork would leave out.
