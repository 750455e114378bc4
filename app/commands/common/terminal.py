"""What commands print."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from trueward.streams.errors import OperatorError, Refusal


@contextmanager
def refusing() -> Iterator[None]:
    """Make a refusal end the program with its message."""
    try:
        yield
    except Refusal as refusal:
        raise OperatorError(plain(str(refusal))) from None


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=_as_builtins))


def _as_builtins(value: object) -> object:
    from trueward.agents.admin import encode

    return json.loads(encode(value))


def plain(text: str) -> str:
    """Escape control characters, since submitters choose ids and a terminal obeys escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. A column whose heading starts with `>` is aligned to the right."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table

    table, cells = Table(box=None, pad_edge=False), [list(map(plain, row)) for row in rows]
    for heading, *column in zip(headings, *cells, strict=True):
        side: Any = "right" if heading.startswith(">") else "left"
        # It outgrows a narrow terminal, since a figure or an id that is folded would be misread.
        longest = max(map(cell_len, " ".join([heading.lstrip(">"), *column]).split()), default=0)
        table.add_column(heading.lstrip(">"), justify=side, min_width=longest)
    for row in cells:
        table.add_row(*row)
    Console(markup=False, emoji=False).print(table, crop=False)


def moment(seconds: float) -> str:
    from datetime import UTC, datetime

    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def figure(value: float | None, places: int) -> str:
    return "-" if value is None else f"{value:.{places}f}"


def found_transaction(found: object, transaction: str) -> object:
    if found is None:
        raise OperatorError(f"No transaction with the id {transaction!r} is stored.")
    return found


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {plain(warning)}", file=sys.stderr)
