"""Samples of tasks, for estimates whose cost must not grow with a project."""

import numpy as np

from trueward.models.crowd.arrays import Indices

_SEED = 0x5A3F_91C7_2E6B  # Not a usual one, whose numbers may also have made the user's data.


def generator(stream: int = 0) -> np.random.Generator:
    """The same numbers each time, so that the same reports give the same results."""
    return np.random.default_rng(_SEED + stream)


def sample_of(count: int, size: float) -> Indices:
    """About `size` of `count` positions, in order, each as likely as any other.

    Every n-th task would not do: classes often take turns. The same call gives the same sample,
    and a few more tasks change it little, so scores do not jump between one reading and the next.
    """
    if count <= size:
        return np.arange(count)
    return np.flatnonzero(generator().random(count) < size / count)
