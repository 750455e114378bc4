"""Questions about sample size. They read no data, and cost nothing."""

import math
from typing import Annotated, Literal, NotRequired, Self, TypedDict

from pydantic import Field, model_validator

from trueward.agents.privacy.terms import Terms
from trueward.models.privacy import planning
from trueward.models.privacy.costs import Cost
from trueward.releases.base import Bounds
from trueward.streams.validation import validated

Size = Annotated[float, Field(ge=1e-12, le=1e12)]


class SampleSizeQuestion(Terms):
    kind: Literal["mean", "covariance"]
    error: Size
    bounds: Bounds | None = None
    dimensions: Annotated[int, Field(ge=1, le=10**6)] | None = None
    norm: Size | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.kind == "mean" and not self.bounds:
            raise ValueError("a mean needs bounds")
        if self.kind == "covariance" and not (self.dimensions and self.delta):
            raise ValueError("a covariance needs dimensions and a delta")
        return self


class SampleSize(TypedDict):
    rows: int
    meaning: str
    norm: NotRequired[float]
    orders: NotRequired[dict[str, float]]
    dominant: NotRequired[str]


def plan(kind: str, /, **options: object) -> SampleSize:
    """The rows that a mean or a covariance needs, to be within an `error`."""
    asked = validated(SampleSizeQuestion, {"kind": kind, **options})
    cost = Cost.of_noise(asked.epsilon, asked.delta)
    if asked.kind == "mean" and asked.bounds:
        return {
            "rows": planning.rows_for_mean(asked.error / (asked.bounds[1] - asked.bounds[0]), cost),
            "meaning": "The noise is within that error 95% of the time. Sampling adds its own.",
        }
    dimensions = asked.dimensions or 1
    norm = asked.norm or math.sqrt(dimensions) + 3
    orders = planning.covariance_orders(asked.error, dimensions, cost)
    return {
        "rows": planning.rows_for_covariance(asked.error, dimensions, norm, cost),
        "norm": norm,
        "meaning": "An estimate, for normal rows of unit covariance and the Frobenius norm. The "
        "orders are what any method needs, up to unknown factors.",
        "orders": orders,
        "dominant": max(orders, key=orders.__getitem__),
    }
