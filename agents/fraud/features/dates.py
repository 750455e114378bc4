"""Fields that hold dates, each of which gives its age at the transaction's time."""

import logging
import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.features.encoding import Encoded
from trueward.agents.fraud.features.values import Memo
from trueward.models.features.cells import compact
from trueward.models.features.rows import Rows, number_key
from trueward.streams.amounts import MISSING
from trueward.streams.errors import Refusal
from trueward.streams.events import read_time

log = logging.getLogger(__name__)

AGE = ".age"
EPOCH_PREFIX = "epoch:"
"""Starts a date that travels between workers, as a number that says no more than its age."""

_DIGITS_OF_A_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:\.0)?").fullmatch


def read_date(field: str, value: object) -> float:
    """Seconds since 1970, from a time or from digits such as 19670310. Otherwise NaN."""
    text = str(value).strip()
    if text in MISSING:
        return math.nan
    if text.startswith(EPOCH_PREFIX):
        with suppress(ValueError):
            return float(text.removeprefix(EPOCH_PREFIX))
    digits = _DIGITS_OF_A_DATE(text)
    try:
        return read_time("-".join(digits.groups()) if digits else value, field)
    except Refusal:  # A payment is worth scoring without it.
        return math.nan


class UnreadDates:
    """Counts the dates that could not be read, and logs a field's first, tenth, hundredth..."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def note(self, field: str, values: list[Any], ages: NDArray[np.float64]) -> None:
        ageless = (values[i] for i in np.flatnonzero(np.isnan(ages)).tolist())
        texts = (value for value in ageless if str(value).strip() not in MISSING)
        before = self._counts[field]
        self._counts[field] += sum(math.isnan(read_date(field, value)) for value in texts)
        if len(str(10 * (count := self._counts[field]))) > len(str(10 * before)):
            log.warning(
                "Dates in %r that could not be read, and count as missing: %d so far. Write them "
                "as ISO 8601, such as 1999-06-10, or give a file's --date-format.",
                field,
                count,
            )


def encode_ages(
    sent: Mapping[str, list[Any]], times: NDArray[np.float64]
) -> tuple[Encoded, dict[str, NDArray[np.float64]]]:
    """Rows of ages, and each age by its name.

    The digests are of the dates, since a retry with no time of its own has other ages.
    """
    names = [field + AGE for field in sent]
    read = (map(Memo(partial(read_date, f)).__getitem__, values) for f, values in sent.items())
    dates = np.column_stack([np.fromiter(each, np.float64, len(times)) for each in read])
    keys = np.tile(np.array(list(map(number_key, names)), np.uint32), len(times))
    _, digests = compact(np.arange(len(times) + 1) * len(names), keys, dates.ravel())
    ages = times[:, None] - dates
    encoded = Encoded(Rows.of_numbers(names, ages), digests, set(names), [])
    return encoded, dict(zip(names, ages.T, strict=True))
