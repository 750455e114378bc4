"""Rounds that overlap: reports and outcomes, in whatever order they come.

A round is one task: its reports, and then its outcome. A step is one report or outcome. A report
keeps the weight that its expert had when they first reported on the task, so each costs the same
however many came before. A round with a timeline is scored over the time that it was open, and any
other by its last reports.
"""

import math
from typing import NamedTuple

from trueward.models.compiled import helper, kernel
from trueward.models.experts.forecasts import (
    EXPERTS,
    FORECAST,
    IRREGULAR,
    LEARNED,
    MISSED,
    REPORTS,
    ROUNDS,
    SHARES,
    SUMS_SIZE,
    UPDATES,
    Method,
    add,
    charge_expert,
    charge_round,
    combine,
    count_round,
    weigh,
)
from trueward.models.experts.weighting import Floats, Positions

# A round, after its sums. MOVED_BY is the step that last changed its status. A round is
# _LEAKED, and teaches nothing, if a report came after its outcome was known.
ROUND_SIZE = SUMS_SIZE + 6
STATUS, LABEL, MOVED_BY, _OUTCOME_TIME, _LEAKED, _UPDATES_AT_START = range(SUMS_SIZE, ROUND_SIZE)

NEW, OPEN, HELD, CLOSED = range(4)
"""A round is held if its outcome came before any report."""

# An expert's entry in a round. Its probability is NaN until their first report.
ENTRY_SIZE = 4
SERIAL, PROBABILITY, _LOG_WEIGHT, _TIME = range(ENTRY_SIZE)

OUTCOME, RELEASE = -1, -2
"""Steps that are not reports. A release closes a held round with the outcome that it holds."""


class Steps(NamedTuple):
    """Reports and outcomes as columns, with positions in a `RoundBatch`."""

    rounds: Positions
    entries: Positions  # or OUTCOME, or RELEASE
    values: Floats  # a probability or a label; NaN withdraws the one, and voids the other
    times: Floats
    arrivals: Floats


class RoundBatch(NamedTuple):
    """The rounds that some steps touch. Round `k` has the entries `starts[k]:starts[k + 1]`.

    Its timeline is `changes[first_changes[k]:first_changes[k + 1]]`, in order. A change is an
    entry's position, its new probability, and the share of the round that had passed.
    """

    rounds: Floats
    starts: Positions
    entries: Floats
    expert_rows: Positions
    first_changes: Positions
    changes: Floats
    work: Floats  # room for a round's sums, and a number for each entry


class Results(NamedTuple):
    forecasts: Floats  # of each step's round, after the step
    learned_at: Positions  # for each entry, the step that first gave it a loss, or -1
    losses: Floats


_WARM_UP_ROUNDS = 16  # Or experts who pass through would fill the alarms' streams.


@helper
def _report(
    method: Method, totals: Floats, experts: Floats, batch: RoundBatch, steps: Steps, i: int
) -> None:
    round_, at = batch.rounds[steps.rounds[i]], steps.entries[i]
    entry, probability, time = batch.entries[at], steps.values[i], steps.times[i]
    arrived = steps.arrivals[i]
    if math.isnan(probability):
        if round_[STATUS] != CLOSED and not math.isnan(entry[PROBABILITY]):
            entry[PROBABILITY] = round_[FORECAST] = math.nan  # The outcome's step will recount.
        return
    if round_[STATUS] == NEW:
        round_[STATUS], round_[MOVED_BY] = OPEN, i
    if round_[STATUS] == CLOSED and round_[REPORTS]:
        return
    if round_[STATUS] == CLOSED:
        round_[STATUS], round_[MOVED_BY], round_[_LEAKED] = HELD, i, 1.0
    if round_[REPORTS] == 0:
        round_[_UPDATES_AT_START] = totals[UPDATES]
    earlier = entry[PROBABILITY]
    if math.isnan(earlier):
        totals[EXPERTS] = max(totals[EXPERTS], entry[SERIAL])
        entry[_LOG_WEIGHT] = weigh(method, totals, experts, batch.expert_rows[at])
    elif time < entry[_TIME] <= arrived:
        return
    # A time in the future must not hold off corrections.
    entry[PROBABILITY], entry[_TIME] = probability, time if time <= arrived else -math.inf
    if probability != earlier:
        add(round_, entry[_LOG_WEIGHT], probability, 1.0)
        if not math.isnan(earlier):
            add(round_, entry[_LOG_WEIGHT], earlier, -1.0)
        combine(method, totals, round_)
        if round_[STATUS] == HELD and min(time, arrived) > round_[_OUTCOME_TIME]:
            round_[_LEAKED] = 1.0  # Its expert may have known the answer.


@helper
def _recount(method: Method, totals: Floats, batch: RoundBatch, k: int) -> None:
    """Sum a round afresh, since subtracting a heavy expert would leave only rounding errors."""
    round_ = batch.rounds[k]
    for column in range(SHARES):
        round_[column] = 0
    for at in range(batch.starts[k], batch.starts[k + 1]):
        if not math.isnan(batch.entries[at, PROBABILITY]):
            add(round_, batch.entries[at, _LOG_WEIGHT], batch.entries[at, PROBABILITY], 1.0)
    if round_[REPORTS]:
        combine(method, totals, round_)


