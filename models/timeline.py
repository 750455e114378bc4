"""When each forecast stood, as a share of the time that its question was open.

A question opens at its first forecast. A forecast stands until its author's next, or the close.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

SILENT_LOSS = 0.25
"""The squared error of the time before someone's first forecast: that of even odds."""

_BRIEF = 60.0


class Spans(NamedTuple):
    """The `rows` of the forecasts that stood for some time, by question and then by start."""

    rows: NDArray[np.intp]
    starts: Floats
    shares: Floats


def spans(
    questions: NDArray[Any], authors: NDArray[Any], times: Floats, closes: Floats, dated: Any
) -> Spans:
    """It leaves out the questions on which nothing changed, whose last forecasts say all.

    Args:
        questions: For each forecast, a number. Of two at one time, the later row counts.
        authors: A number for who made it.
        times: When it was made, or NaN for at the opening.
        closes: When its question closed, or infinity for at its last forecast.
        dated: Whether that is the outcome's own time. If not, and the question was open for less
            than a minute, first forecasts count from the opening: they were sent together.

    Examples:
        One forecaster changes their mind after 3 days of 4, and another joins halfway.

        >>> one, days = np.zeros(3, int), np.array([0.0, 3.0, 2.0])
        >>> found = spans(one, np.array([0, 0, 1]), days, np.full(3, 4.0), True)
        >>> found.rows.tolist(), found.shares.tolist()
        ([0, 2, 1], [0.75, 0.5, 0.25])
    """
    questions = np.unique(questions, return_inverse=True)[1]
    first, last = np.full((2, questions.max(initial=0) + 1), np.nan)
    np.fmin.at(first, questions, times)
    np.fmax.at(last, questions, times)
    length = np.where(closes < np.inf, closes, last[questions]) - first[questions]
    starts = np.nan_to_num((times - first[questions]) / np.where(length > 0, length, np.nan))
    rows = np.lexsort((starts, authors, questions))
    questions, starts = questions[rows], starts[rows].clip(max=1)
    is_first = (np.diff(questions, prepend=-1) > 0) | (np.diff(authors[rows], prepend=-1) != 0)
    starts[is_first & (~np.asarray(dated) & (length < _BRIEF))[rows]] = 0
    shares = np.where(np.roll(is_first, -1), 1, np.roll(starts, -1)) - starts
    # A first forecast at the very close is kept, to say that its author covered nothing.
    kept = (np.bincount(questions, starts)[questions] > 0) & ((shares > 0) | is_first)
    order = np.flatnonzero(kept)[np.lexsort((starts[kept], questions[kept]))]
    return Spans(rows[order], starts[order], shares[order])
