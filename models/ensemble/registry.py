"""The ensemble's members. To add one, write a module with a `Member` and list it in `MEMBERS`.

It is then weighted, stored, versioned and reported like the others. A stored model that lacks it
starts it from nothing. Registered members and users' scores together may number `MOST_SCORES`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from trueward.models.features.rows import Rows
from trueward.models.strategic import Examples


class Member(Protocol):
    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """Its whole state: arrays of fixed size, zero at first. Loading writes into them."""

    def score(self, rows: Rows) -> NDArray[np.float64]:
        """Each row's log-odds of fraud, or NaN to abstain. It changes nothing."""

    def learn(self, examples: Examples) -> None: ...


BUILT_IN = ("linear", "trees")
"""These two also give slopes and reasons, and a record's header has room for exactly them."""

MEMBERS: dict[str, Callable[[], Member]] = {}


def member_names(scores: Sequence[str] = ()) -> tuple[str, ...]:
    """In the pool's order. Stored statistics go by position, so registered members come last."""
    return *BUILT_IN, *scores, *MEMBERS
