"""Sums of money that come as text, and the words for a gap. Files and events share both."""

import math
import re

from trueward.streams.columnar import AnyColumn, Coded, as_coded
from trueward.streams.errors import Refusal

NULLS = ("", "<NA>", "NULL", "NaN", r"\N", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!")
MISSING = (*NULLS, "NA", "N/A", "n/a", "Null", "null", "None", "nan", "NaT")  # or a category
PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity|nan))$"
AMBIGUOUS = r"^[+-]?[1-9]\d{{0,2}}[{}]\d{{3}}$"
GAPS = " '\u2019\u00a0\u202f"
# By decimal mark. Four groups between points are more often an IP address than a number.
SPELLINGS = {
    ".": rf"^[+-]?([1-9]\d{{0,2}}((,\d\d)*(,\d{{3}})+|([{GAPS}]\d{{3}})+)|\d+)(\.\d+)?$",
    ",": rf"^[+-]?((([1-9]\d{{0,2}}([.{GAPS}]\d{{3}})+|\d*),\d+|\d+,)([eE][+-]?\d+)?"
    r"|[1-9]\d{0,2}(\.\d{3}){1,2})$",
}

_NAMES_A_PLACE = re.compile(
    r"(?i)(country|cntry|ctry|nationality|citizenship|region|continent)"
    r"([\W_]?(code|cd|iso|alpha|2))*([\W_]?of[\W_]?[a-z]+)?\s*$"
).search
_LONGEST = 64
_is_plain = re.compile(PLAIN, re.ASCII).match
_has_point, _has_comma = (re.compile(SPELLINGS[mark], re.ASCII).match for mark in ".,")
_is_ambiguous = re.compile(AMBIGUOUS.format(".,")).match
_USUAL = re.compile(rf"(-?)[$€£¥]? ?(\d[\d.,{GAPS}]*?) ?(?:[€£]|USD|EUR|GBP)?").fullmatch
_FROM_POINT = str.maketrans("", "", "," + GAPS)
_FROM_COMMA = str.maketrans(",", ".", "." + GAPS)


def gap_words(field: str) -> frozenset[str]:
    """The words that mean a gap in a field. In a country or region, NA is not one of them."""
    return frozenset(MISSING) - ({"NA"} if _NAMES_A_PLACE(field) else set())


def read_amount(field: str, value: object) -> int | float | None:
    """Read a sum of money: 1200.0 from 1200, "1,200.00", "1.200,00" or "$1,200". None for a gap."""
    if value is None or type(value) is float or type(value) is int:
        return value
    text = value.strip() if isinstance(value, str) else "?"
    if text in MISSING:
        return None
    if _is_plain(text):
        return float(text)
    if len(text) <= _LONGEST and any(map(str.isdigit, text)):
        bare = "".join(usual.groups()) if (usual := _USUAL(text)) else _undecorated(text)
        if _is_ambiguous(bare):
            raise Refusal(field, "may have a decimal mark or a thousands separator; send a number")
        if not math.isnan(number := _unmarked(bare)):
            return number
    raise Refusal(field, "is not a sum of money; send a number, such as -12.50")


def read_amounts(columns: dict[str, AnyColumn], field: str) -> None:
    """Make numbers of a table's amounts, in place."""
    if isinstance(column := columns.get(field), list | Coded):
        sent, codes = as_coded(column)
        if not set(map(type, sent)) <= {float, int}:
            columns[field] = Coded([read_amount(field, amount) for amount in sent], codes)


def evident_sum(text: str) -> float:
    """The number in a text that can only be a sum, such as "1,200.00" or "$5". Otherwise NaN."""
    if len(text) > _LONGEST or not (usual := _USUAL(text)):
        return math.nan
    bare = "".join(usual.groups())
    is_evident = bare != text or ("," in bare and "." in bare)
    return _unmarked(bare) if is_evident and not _is_ambiguous(bare) else math.nan


def _unmarked(text: str) -> float:
    if _has_point(text) or _is_plain(text):
        return float(text.translate(_FROM_POINT))
    return float(text.translate(_FROM_COMMA)) if _has_comma(text) else math.nan


def _undecorated(text: str) -> str:
    import pyarrow as pa  # Slow to load, and few services ever need it.

    from trueward.streams.files.money import undecorated

    return str(undecorated(pa.array([text]))[0].as_py())
