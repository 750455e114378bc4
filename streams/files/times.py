"""Bring a `time` column to epoch numbers or ISO 8601 text."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from trueward.streams.columnar import Column
from trueward.streams.files.chunks import finite
from trueward.streams.files.layout import FileError, Layout
from trueward.streams.files.zones import ZoneError, place, zone_named

_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?")
# A spreadsheet's count of days for 2009 to 2036, or 20240131 with or without a time of day.
_DATE_AS_NUMBER = r"^(4\d{4}(\.\d+)?|20\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?)$"
_ZONE = (
    r"(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?|[A-Z]+(?:/[\w+-]+)+"
    r"|(?-i:[A-Z][A-Za-z]{1,3}T|UTC|MSK|WIB|WITA)|Z|UTC|GMT"
)
# Only the day goes to dateutil: days repeat, and it reads UTC+2 as two hours behind UTC.
_CLOCK = re.compile(
    r"(?:^|T|:|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    rf"(?:\s?(?P<half>[AP])\.?M\b\.?)?(?: ?(?P<zone>{_ZONE})(?: \(.*\)| [A-Z]{{3,4}}$)?(?= |$))?",
    re.IGNORECASE,
)
_LAST_ZONE = re.compile(rf" ({_ZONE})$", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(?:[A-Za-z]+,? )?(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d\d|\d{4})")
_SHORT_YEAR = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?|[A-Za-z]{3})\2 ?(\d\d)")
_FILLERS = datetime(2000, 1, 1), datetime(2004, 3, 2)
_DAY_FIRST, _MONTH_FIRST = "day first", "month first"
_SPELL_IT = "pass its spelling as --date-format, such as '%d/%m/%Y %H:%M'"
_JOIN_IT = "name each column of the time, as in --time Date --time Time"


class TimeReader:
    """Reads the times of one table. A date such as 31/01/2024 shows how 01/02/2024 is meant."""

    def __init__(self, layout: Layout, field: str = "time") -> None:
        """Any other field is a date, which --date-format may not fit."""
        self._field, self._is_loose = field, field in layout.loose_dates
        self._format = layout.date_format
        self.has_format = self._format not in (None, "%s")
        self._proven: set[str] = set()
        self._first_chunk = True
        try:
            self._home = place(layout.time_zone) if layout.time_zone else None
        except ValueError as error:
            raise FileError(f"--time-zone: {error}") from None

    def read(self, cells: pa.Array, where: Callable[[int], str]) -> Column:
        first_chunk, self._first_chunk = self._first_chunk, False
        is_time = self._field == "time"
        if first_chunk and self.has_format and not is_time:
            self.has_format = any(map(self._fits_format, cells.drop_null()[:16].to_pylist()))
        if self._format is None and first_chunk and is_time and _all(cells, _DATE_AS_NUMBER, False):
            row = pc.index(cells.is_valid(), True).as_py()
            raise FileError(
                f"{where(row)}: time {cells[row].as_py()!r} may be a date and not seconds; save it "
                "as a date, or pass --date-format, such as %Y%m%d, or %s for seconds"
            )
        if not self.has_format:
            if _all(cells, f"^{_NUMBER.pattern}$"):
                return finite(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
            if not self._home and _all(cells, f"^{_ISO.pattern}$"):
                return list(cells.to_numpy(zero_copy_only=False).tolist())
        texts = cells.to_pylist()
        parts = [_split(text or "") for text in texts]
        if not self.has_format:
            self._learn_order({day for day, _ in parts}, first_chunk)
        times: list[object] = []
        for text, (day, clock) in zip(texts, parts, strict=True):
            try:
                times.append(self._convert(text, day, clock) if text else None)
            except (ValueError, re.error) as error:
                if self._is_loose:
                    times.append(text)
                    continue
                advice = f"{error}; {_SPELL_IT}" if day else f"it has no date; {_JOIN_IT}"
                raise FileError(
                    f"{where(len(times))}: {self._field} {text[:60]!r} cannot be read: "
                    f"{error if isinstance(error, ZoneError) else advice}"
                ) from None
        return times

    def _fits_format(self, text: str) -> bool:
        with suppress(ValueError, re.error):
            return bool(self._by_format(text, _split(text)[1]))
        return False

    def _learn_order(self, days: set[str], first_chunk: bool) -> None:
        numeric = [match for day in days if (match := _YEAR_LAST.fullmatch(day))]
        short = [match for day in days if (match := _SHORT_YEAR.fullmatch(day))]
        # In 24/03/13, 24/03/14 and 24/03/15, what stays the same is more likely the year.
        if first_chunk and len({m[1] for m in short}) < len({m[4] for m in short}):
            first = min(short, key=lambda match: int(match[1]))
            if int(first[1]) > 12:
                raise FileError(f"the year may come first or last in {first[0]!r}; {_SPELL_IT}")
        for match in numeric:
            if len(readings := _readings(match[0])) == 1:
                self._proven.update(readings)

    def _convert(self, text: str, day: str, clock: re.Match[str] | None) -> str | float:
        if self.has_format:
            moment, zone = self._by_format(text, clock)
        elif not self._home and _ISO.fullmatch(text):
            return text
        elif _NUMBER.fullmatch(text):
            return float(text)
        else:
            zone = clock["zone"] if clock else None
            if not clock and (last := _LAST_ZONE.search(day)):
                day, zone = day[: last.start()], last[1]
            if not (clock or zone or self._home):
                return self._day(day).isoformat()
            moment = datetime.combine(self._day(day), _time_of_day(clock) if clock else time())
        if not moment.tzinfo and (zone or self._home):
            meant = zone_named(zone, moment.year, self._home) if zone else self._home
            moment = moment.replace(tzinfo=meant)
        return moment.isoformat()

    def _by_format(self, text: str, clock: re.Match[str] | None) -> tuple[datetime, str | None]:
        """strptime knows only this machine's zone, so a zone's name is taken out for it."""
        spelling, zone = str(self._format), clock["zone"] if clock else None
        if not clock or not zone or "%z" in spelling:
            return datetime.strptime(text, spelling), None
        rest = text[: clock.start("zone")].rstrip() + text[clock.end() :]
        return datetime.strptime(rest, re.sub(rf" ?(%Z|{re.escape(zone)})", "", spelling)), zone

    def _day(self, text: str) -> date:
        if not (readings := _readings(text)):
            raise ValueError("it is not a date in a known spelling")
        days = {readings[f] for f in self._proven & readings.keys()} or set(readings.values())
        if len(days) > 1:
            raise ValueError("either the day or the month may come first")
        return days.pop()


def with_time_joined(table: Mapping[str, pa.Array], layout: Layout) -> dict[str, pa.Array]:
    """Date, time of day and zone as one column, which is empty where the first of them is."""
    joined = dict(table)
    if len(layout.time_fields) > 1:
        first, *rest = (joined.pop(f).cast(pa.string()).fill_null("") for f in layout.time_fields)
        # A data frame saves a date as its midnight.
        day = pc.replace_substring_regex(first, r"[ T]00:00:00(\.0+)?$", "")
        whole = pc.utf8_rtrim_whitespace(pc.binary_join_element_wise(day, *rest, " "))
        joined["time"] = pc.if_else(pc.equal(first, ""), first, whole)
    return joined


def _split(text: str) -> tuple[str, re.Match[str] | None]:
    """The day, and the time of day, which may stand before the year."""
    clock = _CLOCK.search(text)
    return (text[: clock.start()] + text[clock.end() :]).strip(" ,") if clock else text, clock


def _time_of_day(clock: re.Match[str]) -> time:
    hour, minute, second, part, half, _ = clock.groups("")
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    return time(hours, int(minute), int(second or 0), int(part[:6].ljust(6, "0")))


def _all(cells: pa.Array, pattern: str, default: bool = True) -> bool:
    """Whether every cell that is not missing matches; `default` if all are missing."""
    verdict = pc.all(pc.match_substring_regex(cells, pattern)).as_py()
    return default if verdict is None else bool(verdict)


@lru_cache(maxsize=4096)
def _readings(text: str) -> dict[str, date]:
    """The date that `text` means in each order that fits it."""
    if not (numeric := _YEAR_LAST.fullmatch(text)):
        day = _parsed(text, day_first=False)
        return {"": day} if day else {}
    first, mark, second, _ = numeric.groups()
    orders = {_DAY_FIRST: (int(first), int(second)), _MONTH_FIRST: (int(second), int(first))}
    # dateutil swaps the two without a word when the order asked for does not fit.
    readings = {
        order: day
        for order, day_and_month in orders.items()
        if (day := _parsed(text, order == _DAY_FIRST)) and (day.day, day.month) == day_and_month
    }
    if mark == "." and _DAY_FIRST in readings:
        return {_DAY_FIRST: readings[_DAY_FIRST]}
    return readings


def _parsed(text: str, day_first: bool) -> date | None:
    """None unless the text is a whole date and no more: dateutil fills in what is absent."""
    try:
        one, other = (
            parser.parse(text, default=filler, dayfirst=day_first, ignoretz=True)
            for filler in _FILLERS
        )
    except (ValueError, OverflowError):
        return None
    return one.date() if one == other and one.time() == time() else None
