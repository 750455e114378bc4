"""A spreadsheet's table as CSV, so that its cells are read as those of any other file are."""

import csv
from collections.abc import Callable
from datetime import datetime, timedelta
from io import BufferedIOBase, BytesIO, TextIOWrapper
from itertools import islice
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from trueward.streams.files.layout import HEADER_SEARCH_LINES, FileError

STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_EXACT_BELOW = 1e15  # A spreadsheet keeps 15 digits.


def as_csv(file: BufferedIOBase, is_header: Callable[[list[str]], bool]) -> BytesIO:
    """The visible sheet that has the header, with a line for each row. No error quotes a cell."""
    try:
        with CalamineWorkbook.from_filelike(BytesIO(file.read())) as transaction_store:
            sheets = [
                transaction_store.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in transaction_store.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
    except PasswordError:
        raise FileError("the workbook has a password; save a copy without one") from None
    except CalamineError as error:
        if str(error).startswith("Cell limit"):
            raise FileError(
                "a sheet spans too many cells; delete any stray cell far from the table"
            ) from None
        raise FileError(
            "this is a damaged workbook, or a zip archive; copy it again, or unpack it"
        ) from None
    sheets = [sheet for sheet in sheets if sheet.height]
    fitting = [sheet for sheet in sheets if _has_header(sheet, is_header)]
    if len(fitting) > 1:
        names = " and ".join(repr(sheet.name) for sheet in fitting)
        raise FileError(f"the sheets {names} have the needed columns; hide all but one")
    text = TextIOWrapper(content := BytesIO(), encoding="utf-8", newline="")
    for sheet in (fitting or sheets)[:1]:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows(map(_as_text, row) for row in sheet.iter_rows())
    text.detach().seek(0)
    return content


def _has_header(sheet: CalamineSheet, is_header: Callable[[list[str]], bool]) -> bool:
    rows = islice(sheet.iter_rows(), HEADER_SEARCH_LINES)
    return any(is_header(list(map(_as_text, row))) for row in rows)


def _as_text(cell: Any) -> str:
    match cell:
        case str():
            return " ".join(cell.splitlines())
        case bool():
            return str(cell).lower()
        case int() | float():
            return str(cell).removesuffix(".0") if abs(cell) < _EXACT_BELOW else f"{cell:.14E}"
        case timedelta():
            return _as_text(cell.total_seconds())
        case datetime():
            return cell.isoformat(" ")
    return str(cell)
