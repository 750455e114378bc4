"""How a process of ours is tuned, and how it logs."""

import atexit
import gc
import logging
import os
import sys
from importlib.abc import MetaPathFinder


def set_up() -> None:
    _tune()
    (handler := logging.StreamHandler()).setFormatter(
        _RedactingFormatter("%(asctime)s %(levelname)s %(message)s")
    )
    logging.basicConfig(handlers=[handler])
    logging.getLogger("trueward").setLevel(logging.INFO)


def _tune() -> None:
    gc.set_threshold(100_000)  # Imports and batches make many objects, and hardly any cycles.
    atexit.register(gc.freeze)  # Or the exit would run a full collection.
    # Once glibc has freed a block this large, it keeps a batch's buffers for the next (mallopt(3)).
    bytes(31 * 2**20)
    # Our matrices are small, and spare threads spin while they wait for the next.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _Unneeded())


class _Unneeded(MetaPathFinder):
    """Blocks pandas and scikit-learn, which LightGBM and Arrow import slowly if they can."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("sklearn", "pandas"):
            raise ModuleNotFoundError(f"{name} is not loaded in this process", name=name)


class _RedactingFormatter(logging.Formatter):
    """Masks personal values in tracebacks, since an error may quote the value that caused it."""

    def format(self, record: logging.LogRecord) -> str:
        if not record.exc_info:
            return super().format(record)
        from trueward.streams.personal import redacted

        return redacted(super().format(record))
