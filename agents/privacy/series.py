"""A continual release: what it counts, and what it publishes at each step."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from trueward.agents.groups import CROWD, FRAUD
from trueward.agents.privacy.terms import Contributions, Name, Terms, distinct
from trueward.agents.reports.events import DEFAULT_PROJECT
from trueward.models.privacy import continual
from trueward.models.privacy.costs import Cost, Floats
from trueward.models.privacy.noise import Noise, Sensitivity
from trueward.streams.durations import Seconds

OF_TRANSACTIONS = ("transactions", "frauds")
OF_WORKERS = ("experts", "reputations")


class Series(Terms):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,63}$")]
    of: Literal["transactions", "frauds", "reports", "experts", "reputations"]
    every: Annotated[Seconds, Field(ge=1)]
    steps: Annotated[int, Field(ge=1, le=2**16)]
    person: Name
    max_rows: Contributions | None = None
    project: Name = DEFAULT_PROJECT
    workers: Annotated[list[Name], Field(max_length=200), AfterValidator(distinct)] = Field(
        default=[]
    )
    leader: Literal["regularised", "perturbed"] = "regularised"
    tasks: Annotated[int, Field(ge=1, le=10**12)] = 1000

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.of in OF_WORKERS) != bool(self.workers):
            raise ValueError("workers: experts and reputations need a list of them; counts do not")
        allowed = ("worker", "task") if self.workers else ("worker",)
        if self.of not in OF_TRANSACTIONS and self.person not in allowed:
            raise ValueError(f"person: must be {' or '.join(allowed)}")
        if self.is_by_task == bool(self.max_rows):
            raise ValueError(
                "max_rows: give the most of one person's events that may ever count, unless the "
                "person is a task"
            )
        return self

    @property
    def is_by_task(self) -> bool:
        return bool(self.workers) and self.person == "task"

    @property
    def cost(self) -> Cost:
        return Cost(self.epsilon, self.delta, "gaussian" if self.delta else "any")

    @property
    def unit(self) -> str:
        if self.is_by_task:
            return "one task, with its outcome and every report on it"
        return f"one {self.person}, of whom the first {self.max_rows} events count"

    @property
    def width(self) -> int:
        return max(len(self.workers), 1) * self._sums_each

    @property
    def home(self) -> bytes:
        """The key whose shard holds the series: its project's name, or empty for transactions."""
        return b"" if self.of in OF_TRANSACTIONS else self.project.encode()

    @property
    def group(self) -> str:
        return FRAUD if self.of in OF_TRANSACTIONS else CROWD

    @cached_property
    def tree(self) -> continual.Tree:
        # Replacing someone takes their amounts from some steps, and may add them to others.
        sums, most = (self.width, 1) if self.is_by_task else (self._sums_each, self.max_rows or 0)
        sensitivity = Sensitivity(self.width, 2 * sums * most, math.sqrt(2 * sums) * most)
        return continual.Tree(self.steps, sensitivity, self.cost)

    def result(self, sums: Floats, step: int, noise: Noise) -> dict[str, Any]:
        """The value to publish at a step, worked out from the noisy sums alone."""
        deviation = self.tree.deviation(step)
        if self.of == "experts":
            if self.leader == "regularised":
                weights = continual.regularised_leader(2 * sums, self.tasks)
            else:
                weights = continual.perturbed_leader(2 * sums, self.tasks, 2 * deviation, noise)
            value: Any = dict(zip(self.workers, weights.tolist(), strict=True))
        elif self.of == "reputations":
            means, uppers = continual.optimistic_means(
                sums[: len(self.workers)], sums[len(self.workers) :], deviation
            )
            value = [
                {"worker": self.workers[i], "reputation": means.item(i), "upper": uppers.item(i)}
                for i in np.argsort(-uppers, kind="stable")
            ]
        else:
            value = max(round(sums[0]), 0)
        return {"value": value, "standard_error": deviation}

    @property
    def _sums_each(self) -> int:
        return 2 if self.of == "reputations" else 1
