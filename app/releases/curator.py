"""Releases and decisions from Python."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from trueward import settings
from trueward.agents.admin import Request
from trueward.agents.privacy import admin
from trueward.agents.privacy.budget import Statement
from trueward.agents.privacy.choices import Choice
from trueward.releases import deciding
from trueward.releases.releasing import MakeRelease, Released, Stored, read_release
from trueward.service.connection import connect
from trueward.streams.errors import NoDeployment, OperatorError

A = TypeVar("A")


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

    def set_budget(self, epsilon: float, delta: float = 0.0) -> Statement:
        terms = {"epsilon": epsilon, "delta": delta}
        return self._call(admin.SetBudget.read({"terms": terms}), create=True)

    def budget(self) -> Statement:
        return self._call(admin.GetBudget())

    def release(
        self,
        kind: str,
        data: Any,
        show: Callable[[Released], None] | None = None,
        /,
        **options: Any,
    ) -> Released:
        """Release a mean, counts, a covariance, or a logistic or ridge regression.

        After a failure, the same call gets the answer that was paid for. `show` is given the answer
        before it counts as received.
        """
        try:
            return self._call(MakeRelease(read_release(kind, options), data, show))
        except NoDeployment as error:
            raise OperatorError(f"{error} A release needs `trueward budget set` first.") from None

    def start_series(self, name: str, **options: Any) -> admin.SeriesState:
        return self._call(admin.StartSeries.read({"series": {"name": name, **options}}))

    def stop_series(self, name: str) -> admin.SeriesState | None:
        return self._call(admin.StopSeries(name=name))

    def series(self) -> list[admin.SeriesState]:
        return self._call(admin.ListSeries())

    def decide(self, kind: str, data: Any, /, **options: Any) -> Choice:
        """Make a decision as the function `decide` does, and record its draw and result."""
        request = deciding.MakeChoice(kind, data, options)
        return self._call(request, create=not isinstance(data, Stored))

    def decisions(self) -> list[Choice]:
        return self._call(admin.ListChoices())

    def _call(self, request: Request[A], *, create: bool = False) -> A:
        folder = self._settings.data_dir
        with ExitStack() as stack:
            if not self._settings.redis and (create or folder.is_dir()):
                # In turn, or a command that started the folder's Redis would stop it under another.
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder / "releases.lock"))
            return stack.enter_context(connect(self._settings, create=create)).call(request)


def decide(kind: str, data: Any, /, **options: Any) -> Choice:
    """Choose `between` two classifiers, among candidates on `shared` points, or a `threshold`."""
    return deciding.decide(None, kind, data, options)
