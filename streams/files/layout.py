"""What a caller expects of a file, and how a header is matched against it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from trueward.streams.errors import OperatorError
from trueward.streams.nesting import path_key

HEADER_SEARCH_LINES = 50
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # how pandas saves its index


class FileError(OperatorError):
    """A file cannot be read or written; the message names the place, the cause and the fix."""


def fold(name: str) -> str:
    return path_key(" ".join(name.split()))  # so a no-break space is a space


@dataclass(frozen=True)
class Layout:
    """The fields that a caller looks for. Their names match a header in any case."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    text: frozenset[str] = frozenset()  # kept as written, so that "007" is not 7
    named: frozenset[str] = frozenset()  # named in the user's options, so a table must have them
    renames: Mapping[str, str] = field(default_factory=dict)  # field -> the file's column
    date_format: str | None = None  # for strptime
    skip: frozenset[str] = frozenset()  # columns to leave out
    time_columns: tuple[str, ...] = ()  # joined, in this order, to make `time`
    time_zone: str | None = None  # of times that state none, or an ambiguous one
    amount: str | None = None  # the field that holds money
    label_words: Mapping[str, int | None] = field(default_factory=dict)
    # A required field is not needed in a table that has all the columns of one of these.
    alternatives: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)
    dates: frozenset[str] = frozenset()  # spelled as a time may be
    loose_dates: frozenset[str] = frozenset()  # those of them that stay as written if unreadable
    nested: bool = False  # whether objects and lists become fields with dotted paths
    # The rows that an event gives, from its position and its bytes. Tables have no events.
    expand: Callable[[int, bytes], Iterable[bytes]] | None = None
    uses_others: bool = False  # whether columns that are not named here matter
    coded: bool = False  # whether chunks are large, with their `text` columns as `Coded`
    # More columns to leave out, given the header, unless the user's options name them.
    skip_by_header: Callable[[Sequence[str]], Iterable[str]] = lambda _: ()

    @cached_property
    def time_fields(self) -> dict[str, str]:
        """A field for each of the time's columns, until a reader joins them."""
        return {"time" + "\0" * i: column for i, column in enumerate(self.time_columns)}

    @cached_property
    def sources(self) -> dict[str, str]:
        """The file's column for each field that has another name there."""
        return {**self.renames, **self.time_fields}

    def uses(self, name: str) -> bool:
        known = *self.required, *self.optional, *self.text, *self.named, *self.sources
        return self.uses_others or name in known

    def missing(self, header: Sequence[str]) -> list[str]:
        """The columns that a table needs and this header lacks."""
        present = set(map(fold, header))
        found = {f for f in self.sources if fold(self.sources[f]) in present} | present
        required = (
            f for f in self.required if not any(map(found.issuperset, self.alternatives.get(f, ())))
        )
        needed = (self.sources.get(f, f) for f in (*required, *self.named, *self.sources))
        return sorted({name for name in needed if fold(name) not in present})

    def fields(self, header: Sequence[str]) -> dict[int, str]:
        """The field that each column becomes, by position, without those that are left out."""
        if missing := self.missing(header):
            raise FileError(
                f"there is no column {', '.join(map(repr, missing))}; "
                f"the columns are {', '.join(map(repr, header))}"
            )
        expected = *self.text, *self.named, *self.dates, *self.optional, *self.required
        known = {fold(f): f for f in expected}
        known |= {fold(column): f for f, column in self.sources.items()}
        required = {fold(self.sources.get(f, f)) for f in self.required}
        skipped = set(map(fold, self.skip)) - required
        skipped |= set(map(fold, self.skip_by_header(header))) - known.keys()
        if self.nested:  # A column `id` is no feature, so it gives way to the one that --id names.
            skipped |= self.sources.keys()
            skipped -= set(map(fold, self.sources.values()))
        fields = {
            position: known.get(fold(name), name.strip())
            for position, name in enumerate(header)
            if fold(name) not in skipped and not _UNNAMED.fullmatch(name.strip())
        }
        for name, count in Counter(fields.values()).items():
            if count > 1:
                join = ", or give --time once for each column of the time" * (name == "time")
                raise FileError(
                    f"{count} columns would be read as {name!r}; rename or remove one{join}"
                )
        return fields