@kernel
def _charge_over_time(
    method: Method, totals: Floats, experts: Floats, batch: RoundBatch, k: int, sign: float
) -> None:
    """Play a round's timeline again, and charge each forecast for the time that it stood.

    That is the integral up to its end less that up to its start, so a change costs the same however
    many experts there are.
    """
    sums, standing = batch.work[:SUMS_SIZE], batch.work[SUMS_SIZE:]
    label, end = batch.rounds[k, LABEL], batch.first_changes[k + 1]
    for column in range(SUMS_SIZE):
        sums[column] = batch.rounds[k, column] if column >= SHARES else 0.0
    for at in range(batch.starts[k], batch.starts[k + 1]):
        standing[at] = math.nan
    so_far = 0.0, 0.0, 0.0, 0.0
    for i in range(batch.first_changes[k], end):
        at, probability, start = int(batch.changes[i, 0]), batch.changes[i, 1], batch.changes[i, 2]
        expert, logarithm = experts[batch.expert_rows[at]], batch.entries[at, _LOG_WEIGHT]
        if not math.isnan(batch.entries[at, PROBABILITY]):
            add(sums, logarithm, probability, 1.0)
            charge_expert(method, expert, logarithm, probability - label, so_far, -1.0)
            if not math.isnan(standing[at]):
                add(sums, logarithm, standing[at], -1.0)
                charge_expert(method, expert, logarithm, standing[at] - label, so_far, 1.0)
            elif start:
                expert[MISSED] += sign * start
                totals[IRREGULAR] += 1
            standing[at] = probability
        until = batch.changes[i + 1, 2] if i + 1 < end else 1.0
        if sums[REPORTS] > 0 and until > start:
            combine(method, totals, sums)
            a, b, c, d = charge_round(totals, sums, label, sign * (until - start))
            so_far = so_far[0] + a, so_far[1] + b, so_far[2] + c, so_far[3] + d
    for at in range(batch.starts[k], batch.starts[k + 1]):
        expert, logarithm = experts[batch.expert_rows[at]], batch.entries[at, _LOG_WEIGHT]
        if not math.isnan(standing[at]):
            charge_expert(method, expert, logarithm, standing[at] - label, so_far, 1.0)


@kernel
def _learn(
    method: Method, totals: Floats, experts: Floats, batch: RoundBatch, k: int, sign: float
) -> None:
    round_, present = batch.rounds[k], 0
    label, is_timed = round_[LABEL], batch.first_changes[k] < batch.first_changes[k + 1]
    if math.isnan(label) or round_[REPORTS] == 0 or round_[_LEAKED]:
        return
    if round_[_UPDATES_AT_START] != totals[UPDATES]:
        totals[IRREGULAR] += 1
    if is_timed:
        _charge_over_time(method, totals, experts, batch, k, sign)
    errors = charge_round(totals, round_, label, 0.0 if is_timed else sign)
    for at in range(batch.starts[k], batch.starts[k + 1]):
        entry, expert = batch.entries[at], experts[batch.expert_rows[at]]
        error = entry[PROBABILITY] - label
        if not math.isnan(error):
            charge_expert(method, expert, entry[_LOG_WEIGHT], error, errors, 1.0)
            count_round(method, totals, expert, sign)
            present += 1
    totals[IRREGULAR] += present != round_[REPORTS]
    totals[LEARNED] += sign
    totals[UPDATES] += 1


@kernel
def apply_steps(
    method: Method,
    totals: Floats,
    experts: Floats,
    batch: RoundBatch,
    steps: Steps,
    results: Results,
    start: int,
    pause_at_updates: float,
) -> int:
    """Take the steps from `start` on, and return where to carry on from."""
    for i in range(start, len(steps.rounds)):
        k, kind = steps.rounds[i], steps.entries[i]
        round_ = batch.rounds[k]
        label = round_[LABEL] if kind == RELEASE else steps.values[i]
        if kind < 0 and math.isnan(round_[FORECAST]):
            _recount(method, totals, batch, k)
        if kind >= 0:
            _report(method, totals, experts, batch, steps, i)
        elif round_[STATUS] == NEW or (round_[STATUS] == HELD and kind == OUTCOME):
            if round_[STATUS] == NEW:
                round_[STATUS], round_[MOVED_BY] = HELD, i
            round_[LABEL], round_[_OUTCOME_TIME] = label, steps.times[i]
        elif round_[STATUS] != CLOSED:
            round_[STATUS], round_[MOVED_BY], round_[LABEL] = CLOSED, i, label
            _learn(method, totals, experts, batch, k, 1.0)
            for at in range(batch.starts[k], batch.starts[k + 1]):
                if experts[batch.expert_rows[at], ROUNDS] > _WARM_UP_ROUNDS and not round_[_LEAKED]:
                    results.learned_at[at] = i
                    results.losses[at] = (batch.entries[at, PROBABILITY] - label) ** 2
        elif label != round_[LABEL] and not (math.isnan(label) and math.isnan(round_[LABEL])):
            _learn(method, totals, experts, batch, k, -1.0)
            round_[LABEL] = label
            _learn(method, totals, experts, batch, k, 1.0)
        results.forecasts[i] = round_[FORECAST]
        if totals[UPDATES] >= pause_at_updates:
            return i + 1
    return len(steps.rounds)
