"""The decorator of commands that use a deployment's admin interface."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

from trueward.commands.common import options
from trueward.commands.common.terminal import print_json, refusing

_PLACES = {"data_dir": options.DataDir, "redis": options.Redis, "config": options.Config}


def with_admin(command: Callable[..., object], *, create: bool = False) -> Callable[..., None]:
    """Add the options that find a deployment, and pass its `Admin` as the first argument.

    The service need not be running. What the command returns is printed as JSON.
    """

    @wraps(command)
    def run(data_dir: Path | None, redis: str | None, config: Path | None, **given: Any) -> None:
        from trueward import settings
        from trueward.service.connection import connect

        chosen = settings.load(config, data_dir=data_dir, redis=redis)
        with connect(chosen, create=create) as admin, refusing():
            result = command(admin, **given)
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


with_new_admin = partial(with_admin, create=True)
"""`with_admin` for commands that may run before the service's first start."""
