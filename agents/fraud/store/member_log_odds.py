"""Keeps what each ensemble member said of a transaction, so that its label can judge them.

The header has a fixed width, with room for the built-in members. A registered member's log-odds
are one more cell of the record, which is taken out again before any model sees the row.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.store.records import Records
from trueward.models.ensemble.registry import BUILT_IN, MEMBERS, member_names
from trueward.models.features import cells
from trueward.models.features.rows import Rows, number_key

LogOdds = NDArray[np.float16]
PerCell = NDArray[np.float32]

_UNSEEN = -np.inf
"""The slope of a cell that is no input of the model."""


def cell_names() -> list[str]:
    """The names of the cells of registered members' log-odds: live, and then shadow."""
    return [f"{model}:{name}" for model in ("member", "shadow-member") for name in MEMBERS]


def by_member(header: Any, values: Mapping[str, Any]) -> dict[str, float]:
    """The live members' log-odds, or NaN, from one record's header and its values by field."""
    added = (values.get(name, np.nan) for name in cell_names()[: len(MEMBERS)])
    return dict(zip(member_names(), [*header["members"].tolist(), *added], strict=True))


def attach(
    records: Records, effects: PerCell, live: LogOdds, shadow: LogOdds | None
) -> tuple[Records, PerCell]:
    """The records with the log-odds in them, and the effects to match their cells."""
    first = len(BUILT_IN)
    records.headers["members"] = live[:, :first]
    if shadow is not None:
        records.headers["shadow_members"] = shadow[:, :first]
    if not MEMBERS:
        return records, effects
    theirs = np.full_like(live, np.nan) if shadow is None else shadow
    added = Rows.of_numbers(
        cell_names(), np.hstack([live[:, first:], theirs[:, first:]], dtype="f")
    )
    return with_unseen(records, effects, added)


def with_unseen(records: Records, effects: PerCell, added: Rows) -> tuple[Records, PerCell]:
    """The records with more cells, which no model saw or will learn from."""
    slopes, effects = (
        cells.side_by_side(
            records.rows._replace(values=values),
            added._replace(values=np.full_like(added.values, filling)),
        ).values
        for values, filling in ((records.slopes, _UNSEEN), (effects, 0))
    )
    return records._replace(rows=cells.side_by_side(records.rows, added), slopes=slopes), effects


def seen_with(records: Records, more: NDArray[np.bool_]) -> tuple[Rows, PerCell]:
    """The rows and slopes for a model that sees more cells. Nobody had reason to game those."""
    kept = (seen := records.slopes != _UNSEEN) | more
    return cells.only(records.rows, kept), np.where(seen, records.slopes, np.float32(0))[kept]


def detach(records: Records) -> tuple[Rows, PerCell, LogOdds, LogOdds]:
    """The rows and slopes as the model saw them, and the live and shadow members' log-odds."""
    rows, headers = records.rows, records.headers
    live, shadow = headers["members"].copy(), headers["shadow_members"].copy()
    if MEMBERS:
        added = np.column_stack([cells.column(rows, number_key(name)) for name in cell_names()])
        parts = zip((live, shadow), np.hsplit(added.astype(np.float16), 2), strict=True)
        live, shadow = map(np.hstack, parts)
    if (seen := records.slopes != _UNSEEN).all():
        return rows, records.slopes, live, shadow
    return cells.only(rows, seen), records.slopes[seen], live, shadow
