"""The floor: a model without the cheap fields, below whose score no disguise takes a payment.

    log-odds = max(floor, pool - DISCOUNT)

A fraudster who retries is stopped only by what they cannot change, and any weight on the rest gives
them a way through. One who does not retry still shows it in the cheap fields. So those may count
against a payment, once they say more than the discount, and never for it.
"""

from collections.abc import Set
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from trueward.models.ensemble.forest import MOST_COLUMNS, Forest
from trueward.models.features.rows import Rows
from trueward.models.strategic import Scored
from trueward.models.strategic.state import Floats

DISCOUNT = 0.7
"""In log-odds."""

GAMED = np.dtype([("key", "<u4"), *((name, "<f8") for name in ("since", "frauds", "kept", "z"))])
"""A field whose evidence has faded: since which label's time, over how many frauds, to what share
of its former weight, and by how many standard errors."""


def floored(floor: Floats, pool: Floats) -> Floats:
    """The final log-odds, from the floor's and the pool's."""
    return np.maximum(floor, pool - DISCOUNT)


class Floor(NamedTuple):
    forest: Forest
    """Empty while no field is known to be cheap."""
    gamed: NDArray[np.void]

    @classmethod
    def of_bytes(cls, parts: list[bytes]) -> Self:
        """Raises ValueError unless the parts are safe to score with."""
        if not parts:
            return cls.empty()
        gamed = np.frombuffer(parts[-1], GAMED)
        if len(gamed) > MOST_COLUMNS or not np.isfinite(gamed.tolist()).all():
            raise ValueError("the floor is damaged")
        return cls(Forest.of_bytes(parts[:-1]), gamed)

    @classmethod
    def empty(cls) -> Self:
        return cls(Forest.empty(), np.zeros(0, GAMED))

    @property
    def is_set(self) -> bool:
        return bool(len(self.forest.nodes))

    def suits(self, trees: Forest, cheap: Set[int], fixed: Set[int]) -> bool:
        """Whether it leaves out just the fields that it would if the settings were these."""
        if not cheap and not self.is_set:
            return True
        left_out = {*cheap, *(key & ~1 for key in self.gamed["key"].tolist())} - fixed
        rest = [key for key in trees.keys.tolist() if key & ~1 not in left_out]
        return bool(self.forest.keys.tolist() == (rest if len(rest) < len(trees.keys) else []))

    def as_bytes(self) -> list[bytes]:
        return [*self.forest.as_bytes(), self.gamed.tobytes()] if self.is_set else []

    def apply(self, rows: Rows, scored: Scored) -> None:
        """Turn the pool's answers into the final ones."""
        if not self.is_set:
            return
        floor, pool = self.forest.score(rows), logit(scored.probabilities)
        scored.probabilities[:] = expit(floored(floor.margins, pool))
        is_higher = floor.margins > pool - DISCOUNT
        np.copyto(scored.effects, floor.effects, where=is_higher.repeat(rows.lengths))
