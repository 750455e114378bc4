"""Releases and decisions from Python."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from trueward import settings
from trueward.agents.privacy.terms import Terms
from trueward.releases import deciding, releasing
from trueward.releases.base import Facts
from trueward.releases.site import opened
from trueward.releases.statement import change_budget, describe_budget
from trueward.streams.errors import NoDeployment, OperatorError
from trueward.streams.validation import validated


class Curator:
    """A deployment's budget, releases and decisions, whether or not its service is running.

    Data is a path, a data frame, a mapping of columns, a list of mappings, or `Stored`. Options
    are those of the commands. A request that is refused raises `Refusal`, and costs nothing.
    """

    def __init__(
        self,
        data_dir: str | Path | None = None,
        redis: str | None = None,
        config: str | Path | None = None,
    ) -> None:
        self._settings = settings.load(config, data_dir=data_dir, redis=redis)

    def set_budget(self, epsilon: float, delta: float = 0.0) -> Facts:
        terms = validated(Terms, {"epsilon": epsilon, "delta": delta})
        with opened(self._settings, create=True) as site:
            return change_budget(site.store, terms)

    def budget(self) -> Facts:
        with opened(self._settings) as site:
            return describe_budget(site.store)

    def release(
        self, kind: str, data: Any, show: Callable[[Facts], None] | None = None, /, **options: Any
    ) -> Facts:
        """A mean, counts, a covariance, or a logistic or ridge regression.

        After a failure, the same call gets the answer that was paid for. `show` is given the
        answer before it counts as received.
        """
        request = releasing.read_request(kind, options)
        with ExitStack() as stack:
            try:
                site = stack.enter_context(opened(self._settings))
            except NoDeployment as error:
                raise OperatorError(
                    f"{error} A release needs `trueward budget set` first."
                ) from None
            return releasing.release(site, request, data, show)

    def start_series(self, name: str, **options: Any) -> Facts:
        from trueward.releases import continual  # Here and below, since it loads the pipelines.

        with opened(self._settings) as site:
            return continual.start(site, {"name": name, **options})

    def stop_series(self, name: str) -> Facts | None:
        from trueward.releases import continual

        with opened(self._settings) as site:
            return continual.stop(site, name)

    def series(self) -> list[Facts]:
        from trueward.releases import continual

        with opened(self._settings) as site:
            return continual.describe(site)

    def decide(self, kind: str, data: Any, /, **options: Any) -> Facts:
        """As `decide`, with the draw and the result recorded."""
        with opened(self._settings, create=not isinstance(data, releasing.Stored)) as site:
            return deciding.decide(site, kind, data, options)

    def decisions(self) -> list[Facts]:
        with opened(self._settings) as site:
            return deciding.recorded(site.store)


def decide(kind: str, data: Any, /, **options: Any) -> Facts:
    """Choose `between` two classifiers, among candidates on `shared` points, or a `threshold`."""
    return deciding.decide(None, kind, data, options)
