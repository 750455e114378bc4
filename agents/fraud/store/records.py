"""The record that is kept of each transaction: a fixed-width header, and the model's inputs.

A record keeps what the model saw and the slopes that it applied, so a label that comes weeks later
needs no old copy of the model.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from trueward.models.ensemble.registry import BUILT_IN
from trueward.models.features import cells
from trueward.models.features.rows import Rows

SCORED, EARLY_LABEL = 1, 2
"""The first byte of what is stored under an id: a transaction's record, or an early label."""

DECISIONS = APPROVE, REVIEW, DECLINE, CHALLENGE = "approve", "review", "decline", "challenge"
"""The decisions. A record keeps the position of its own, so a new one goes last."""
FLAGGED, DECLINED = slice(1, None), slice(2, 3)
"""Slices of `DECISIONS`: all but an approval, and a decline alone."""
STATUSES = NO_LABELS, TOO_FEW_LABELS, TRAINED = "no_labels", "too_few_labels", "trained"
NO_LABEL = -1
SCORE_DECIMALS = 10
SHORT_NUMBERS = 2**32
LOADED = SHORT_NUMBERS - 1
"""The `ticket` of a transaction that was loaded as history, and so is in no queue."""

HEADER = np.dtype(
    [
        ("kind", "u1"),
        ("entity_count", "u1"),
        ("decision", "u1"),
        ("status", "u1"),
        ("maturing", "?"),
        ("label", "i1"),  # As last reported.
        ("learned", "i1"),  # As last learned by the model.
        ("learned_in", "<u4"),  # The first live version that had learned it, shortened.
        ("labelled_at", "<f8"),
        ("scored_at", "<u4"),  # In whole seconds, by the clock that it matures and expires on.
        ("time", "<f8"),
        ("score", "<f8"),
        ("margin", "<f4"),
        ("members", "<f2", len(BUILT_IN)),
        ("model_version", "<u8"),
        ("pinned", "?"),
        ("fingerprint", "<u8"),
        ("layout", "<u8"),
        ("reason_cells", "<u2", 4),
        ("reason_effects", "<f2", 4),
        ("override", "<u4"),  # The rule or list that decided, or 0.
        ("let_through", "?"),
        ("ticket", "<u4"),  # In the review queue or the let-through log.
        ("shadow", "u1"),  # Which shadow scored it, or 0.
        ("shadow_decision", "u1"),
        ("shadow_score", "<f4"),
        ("shadow_members", "<f2", len(BUILT_IN)),
        # Format 1 ends here.
        ("counted_at", "<u4"),  # The second at which its label was counted in the activity, or 0.
        ("forced", "?"),  # Whether its label was.
        ("before_hold", "u1"),  # While a verdict is held, 2 more than the label before it, or 0.
    ]
)

Headers = NDArray[Any]


class Decision(msgspec.Struct, gc=False):
    id: str
    score: float
    decision: str
    model_version: int
    status: str


class Records(NamedTuple):
    """Some transactions' records, as columns."""

    ids: Sequence[bytes]
    headers: Headers
    entities: NDArray[np.uint64]
    """A row of hashes for each record, with zeros for the entities that it lacks."""
    rows: Rows
    slopes: NDArray[np.float32]
    packed: list[bytes]
    """Each record's bytes as they were read. Empty if the records were not read from the store."""
    texts: list[bytes] = []  # noqa: RUF012
    """Each one's categories, in the order of their cells. Empty if none has any."""
    sources: list[str] = []  # noqa: RUF012
    """Each label's `stored_source`, which is too wide for `HEADER`. Empty until stored."""

    def take(self, chosen: NDArray[np.intp]) -> "Records":
        """The records at some rising positions, with a copy of their headers."""
        headers = self.headers.take(chosen)
        if len(chosen) == len(self.headers):
            return self._replace(headers=headers)
        positions = chosen.tolist()
        return Records(
            [self.ids[i] for i in positions],
            headers,
            self.entities[chosen],
            cells.take(self.rows, chosen),
            cells.of_rows(self.slopes, self.rows.starts, chosen),
            self.packed and [self.packed[i] for i in positions],
            self.texts and [self.texts[i] for i in positions],
            self.sources and [self.sources[i] for i in positions],
        )


def as_kept(slopes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Slopes as they are stored: their upper 16 bits, which moves none by over 0.4%."""
    return (slopes.view(np.uint32) + np.uint32(0x8000) & np.uint32(0xFFFF0000)).view(np.float32)


def as_second(time: float) -> int:
    """A time in whole seconds, within the range that a header holds."""
    return int(min(max(time, 0), SHORT_NUMBERS - 1))


def is_loaded(headers: Headers) -> NDArray[np.bool_]:
    in_no_queue = (headers["decision"] == DECISIONS.index(APPROVE)) & ~headers["let_through"]
    loaded: NDArray[np.bool_] = in_no_queue & (headers["ticket"] == LOADED)
    return loaded


def shadow_mark(number: int) -> int:
    """What a record keeps of which shadow scored it. 0 is for none."""
    return number % 255 + 1


def decisions_of(ids: Sequence[bytes], headers: Headers) -> list[Decision]:
    return list(
        map(
            Decision,
            map(bytes.decode, ids),
            headers["score"].tolist(),
            map(DECISIONS.__getitem__, headers["decision"].tolist()),
            headers["model_version"].tolist(),
            map(STATUSES.__getitem__, headers["status"].tolist()),
        )
    )


def rows_as_bytes(array: NDArray[Any]) -> list[bytes]:
    if not len(array):
        return []
    rows: list[bytes] = array.view(f"V{array.nbytes // len(array)}").ravel().tolist()
    return rows
