"""Finds the fields that a file spells in a way that a live event cannot.

A file shows, in its other rows, how 10/06/1999 or 0,49 is meant. One event does not.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from trueward.agents.fraud.settings import FraudSettings
from trueward.roles.fields import Field
from trueward.roles.sample import Sample, read_sample
from trueward.streams.amounts import read_amount
from trueward.streams.errors import Refusal
from trueward.streams.events import read_time
from trueward.streams.files import FileError, Layout

_AS_WRITTEN = "time as written"  # A reader respells the field `time`, whatever it is told.


def file_spellings(
    file: Path, layout: Layout, sample: Sample, settings: FraudSettings
) -> Iterator[tuple[str, str]]:
    """Each field that a live event must spell differently, and how. `settings` have every role."""
    numbers = {name for name, field in sample.fields.items() if field.is_numeric}
    numbers -= {*settings.never_features, *settings.ignore, *settings.entities}
    numbers -= settings.categorical | settings.personal
    dates = {settings.time, *settings.dates}
    names = [settings.time, *(name for name in sample.fields if name in numbers | settings.dates)]
    layout = replace(layout, skip=layout.skip.union(sample.fields, layout.sources.values()))
    for name, field in _as_written(file, layout, names).items():
        try:
            if name in dates:
                is_same = all(_is_same_time(v, layout, name == settings.time) for v in field.values)
            elif name == settings.amount:
                is_same = None not in [read_amount(name, value) for value in field.values]
            else:
                is_same = str not in map(type, field.values)
        except Refusal:
            is_same = False
        if not is_same:
            as_date = "as ISO 8601, such as 2026-03-01T12:00:00Z, or as an epoch number"
            yield name, as_date if name in dates else "as a plain number, such as 1234.5"


def _is_same_time(value: float | str, layout: Layout, is_time: bool) -> bool:
    read_time(value)
    if not isinstance(value, str):
        return not is_time or layout.date_format in (None, "%s")
    is_local = layout.time_zone not in (None, "UTC") and not value.replace(".", "").isdecimal()
    return not is_local or datetime.fromisoformat(value.strip()).tzinfo is not None


def _as_written(file: Path, layout: Layout, names: list[str]) -> dict[str, Field]:
    """Some fields as the file spells them. `layout` skips the others, which may be unreadable."""
    keys = {_AS_WRITTEN if name.casefold() == "time" else name: name for name in names}
    renames = {key: name for key, name in keys.items() if key != name}
    as_text = Layout(required=tuple(keys), text=frozenset(keys), renames=renames, nested=True)
    try:
        others = layout.skip.difference(names)
        fields = read_sample(file, replace(as_text, skip=others, expand=layout.expand)).fields
    except FileError:  # One is absent, or holds 1e+05, which is refused as text.
        each = (_as_written(file, layout, [name]) for name in names if len(names) > 1)
        return {name: field for found in each for name, field in found.items()}
    return {name: fields[key] for key, name in keys.items() if key in fields}
