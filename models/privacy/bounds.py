"""Public bounds on data, which are enforced by clipping."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.privacy.costs import Floats
from trueward.models.privacy.noise import Noise


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def shares(self, values: Floats) -> Floats:
        """The values rescaled, from 0 at the low end to 1 at the high. NaN stays."""
        return np.asarray(((values.clip(self.low, self.high) - self.low) / self.width).clip(0, 1))


@dataclass(frozen=True)
class Region:
    """A box or a ball that holds every row, and the map from it into a ball of radius 1."""

    centre: Floats
    radii: Floats
    is_box: bool

    @classmethod
    def box(cls, intervals: list[Interval]) -> "Region":
        low, high = np.array(intervals, float).T
        return cls((low + high) / 2, (high - low) / 2, is_box=True)

    @classmethod
    def ball(cls, radius: float, dimensions: int) -> "Region":
        return cls(np.zeros(dimensions), np.full(dimensions, radius), is_box=False)

    def constant(self, order: int, intercept: bool) -> float:
        """What a mapped row has for an intercept, and the most that any of its cells can be."""
        return math.pow((len(self.radii) if self.is_box else 1) + intercept, -1 / order)

    def scales(self, order: int, intercept: bool = False) -> Floats:
        """The length in each column's units that is mapped to 1."""
        return self.radii / self.constant(order, intercept)

    def mapped(self, rows: Floats, order: int, intercept: bool = False) -> Floats:
        """Rows whose norm of that order is at most 1. A row with a missing cell is all NaN."""
        reach = self.radii * (1 if self.is_box else 1e100)
        units = (rows.clip(self.centre - reach, self.centre + reach) - self.centre) / self.radii
        if self.is_box:
            units.clip(-1, 1, out=units)
        else:
            units /= np.linalg.norm(units, order, axis=1, keepdims=True).clip(1)
        if intercept:
            units = np.column_stack([units, np.ones(len(units))])
        units[np.isnan(units).any(axis=1)] = np.nan
        units *= self.constant(order, intercept)
        return np.asarray(units)


def sample_by_person(people: NDArray[np.intp], most: int, noise: Noise) -> NDArray[np.intp]:
    """The indices of up to so many of each person's rows, chosen at random."""
    order = np.lexsort((noise.uniform(len(people)), people))
    ranks = np.arange(len(order)) - np.searchsorted(people[order], people[order])
    return order[ranks < most]


def mean_by_person(people: NDArray[np.intp], values: Floats) -> Floats:
    """The mean of the values that are present, for each person who has any."""
    present = ~np.isnan(values)
    counts = np.bincount(people[present])
    return np.asarray(
        np.bincount(people[present], values[present])[counts > 0] / counts[counts > 0]
    )


def resized(rows: Floats, size: int, noise: Noise) -> Floats:
    """A random sample, or all rows and some blank ones. Adding a row then only replaces one."""
    chosen = rows[np.argsort(noise.uniform(len(rows)))[:size]]
    return np.concatenate([chosen, np.full((size - len(chosen), *rows.shape[1:]), np.nan)])
