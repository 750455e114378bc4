"""Seconds from the first `trueward run` of a new install until it has answered a transaction."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.workspace import BUILD, Measured, scratch
from tests.services import Service, wait_for

UV = Path(sys.executable).with_name("uv")


def seconds():
    """A wheel of this checkout is installed beside the dependencies that are already here."""
    with scratch() as folder:
        subprocess.run([UV, "build", "--quiet", "--out-dir", folder, BUILD.parent], check=True)
        install = "pip", "install", "--quiet", "--no-deps", "--compile-bytecode"
        places = f"--python={sys.executable}", f"--target={folder}/site", *folder.glob("*.whl")
        subprocess.run([UV, *install, *places], check=True)
        homes = {"HOME": folder, "XDG_CACHE_HOME": folder, "PYTHONPATH": folder / "site"}

        class Installed(Service):
            program = "env", "-u", "NUMBA_CACHE_DIR", *map("{}={}".format, homes, homes.values())
            program += Service.program

        def is_answered():
            assert service.process.poll() is None, service.log
            with suppress(OSError):
                transaction = {"id": "t1", "card": "4111", "amount": 42.5, "country": "NZ"}
                return service.post("transactions", transaction)[0] == 200
            return False

        began = time.perf_counter()
        with Installed(folder, "--entity", "card") as service:
            wait_for(is_answered, seconds=300)
            return {"Trueward": Measured(time.perf_counter() - began, {})}
