"""The distinct ones among many numbers of tasks."""

import numpy as np

from trueward.models.crowd.arrays import Indices


def distinct(numbers: Indices) -> Indices:
    """In order. `np.unique` hashes them, which slows badly once its table outgrows the cache."""
    ordered = np.sort(numbers)
    return ordered[np.diff(ordered, prepend=-1) > 0]
