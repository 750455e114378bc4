"""`trueward run` and `demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from trueward.commands.common import options


def run(
    kafka: options.Kafka = None,
    redis: options.Redis = None,
    data_dir: options.DataDir = None,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Off loopback, it needs tokens or accounts.")
    ] = None,
    port: options.Port = None,
    config: options.Config = None,
    pipelines: Annotated[
        str | None, Option(metavar="NAMES", help="Run only these: fraud, or crowd,experts.")
    ] = None,
    id_field: Annotated[
        str | None, Option("--id", metavar="COL", help="The field of a transaction's id.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="The field of a transaction's time.")
    ] = None,
    entities: options.Entities = None,
    categorical: options.Categorical = None,
    ignore: options.Ignore = None,
    amount: options.Amount = None,
    accept_deletion: Annotated[
        bool,
        Option("--accept-deletion", help="Start even if a shorter retention deletes stored data."),
    ] = False,
) -> None:
    """Run the service: a Kafka worker with --kafka, or else embedded."""
    from trueward import settings
    from trueward.agents import second_compiler
    from trueward.agents.groups import FRAUD

    places = {"kafka": kafka, "redis": redis, "data_dir": data_dir, "host": host, "port": port}
    roles = {"entities": entities, "categorical": categorical, "ignore": ignore, "amount": amount}
    names = {"id": id_field, "time": time, "pipelines": pipelines}
    chosen = settings.load(
        config, accept_deletion=accept_deletion or None, **places, **roles, **names
    )
    if FRAUD in chosen.groups:
        second_compiler.for_fraud()
    from trueward.service import serve

    serve.run(chosen)


def demo(
    port: options.Port = None,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this long.")] = None,
) -> None:
    """Run a throwaway service with simulated traffic."""
    from trueward import demo
    from trueward.service import serve

    print("Starting. The first time, it compiles for about half a minute.", flush=True)
    with tempfile.TemporaryDirectory(prefix="trueward-demo-") as folder:
        settings = demo.demo_settings(Path(folder), port)
        serve.run(settings, lambda url: demo.drive(url, settings, seconds))
