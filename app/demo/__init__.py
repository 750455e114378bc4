"""Simulated customers, fraudsters, workers and forecasters, who use the service over HTTP."""

import asyncio
from contextlib import suppress
from pathlib import Path

from trueward.agents.access import directory
from trueward.agents.settings import Pipelines
from trueward.demo import crowd, fraud, kinds
from trueward.service import deployment
from trueward.service.client import over_http
from trueward.settings import Settings

_INTRODUCTION = """\
The dashboard is at {url}

All its traffic is simulated, and a day of payments passes in about two seconds. After day {calm},
fraudsters start to probe. Some crowd workers cheat. Ctrl-C stops it and deletes its data. Try:

  curl {url}/v1/transactions -d '{{"id": "mine", "amount": 480, "new_address": true}}'
  trueward explain mine --data-dir {folder}
"""
_CALM_SECONDS = 10.0
_PIPELINES = {
    "fraud": fraud.SETTINGS,
    "crowd": {"max_reports": 100_000, "projects": {crowd.PHOTOS: {"prior": crowd.SHARES}}},
}


def demo_settings(folder: Path, port: int | None) -> Settings:
    """The demo's settings. They ignore the environment, which may name a real deployment."""
    defaults = Settings.model_construct(
        data_dir=folder, **dict(Pipelines.model_validate(_PIPELINES))
    )
    return defaults if port is None else defaults.model_copy(update={"port": port})


async def drive(url: str, settings: Settings, seconds: float | None) -> None:
    calm = fraud.SCENARIO.calm_days
    print(_INTRODUCTION.format(url=url, folder=settings.data_dir, calm=calm), flush=True)
    with deployment.attach(settings) as store, suppress(TimeoutError):
        # So that the traffic goes on if someone adds an account. This key closes nothing.
        key = directory.change(store, lambda stored: stored.add_key("demo", ["submit"]))
        async with (
            over_http(url, settings, key) as send,
            asyncio.timeout(seconds),
            asyncio.TaskGroup() as players,
        ):
            players.create_task(fraud.transact(send, settings, store))
            players.create_task(crowd.label(send, _CALM_SECONDS))
            players.create_task(crowd.forecast(send))
            players.create_task(kinds.send_each(send))
