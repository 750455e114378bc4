"""Give text cells their values. A cell's value never depends on the chunk that it falls in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trueward.streams.amounts import AMBIGUOUS, GAPS, NULLS, PLAIN, SPELLINGS, gap_words
from trueward.streams.columnar import AnyColumn, Coded, Column, as_list
from trueward.streams.files.chunks import MAX_ROWS, as_objects, finite
from trueward.streams.files.layout import FileError, Layout
from trueward.streams.files.money import LIKE_MONEY, currencies, has_thousandths, undecorated
from trueward.streams.files.times import TimeReader, with_time_joined

_NUMBER_LIKE = r"^[^\pL:]*\d[^\pL:]*([eE][+-]?\d+)?$"
_FULL_WIDTH_NUMBER = r"^\PL*[\x{ff10}-\x{ff19}]\PL*$"
# As a number, it would lose its zeros, its last digits, or the plus of a phone number.
_CODE = r"^([+-]?(0\d+|\d{16,})|\+\d{8,})$"
_ROUNDED_BY_SPREADSHEET = r"^\d([.,]\d+)?[eE]\+\d\d$"
_ROUNDED_TIME = r"^\d([.,]\d{1,8})?[eE]\+?(0?9|1\d)$"  # too few digits to tell seconds apart
_WITH_UNIT = r"^-?[\d.,]*\d[.,]\d+ ?(%|[A-Za-z]{1,3})$"
_GROUPED_BY_POINTS = r"^-?[1-9]\d{0,2}(\.\d{3}){2,}$"
_RESAVE = (
    "may have a decimal mark or a thousands separator; save the file with commas between columns, "
    "decimal points and no thousands separators"
)


class CellReader:
    """Reads the chunks of one table, whose first chunk shows which decimal mark it uses."""

    def __init__(self, layout: Layout, delimiter: str) -> None:
        self._layout = layout
        self._delimiter = delimiter
        self._times = {field: TimeReader(layout, field) for field in ("time", *layout.dates)}
        self._marks: set[str] | None = None
        self._currency: str | None = None
        self._plain_fields: list[str] = []  # Those that had only plain numbers in the last chunk.

    def read(self, table: Mapping[str, pa.Array], lines: Sequence[int]) -> dict[str, AnyColumn]:
        table = with_time_joined(table, self._layout)
        if self._marks is None:
            head = {f: c[:MAX_ROWS] for f, c in table.items() if f not in self._layout.text}
            self._survey(head, lines)
        columns = self._cast_together(table)
        for field, cells in table.items():
            if field not in columns:
                columns[field] = self._column(field, cells, lines)
        return {field: columns[field] for field in table}

    def _cast_together(self, table: Mapping[str, pa.Array]) -> dict[str, AnyColumn]:
        """Each call to Arrow gives up the GIL, and getting it back can cost more than the call."""
        fields = self._plain_fields
        numbers = self._cast(pa.concat_arrays([table[f] for f in fields])) if fields else None
        if numbers is None:
            fields.clear()
            return {}
        return dict(zip(fields, numbers.reshape(len(fields), -1), strict=True))

    def _survey(self, table: Mapping[str, pa.Array], lines: Sequence[int]) -> None:
        self._marks, doubtful = set(), {}
        for field, cells in table.items():
            sums = self._like_numbers(field, cells)
            bare = pc.replace_with_mask(cells, pa.array(sums), undecorated(cells.filter(sums)))
            if (units := _matches(bare, _WITH_UNIT)).mean() > 0.5:
                _refuse(units, field, cells, lines, "has a unit; remove it or make it a category")
            clear = ~_matches(bare, AMBIGUOUS.format(".,"))
            own = set()
            for mark, spelling in SPELLINGS.items():
                once = _matches(bare, rf"^[^{mark}]*[{mark}]\d+$")
                if (clear & once & _matches(bare, spelling)).any():
                    own.add(mark)
            if (money := sums & _matches(cells, LIKE_MONEY)).any():
                if (money & _matches(bare, _GROUPED_BY_POINTS)).any():
                    own.add(",")
                if "." not in own and not has_thousandths(cells):
                    doubtful[field] = money & _matches(bare, AMBIGUOUS.format("."))
            self._marks |= own
        # `Rp 15.000` is fifteen thousand, even in a file whose other numbers have decimal points.
        for field, rows in doubtful.items() if self._point_is_decimal() else ():
            _refuse(rows, field, table[field], lines, _RESAVE)

    def _column(self, field: str, cells: pa.Array, lines: Sequence[int]) -> AnyColumn:
        if times := self._times.get(field):
            advice = "was rounded by a spreadsheet; export the column again with all its digits"
            _refuse(_matches(cells, _ROUNDED_TIME), field, cells, lines, advice)
            plain = cells if times.has_format else self._plain(field, cells, lines)
            texts = pc.if_else(_is_missing(field, cells), None, plain)
            return times.read(texts, lambda row: f"line {lines[row]}")
        if field in self._layout.text:
            texts = _texts(field, cells, lines)
            return texts if self._layout.coded else as_list(texts)
        if (numbers := self._cast(cells)) is not None:
            self._plain_fields.append(field)
            return numbers
        numbers = self._cast(pc.if_else(_is_missing(field, cells), None, cells))
        return self._each_once(field, cells, lines) if numbers is None else numbers

    def _each_once(self, field: str, cells: pa.Array, lines: Sequence[int]) -> Column:
        """Reads each distinct cell once, as on the first line that has it."""
        encoded = cells.dictionary_encode(null_encoding="encode")
        places = encoded.indices.to_numpy()
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))
        values = self._mixed(field, encoded.dictionary, [lines[i] for i in firsts.tolist()])[places]
        return as_list(values) if values.dtype == object else values

    def _cast(self, cells: pa.Array) -> NDArray[np.float64] | None:
        """The quick way through a column of nothing but plain numbers."""
        if not self._point_is_decimal():
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            if self._marks == {","}:
                cells = pc.replace_substring(cells, ",", ".")
        try:
            _floats(cells[:64])  # a cast is slow to fail, so a few cells go first
            numbers = _floats(cells)
        except pa.ArrowInvalid:
            return None
        whole = numbers == np.trunc(numbers)
        return None if whole.any() and _matches(cells.filter(whole), _CODE).any() else numbers

    def _mixed(self, field: str, cells: pa.Array, lines: Sequence[int]) -> NDArray[Any]:
        if _matches(cells, r"[\x{ff10}-\x{ff19}]").any():  # much quicker to compile
            wide = _matches(cells, _FULL_WIDTH_NUMBER)
            cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)
        plain = self._plain(field, cells, lines)
        is_number = _matches(plain, PLAIN)
        if field == self._layout.amount:
            advice = "is not a sum of money; write it as a number, such as -12.50"
            _refuse(~is_number & _matches(cells, r"\d"), field, cells, lines, advice)
            self._refuse_other_currency(field, cells, lines)
        else:
            is_number &= ~_matches(plain, _CODE)
        numbers = _floats(pc.if_else(is_number, plain, None))
        is_text = ~is_number & ~np.array(_is_missing(field, cells))
        if not is_text.any():
            return numbers
        return np.where(is_text, cells.to_numpy(zero_copy_only=False), as_objects(numbers))

    def _refuse_other_currency(self, field: str, cells: pa.Array, lines: Sequence[int]) -> None:
        codes = currencies(cells)
        if len(shown := codes.drop_null()):
            self._currency = self._currency or shown[0].as_py()
            others = np.array(pc.not_equal(codes, self._currency).fill_null(False))
            advice = (
                f"is not in {self._currency}, as earlier amounts are; convert them to one "
                "currency, or give the currency a column of its own"
            )
            _refuse(others, field, cells, lines, advice)

    def _like_numbers(self, field: str, cells: pa.Array) -> NDArray[np.bool_]:
        has_digits = _matches(cells, r"\d")
        if field == self._layout.amount or not has_digits.any():  # The rest is slow to compile.
            return has_digits
        return _matches(cells, f"{_NUMBER_LIKE}|{LIKE_MONEY}")

    def _plain(self, field: str, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        """The cells with each number respelled to have a decimal point and no separators."""
        odd = ~_matches(cells, PLAIN if self._point_is_decimal() else r"^-?\d+$")
        if not odd.any() or not (odd := odd & self._like_numbers(field, cells)).any():
            return cells
        bare = undecorated(cells.filter(odd))
        point, comma = (_matches(bare, SPELLINGS[mark]) for mark in ".,")
        if self._marks == {","}:
            point &= ~comma
        elif self._marks != {"."}:
            doubtful = _matches(bare, AMBIGUOUS.format("," if self._point_is_decimal() else ".,"))
            _refuse(doubtful, field, bare, np.asarray(lines)[odd].tolist(), _RESAVE)
        as_point = pc.replace_substring_regex(bare, f"[,{GAPS}]", "")
        as_comma = pc.replace_substring(
            pc.replace_substring_regex(bare, f"[.{GAPS}]", ""), ",", "."
        )
        respelled = pc.if_else(point, as_point, pc.if_else(comma, as_comma, bare))
        return pc.replace_with_mask(cells, pa.array(odd), respelled)

    def _point_is_decimal(self) -> bool:
        if self._marks == {".", ","}:
            return self._delimiter == ","
        return self._marks == {"."} or (not self._marks and self._delimiter != ";")


def _texts(field: str, cells: pa.Array, lines: Sequence[int]) -> Coded:
    encoded = cells.dictionary_encode()
    distinct, places = encoded.dictionary, encoded.indices.to_numpy()
    advice = "was rounded by a spreadsheet; export the column again as text"
    _refuse(_matches(distinct, _ROUNDED_BY_SPREADSHEET)[places], field, cells, lines, advice)
    if field in ("id", "task", "worker"):  # A data frame writes 800.0 if its column has a gap.
        distinct = pc.replace_substring_regex(distinct, r"^(-?(0|[1-9]\d*))\.0$", r"\1")
    kept = pc.if_else(pc.is_in(distinct, pa.array(NULLS)), None, distinct)
    return Coded(kept.to_numpy(zero_copy_only=False).tolist(), places.astype(np.intp))


def _matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.array(pc.match_substring_regex(cells, pattern))


def _is_missing(field: str, cells: pa.Array) -> pa.Array:
    return pc.is_in(cells, pa.array(list(gap_words(field))))


def _floats(cells: pa.Array) -> NDArray[np.float64]:
    return finite(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _refuse(
    bad: NDArray[np.bool_], field: str, cells: pa.Array, lines: Sequence[int], advice: str
) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise FileError(f"line {lines[row]}: {cells[row].as_py()!r} in column {field!r} {advice}")
