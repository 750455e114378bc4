"""Where benchmarks find their peers and keep their files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

PEERS = Path(__file__).with_name("peers")
BUILD = Path(__file__).parents[1] / "build"


class Measured(NamedTuple):
    value: float
    notes: dict[str, float]
    """What else was seen, such as how good the scores were."""


@contextmanager
def scratch() -> Iterator[Path]:
    """On the checkout's disk, since /tmp may be memory, where an fsync costs nothing."""
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        yield Path(name)
