"""What goes into a model and what comes out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueward.models.features.rows import Rows


class Scored(NamedTuple):
    """A model's answers: two arrays with an entry for each row, two with one for each cell."""

    probabilities: NDArray[np.float64]
    """Of fraud."""
    margins: NDArray[np.float32]
    """As deployed: log-odds, or the hinge margin before its calibration."""
    slopes: NDArray[np.float32]
    """What a fraudster faced: log-odds per unit of the field itself. Zero for a category."""
    effects: NDArray[np.float32]
    """The cell's part of the margin. Positive is towards fraud."""


class Examples(NamedTuple):
    """Labelled rows, with their slopes, margins and seeds as they were at scoring time."""

    rows: Rows
    slopes: NDArray[np.float32]
    margins: NDArray[np.float32]
    seeds: NDArray[np.uint64]
    labels: NDArray[np.int8]
    """1 for fraud, 0 for honest."""
    previous: NDArray[np.int8]
    """-1, or the other label when this corrects an example that was learned with it."""


class FeatureSummary(NamedTuple):
    """What a model believes about a numeric field."""

    key: int
    mean: float
    deviation: float
    weight: float
    """Log-odds of fraud per standard deviation."""
    ease: float
    """Standard deviations that a fraudster moves the field for each unit of its weight."""
    ease_is_given: bool
    """Whether the ease comes from a cost that the user gave, rather than from an estimate."""
