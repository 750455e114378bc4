"""Releases of means, counts and covariances."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from trueward.agents.privacy.terms import Contributions, Name, Positive, distinct
from trueward.models.privacy import bounds, covariance, means
from trueward.models.privacy.bounds import Interval
from trueward.models.privacy.costs import Cost, Infeasible
from trueward.models.privacy.noise import Noise, Perturbation, Sensitivity
from trueward.releases.base import Bounds, Json, OfRows, People, Plan, Release
from trueward.releases.columns import Columns

_FEWEST_ROWS = 2
_LARGE_ERROR = 0.25
_SURELY_MISSING = 14  # Deviations of the sum's noise. The count has twice as much.


class Mean(Release):
    """By person, it is the mean of each person's own mean."""

    kind = "mean"
    column: Name
    bounds: Bounds
    non_negative: bool = False
    people: People | None = None

    @model_validator(mode="after")
    def _can_be_non_negative(self) -> Self:
        if self.non_negative and not (self.delta and self.bounds[0] > 0):
            raise ValueError("an unbiased non-negative mean needs a delta, and a low bound above 0")
        if self.people and not self.non_negative:
            raise ValueError("people: only a non-negative mean needs it")
        return self

    @property
    def numbers(self) -> list[str]:
        return [self.column]

    def plan(self, data: Columns, noise: Noise) -> Plan:
        interval = Interval(*self.bounds)
        size = None
        if self.non_negative or not self.person:
            size = self.public_size(data, self.people, _FEWEST_ROWS)
        shares = interval.shares(data.numbers[self.column])
        if self.person:
            people = data.texts[self.person].codes
            shares = bounds.mean_by_person(people[people >= 0], shares[people >= 0])
        if size and self.non_negative:
            bounded = means.BoundedMean(
                size, interval.low / interval.width, self.epsilon, self.delta
            )
            shares = bounds.resized(shares, size, noise) if self.person else shares
            return Plan(bounded.cost, lambda: self._result(bounded.release(shares, noise), size))
        mean = means.Mean(self.epsilon, self.delta)
        return Plan(mean.cost, lambda: self._result(mean.release(shares, noise, size), size))

    def _result(self, found: means.Estimate, size: int | None) -> Json:
        (low, high), warnings = self.bounds, []
        if size and found.present < size - _SURELY_MISSING * found.deviation * found.present:
            warnings.append(
                f"about {1 - found.present / size:.2%} of rows have no number in {self.column!r}, "
                "and were left out"
            )
        if found.error > _LARGE_ERROR:
            warnings.append("there are too few values for this epsilon, so this is mostly noise")
        value = low + (high - low) * found.value
        return {
            "value": max(value, 0) if self.non_negative else min(value, high),
            "error": (high - low) * found.error,
            "standard_error": (high - low) * found.deviation,
            "warnings": warnings,
        }


class Counts(Release):
    """Of rows in each listed category, or with no column, of all rows."""

    kind = "counts"
    column: Name | None = None
    categories: Annotated[list[Name], Field(max_length=10_000), AfterValidator(distinct)] = Field(
        default=[]
    )
    max_rows: Contributions = 1

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.column) != bool(self.categories):
            raise ValueError(
                "a column goes with a list of its categories, which must not come from the data"
            )
        if self.max_rows > 1 and not self.person:
            raise ValueError("max_rows goes with person")
        return self

    @property
    def texts(self) -> list[str]:
        return [self.column] if self.column else []

    def plan(self, data: Columns, noise: Noise) -> Plan:
        if not self.person:
            self.public_size(data, None, _FEWEST_ROWS)
        chosen, size = self.sample(data, self.max_rows, noise), len(self.categories) + 1
        places = np.full(data.size, -1)
        if self.column:
            places = data.texts[self.column].places_in(self.categories)
        chosen = np.setdiff1d(chosen, np.flatnonzero(data.filler), assume_unique=True)
        counts = np.bincount(places[chosen] + 1, minlength=size)
        moved, cost = min(size, 2), Cost.of_noise(self.epsilon, self.delta)
        sensitivity = Sensitivity(size, moved * self.max_rows, math.sqrt(moved) * self.max_rows)
        added = Perturbation.calibrated(sensitivity, cost)

        def draw() -> Json:
            other, *listed = np.rint(added.add(counts, noise)).clip(0).astype(int).tolist()
            named = {"value": dict(zip(self.categories, listed, strict=True)), "other": other}
            errors = {"error": added.error, "standard_error": added.deviation}
            return (named if listed else {"value": other}) | errors

        return Plan(cost, draw)


class Covariance(OfRows):
    kind = "covariance"
    centred: bool = False
    unbiased: bool = False
    min_eigenvalue: Positive | None = None

    @model_validator(mode="after")
    def _can_be_unbiased(self) -> Self:
        if self.unbiased and not self.delta:
            raise ValueError("an unbiased covariance needs a delta")
        if self.min_eigenvalue and not self.unbiased:
            raise ValueError("min_eigenvalue goes with unbiased")
        return self

    def plan(self, data: Columns, noise: Noise) -> Plan:
        dimensions, scales = len(self.columns), self.region.scales(2)
        size = self.public_size(data, self.people, dimensions + 1)
        kind = covariance.UnbiasedCovariance if self.unbiased else covariance.ClippedCovariance
        mechanism = kind(
            size, dimensions, Cost.of_noise(self.epsilon, self.delta), centred=self.centred
        )
        reach = np.zeros(dimensions)
        if isinstance(mechanism, covariance.UnbiasedCovariance):
            reach = mechanism.radius * scales**2
            if self.min_eigenvalue and self.min_eigenvalue < reach.max():
                needed = math.ceil(size * reach.max() / self.min_eigenvalue) + 1
                raise Infeasible(f"too few rows: that least eigenvalue needs {needed:,}")
        rows = self.region.mapped(self.matrix(data, noise), 2)

        def draw() -> Json:
            units, found = np.outer(scales, scales), mechanism.release(rows, noise)
            spread = found.deviation * np.sqrt((1 + np.eye(dimensions)) / 2)
            shift = reach / found.present
            is_shifted = shift.max() > (self.min_eigenvalue or 0)
            result: Json = {
                "columns": self.columns,
                "value": (found.value * units + np.diag(shift) * is_shifted).tolist(),
                "error": float(np.linalg.norm(np.hypot(spread, found.doubt) * units)),
            }
            if found.present < 1:
                of = "pairs of rows" if self.unbiased and not self.centred else "rows"
                result["warnings"] = [
                    f"about {1 - found.present:.2%} of {of} lack a number, and were left out"
                ]
            return result | {"added_to_diagonal": shift.tolist()} if is_shifted else result

        return Plan(mechanism.cost, draw)
