"""What the forks of `tests.forks` begin with."""

import gc
from importlib import import_module

from trueward import process

process.set_up()
for module in ("cli", "service.connection", "service.kafka_parts", "service.serve"):
    import_module(f"trueward.{module}")
import_module("trueward.agents.warm_up").warm_up()
gc.freeze()
