"""Commands that work on a deployment, whether or not its service is running."""

import inspect
from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trueward.commands import options
from trueward.commands.terminal import print_json, refusing

if TYPE_CHECKING:
    from trueward.api.routes import Backend

Command = Callable[..., Awaitable[object]]

_PLACES = {"data_dir": options.DataDir, "redis": options.Redis, "config": options.Config}


def attached(command: Command) -> Callable[..., None]:
    """Give a command the options that find a deployment, and a backend. Results print as JSON."""

    @wraps(command)
    def run(data_dir: Path | None, redis: str | None, config: Path | None, **given: Any) -> None:
        import asyncio

        from trueward import settings
        from trueward.service import deployment
        from trueward.service.connection import backend_of

        async def work() -> object:
            async with backend_of(deployment.as_last_run(chosen, store), store) as backend:
                return await command(backend, **given)

        chosen = settings.load(config, data_dir=data_dir, redis=redis)
        with deployment.attach(chosen) as store, refusing():
            result = asyncio.run(work())
        if result is not None:
            print_json(result)

    own = list(inspect.signature(command).parameters.values())[1:]
    places = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _PLACES.items()
    ]
    run.__signature__ = inspect.Signature([*own, *places])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *places)}
    return run


def with_fraud_admin(command: Command) -> Callable[..., None]:
    """The same, with the fraud operator's desk in place of the backend."""

    @wraps(command)
    def with_admin(backend: "Backend", **given: Any) -> Awaitable[object]:
        from trueward.service.fraud_admin import FraudAdmin

        return command(FraudAdmin(backend), **given)

    return attached(with_admin)
