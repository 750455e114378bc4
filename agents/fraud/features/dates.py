"""Fields that hold dates, each of which gives its age at the transaction's time."""

import math
import re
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
from trueward.streams.events import read_time

AGE = ".age"
EPOCH_PREFIX = "epoch:"
"""A date travels between workers as a number, which says no more than its stored age does."""

_DIGITS_OF_A_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:\.0)?").fullmatch


def read_date(field: str, value: object) -> float:
    """Seconds since 1970, from a time or from digits such as 19670310. NaN for a gap."""
    text = str(value).strip()
    if text in MISSING:
        return math.nan
    if text.startswith(EPOCH_PREFIX):
        with suppress(ValueError):
            return float(text.removeprefix(EPOCH_PREFIX))
    digits = _DIGITS_OF_A_DATE(text)
    return read_time("-".join(digits.groups()) if digits else value, field)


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
