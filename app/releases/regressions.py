"""Releases of logistic and ridge regressions."""

from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from trueward.agents.privacy.terms import Name, Positive
from trueward.models.privacy import regression
from trueward.models.privacy.accuracy_first import Doubling, NoiseReduction
from trueward.models.privacy.bounds import Interval
from trueward.models.privacy.costs import Floats
from trueward.models.privacy.fixed_epsilon import NoisyRidge, TiltedLogistic
from trueward.models.privacy.noise import Noise
from trueward.releases.base import Bounds, Json, OfRows, Plan
from trueward.releases.columns import Columns

_PENALTY_FOR_A_TARGET = 0.005


class _Regression(OfRows):
    """With a `target`, `epsilon` is the most that may be used."""

    order: ClassVar[int]
    problem: ClassVar[type[regression.Logistic | regression.Ridge]]
    label: Name = "label"
    intercept: bool = True
    penalty: Annotated[float, Field(ge=1e-9, le=1e3)] | None = None
    target: Positive | None = None
    risk: Annotated[float, Field(ge=1e-6, le=0.5)] = 0.1
    method: Literal["noise-reduction", "doubling"] = "noise-reduction"

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.delta:
            raise ValueError("delta: a regression needs none")
        if self.label in self.columns:
            raise ValueError("label: cannot be one of the columns too")
        return self

    @property
    def numbers(self) -> list[str]:
        return [*self.columns, self.label]

    def plan(self, data: Columns, noise: Noise) -> Plan:
        dimensions = len(self.columns) + self.intercept
        size, table = self.public_size(data, self.people, dimensions + 1), self.matrix(data, noise)
        x, y = self.region.mapped(table[:, :-1], self.order, self.intercept), self._y(table[:, -1])
        is_left_out = np.isnan(y) | np.isnan(x[:, 0])
        x[is_left_out], y[is_left_out] = 0, 0
        if self.target is None:
            fixed = self._at_fixed_epsilon(size, dimensions)
            return Plan(fixed.cost, lambda: self._result(fixed.release(x, y, noise), fixed.penalty))
        problem = self.problem(size, dimensions, self.penalty or _PENALTY_FOR_A_TARGET)
        method = NoiseReduction if self.method == "noise-reduction" else Doubling
        search = method(problem, self.target, self.risk, self.epsilon)

        def draw() -> Json:
            found = search.release(x, y, noise)
            return self._result(found.weights, problem.penalty) | {
                "target": self.target,
                "met_target": found.weights is not None,
                "risk": self.risk,
                "ex_post_epsilon": found.ex_post_epsilon,
                "model_epsilon": found.model_epsilon,
                "test_epsilon": found.test_epsilon,
                "worst_case_epsilon": search.cost.epsilon,
            }

        return Plan(search.cost, draw)

    def _result(self, weights: Floats | None, penalty: float) -> Json:
        if weights is None:
            return {"value": None, "penalty": penalty}
        region, (centre, radius) = self.region, self._label_scale()
        slopes = radius * weights[: len(self.columns)] / region.scales(self.order, self.intercept)
        constant = radius * weights[-1] * region.constant(self.order, True) * self.intercept
        value = {
            "weights": dict(zip(self.columns, slopes.tolist(), strict=True)),
            "intercept": float(centre + constant - slopes @ region.centre),
        }
        return {"value": value, "penalty": penalty}

    def _y(self, labels: Floats) -> Floats:
        raise NotImplementedError

    def _label_scale(self) -> tuple[float, float]:
        return 0, 1

    def _at_fixed_epsilon(self, size: int, dimensions: int) -> TiltedLogistic | NoisyRidge:
        raise NotImplementedError


class Logistic(_Regression):
    kind, order, problem = "logistic", 2, regression.Logistic

    def _y(self, labels: Floats) -> Floats:
        return np.select([labels == 1, (labels == 0) | (labels == -1)], [1.0, -1.0], np.nan)

    def _at_fixed_epsilon(self, size: int, dimensions: int) -> TiltedLogistic:
        cell = self.region.constant(2, self.intercept) if self.bounds else None
        return TiltedLogistic(size, dimensions, self.epsilon, self.penalty, cell)


class Ridge(_Regression):
    kind, order, problem = "ridge", 1, regression.Ridge
    label_bounds: Bounds

    def _y(self, labels: Floats) -> Floats:
        return np.asarray(2 * Interval(*self.label_bounds).shares(labels) - 1)

    def _label_scale(self) -> tuple[float, float]:
        low, high = self.label_bounds
        return (low + high) / 2, (high - low) / 2

    def _at_fixed_epsilon(self, size: int, dimensions: int) -> NoisyRidge:
        return NoisyRidge(size, dimensions, self.epsilon, self.penalty)
