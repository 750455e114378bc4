"""What all kinds of release share: their unit of privacy, and their bounds."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trueward.agents.privacy.terms import Name, Positive, Terms, distinct
from trueward.models.privacy import bounds
from trueward.models.privacy.bounds import Interval, Region
from trueward.models.privacy.costs import Cost, Floats, Infeasible
from trueward.models.privacy.noise import MAX_ROWS, Noise
from trueward.releases.columns import Columns

MAX_COLUMNS = 200
Json = dict[str, Any]


def _check_bounds(pair: tuple[float, float]) -> Interval:
    low, high = pair
    if not (max(-low, high) <= 1e100 and high - low >= max(1e-100, 1e-12 * abs(low))):
        raise ValueError("the low bound must be below the high one, and neither beyond 1e100")
    return Interval(low, high)


def _as_list(pairs: Any) -> Any:
    is_pair = isinstance(pairs, list | tuple) and pairs and np.isscalar(pairs[0])
    return [pairs] if is_pair else pairs


Bounds = Annotated[tuple[float, float], AfterValidator(_check_bounds)]
People = Annotated[int, Field(ge=2, le=MAX_ROWS)]


class Plan(NamedTuple):
    """A release that has passed every check: its cost, and the function that draws its value.

    What `draw` gives is shown only once it is paid for.
    """

    cost: Cost
    draw: Callable[[], Json]


class Release(Terms):
    kind: ClassVar[str]
    person: Name | None = None
    key: Name | None = None
    """The idempotency key: a request that repeats it gets the first answer again."""

    @property
    def numbers(self) -> list[str]:
        """The columns that the release reads as numbers."""
        return []

    @property
    def texts(self) -> list[str]:
        return []

    @property
    def used(self) -> list[str]:
        return [*self.numbers, *self.texts]

    @property
    def unit(self) -> str:
        return f"one {self.person}, with all their rows" if self.person else "one row"

    @property
    def neighbours(self) -> str:
        if self.person:
            return f"one {self.person} is added, removed or has any of their rows changed"
        return "one row is replaced by any other; the number of rows is public"

    def plan(self, data: Columns, noise: Noise) -> Plan:
        raise NotImplementedError

    def sample(
        self, data: Columns, most: int, noise: Noise, usable: Any = True
    ) -> NDArray[np.intp]:
        """The rows to use: all, or with a `person`, at most `most` of each one's `usable` rows."""
        if not self.person:
            return np.arange(data.size)
        people = data.texts[self.person].codes
        known = np.flatnonzero((people >= 0) & usable)
        return known[bounds.sample_by_person(people[known], most, noise)]

    def public_size(self, data: Columns, people: int | None, least: int) -> int:
        if bool(self.person) != bool(people):
            raise Infeasible(
                "by person, this release needs `people`: their number, from public knowledge or "
                "from `release counts`"
                if self.person
                else "`people` goes with `person`"
            )
        if (size := people or data.size) < least:
            raise Infeasible(f"too few rows: this release needs {least} at least")
        return size


class OfRows(Release):
    """A release of several columns, from one row of each person."""

    columns: Annotated[
        list[Name], Field(min_length=1, max_length=MAX_COLUMNS), AfterValidator(distinct)
    ]
    bounds: Annotated[list[Bounds], BeforeValidator(_as_list)] = Field(default=[])
    norm: Positive | None = None
    people: People | None = None

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if bool(self.bounds) == bool(self.norm) or len(self.bounds) not in (
            0,
            1,
            len(self.columns),
        ):
            raise ValueError(
                "give bounds, once for all columns or once for each, or else a norm. They must "
                "not come from the data"
            )
        return self

    @property
    def numbers(self) -> list[str]:
        return self.columns

    @property
    def region(self) -> Region:
        if self.norm:
            return Region.ball(self.norm, len(self.columns))
        intervals = [Interval(*pair) for pair in self.bounds]
        return Region.box(intervals * (len(self.columns) // len(intervals)))

    def matrix(self, data: Columns, noise: Noise) -> Floats:
        table = np.column_stack([data.numbers[name] for name in self.numbers])
        if self.people:
            chosen = self.sample(data, 1, noise, ~np.isnan(table).any(axis=1))
            return bounds.resized(table[chosen], self.people, noise)
        return table
