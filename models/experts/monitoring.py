"""Anytime-valid tests that a stream of values from 0 to 1 has kept one mean.

"No change" means that each value has the same mean given all before it. Under that, a stream
ever raises an alarm with a chance of at most its share of alpha, however long it is monitored and
however streams depend on each other.

No baseline is estimated, since that would void the guarantee. The evidence is a likelihood ratio:
"one mean up to some mark and another since", with Jeffreys' prior on both, against the single mean
that fits best. That is never more than the ratio against the true mean, which is a supermartingale
for any values from 0 to 1, so Ville's inequality applies. A mark is a candidate change point.
"""

import math

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import helper, kernel
from trueward.models.experts.weighting import Floats

# A stream is a row of numbers. After these come its marks: a count, a total and a log evidence.
LEVEL, COUNT, TOTAL, _CHECKS, _NEXT_CHECK, _FIRST_MARK = range(6)
_MARKS = 14
STREAM_SIZE = _FIRST_MARK + 3 * _MARKS

# A change is a row too: the stream, its mean before and since, and the counts behind those.
CHANGE_SIZE = 5
VALUES_PER_CHECK = 16
_MOST_VALUES_PER_CHECK = 1024


@helper
def _log_marginal(count: float, total: float) -> float:
    ones, zeros = max(total, 0.0), max(count - total, 0.0)
    beta = math.lgamma(ones + 0.5) + math.lgamma(zeros + 0.5) - math.lgamma(count + 1)
    return beta - math.log(math.pi)


@helper
def _log_best_fit(count: float, total: float) -> float:
    if not 0 < total < count:
        return 0.0
    return total * math.log(total / count) + (count - total) * math.log1p(-total / count)


@helper
def _mark_of_change(stream: Floats) -> int:
    """The mark with the most evidence, if it is enough. Otherwise 0."""
    count, total = stream[COUNT], stream[TOTAL]
    found, most = 0, stream[LEVEL] + _log_best_fit(count, total)
    for at in range(_FIRST_MARK, STREAM_SIZE, 3):
        if stream[at]:
            evidence = stream[at + 2] + _log_marginal(count - stream[at], total - stream[at + 1])
            if evidence >= most:
                found, most = at, evidence
    return found


@helper
def _leave_mark(stream: Floats) -> None:
    """Replace marks as a binary counter carries, so their ages span every scale."""
    stream[_CHECKS] += 1
    checks, place = np.int64(stream[_CHECKS]), 0
    while place < _MARKS - 1 and not (checks >> place) & 1:
        place += 1
    at = _FIRST_MARK + 3 * place
    stream[at], stream[at + 1] = stream[COUNT], stream[TOTAL]
    stream[at + 2] = _log_marginal(stream[COUNT], stream[TOTAL]) - math.log(checks * (checks + 1.0))


@kernel
def detect_changes(
    streams: Floats,
    rows: NDArray[np.int64],
    values: Floats,
    alpha: float,
    started: int,
    changes: Floats,
) -> tuple[int, int]:
    """Add each value to the stream in its row, and return how many changes and starts there are.

    Values are clipped. NaN, or a negative row, is skipped. A stream of zeros is new; the j-th to
    start gets alpha / (j (j + 1)). After a change it starts again. `changes` needs a row for each
    stream fed, and one more per `VALUES_PER_CHECK` values.
    """
    found = 0
    for i in range(len(values)):
        row = rows[i]
        if row < 0 or math.isnan(values[i]):
            continue
        if streams[row, COUNT] == 0:
            started += 1
            streams[row, LEVEL] = math.log(started * (started + 1.0) / alpha)
            streams[row, _NEXT_CHECK] = VALUES_PER_CHECK
        streams[row, COUNT] += 1
        streams[row, TOTAL] += min(max(values[i], 0.0), 1.0)
        if streams[row, COUNT] < streams[row, _NEXT_CHECK]:
            continue
        stream, change = streams[row], changes[found]
        count, total = stream[COUNT], stream[TOTAL]
        stream[_NEXT_CHECK] += min(max(VALUES_PER_CHECK, count // 512), _MOST_VALUES_PER_CHECK)
        at = _mark_of_change(stream)
        if at == 0:
            _leave_mark(stream)
            continue
        change[3], change[4] = stream[at], count - stream[at]
        change[1], change[2] = stream[at + 1] / change[3], (total - stream[at + 1]) / change[4]
        change[0] = row
        found += 1
        for column in range(STREAM_SIZE):
            stream[column] = 0.0
    return found, started


def deviations(before: float, since: float, count_before: float, count_since: float) -> float:
    """A change in standard errors, taking the largest variance that its mean allows."""
    mean = before + (since - before) * count_since / (count_before + count_since)
    variance = max(mean * (1 - mean), 1e-12) * (1 / count_before + 1 / count_since)
    return abs(since - before) / math.sqrt(variance)
