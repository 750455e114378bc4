"""Finds fields that give the label away: its copies, and those filled in only after a fraud.

This is the one place where a role depends on labels, and it can only take a field from the model.
So it cannot flatter a backtest.
"""

import re
from itertools import compress
from math import lgamma

import numpy as np
from numpy.typing import NDArray

from trueward.roles.fields import Field, Floats
from trueward.roles.identifiers import hint_rank

Flags = NDArray[np.bool_]

FEW_STATUSES, MOST_STATUSES = 12, 50
NEARLY_ALL = 0.95
ENOUGH_FRAUDS = 20
SURPRISE = 7.0
"""A field matches the labels if the chance of that by luck is under `exp(-SURPRISE)`."""

_AFTERMATH = (
    r"(is ?)?fraud(ulent)?|charge ?backs?|charged back|cbk?|disput(es?|ed)|refund(s|ed)?|labels?"
    r"|target|verdict|resolution"
)
_FORESIGHT = (
    r"prior|prev(ious)?|past|last|hist(ory|orical)?|count|num|n|rate|ratio|score|risk|prob\w*"
)
_SPEAKS_OF_FRAUD = re.compile(r"(?i)fraud|charge.?back|charged.back|disput").search


def are_enough(labels: Floats) -> bool:
    """Whether there are enough labels for even an exact copy of them to be more than luck."""
    fraud = labels[_known(labels)] == 1
    return _surprise(fraud, fraud) >= SURPRISE


def _known(labels: Floats) -> Flags:
    return ~np.isnan(labels) if (labels == 0).any() else np.ones(len(labels), np.bool_)


def why_it_leaks(field: Field, labels: Floats, times: Floats | None, is_amount: bool) -> str | None:
    """How a field gives the label away, or None if it does not.

    `labels` are 1, 0 or NaN. Where none is 0, NaN is taken for honest.
    """
    known = _known(labels)
    fraud = labels[known] == 1
    is_suspect = field.is_called(_AFTERMATH) and not field.is_called(_FORESIGHT)
    if not field.size or not are_enough(labels):
        return "its name says that it is known only afterwards" if is_suspect else None

    def matches(flags: Flags, precision: float, recall: float) -> bool:
        flags = flags[known]
        hits = (flags & fraud).sum()
        is_close = hits >= max(precision * flags.sum(), recall * fraud.sum())
        # Where most rows are fraud, so are most rows of any kind.
        is_rare_otherwise = (flags & ~fraud).sum() <= 0.1 * (~fraud).sum()
        return bool(is_close and is_rare_otherwise and _surprise(flags, fraud) >= SURPRISE)

    if not known.all() and _same_rows(field.filled, known):
        return "it is filled in only once there is a label"
    # The usual value, such as 0 or "none", stands for a gap if the others are many.
    departs = field.filled & (field.codes != np.argmax(field.counts))
    for flags in (field.filled, departs) if len(field.values) > 2 else (field.filled,):
        if matches(flags, NEARLY_ALL, 0.5) or (is_suspect and matches(flags, 0.3, 0.1)):
            return "it is filled in mainly for fraud"
    if matches(field.filled, NEARLY_ALL, 0.1) or matches(field.filled, 0.5, 0.9):
        return "it is filled in mainly for fraud"
    if matches(~field.filled, 0.9, NEARLY_ALL):
        return "it is missing just where there is fraud"
    if is_amount:
        return None
    places = field.codes + 1
    totals = np.bincount(places[known], minlength=len(field.values) + 1)
    frauds = np.bincount(places[known], fraud, len(totals))
    damning = frauds > 0.5 * totals
    # With many values, as cards have, some are bound to be all fraud.
    if len(field.values) <= min(MOST_STATUSES, field.size / 4):
        words = " ".join(map(str, compress(field.values, damning[1:])))
        is_told = is_suspect or _SPEAKS_OF_FRAUD(words)
        is_plain = len(field.values) <= FEW_STATUSES and not hint_rank(field)
        if (is_told and matches(damning[places], 0.5, 0.1)) or (
            is_plain and matches(damning[places], NEARLY_ALL, NEARLY_ALL)
        ):
            return "its values repeat the label"
        is_sure = (frauds > NEARLY_ALL * totals)[places]
        may_tell = (is_plain or len(field.values) <= 2) and fraud.sum() >= ENOUGH_FRAUDS
        if may_tell and matches(is_sure, 0.99, 0.75):
            return "it marks most frauds and hardly any honest row"
    numbers, needed = field.numbers, 0.99
    if field.dates is not None and times is not None:
        numbers = field.dates - times
        needed = 0.8 if (numbers[labels == 1] > 0).mean() > 0.5 else needed
    for signed in (numbers, -numbers):
        # As many rows as there are frauds, from one end.
        bar = np.sort(-signed[known])[fraud.sum() - 1]
        if matches(-signed <= bar, needed, needed) and fraud.sum() >= ENOUGH_FRAUDS:
            return "it alone tells every fraud from every honest row"
    return None


def _same_rows(a: Flags, b: Flags) -> bool:
    return bool((a != b).sum() <= 0.05 * min(b.sum(), (~b).sum()) and _surprise(a, b) >= SURPRISE)


def _surprise(flags: Flags, fraud: Flags) -> float:
    """Minus the logarithm of the chance of this overlap, were the two unrelated."""
    size, frauds, flagged, hits = len(fraud), fraud.sum(), flags.sum(), (flags & fraud).sum()
    ways = _log_choose(frauds, hits) + _log_choose(size - frauds, flagged - hits)
    return _log_choose(size, flagged) - ways


def _log_choose(n: float, k: float) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
