"""Trueward's default history features in numpy, a batch at a time, for events in order of time."""

from collections import defaultdict
from itertools import count

import numpy as np

HOUR, DAY, WEEK, MONTH = WINDOWS = np.array([1, 24, 7 * 24, 30 * 24]) * 3600
OF_EACH_ENTITY = (
    *(f"decayed_{sum_}_{w}" for sum_ in ("count", "amount") for w in ("1h", "1d", "7d", "30d")),
    *("amount_vs_usual", "amount_above_usual", "time_since_last"),
    *("decayed_fraud_7d", "decayed_fraud_30d", "decayed_fraud_share_1d", "decayed_fraud_share_7d"),
    *("count_1h", "count_1d", "count_7d", "amount_1d", "mean_amount_1d", "max_amount_1d"),
    *("previous_amount", "time_since_first", "fraud_30d", "time_since_last[fraud]"),
)
# The columns of an entity's state. Labels have a clock of their own.
FIRST, LAST, PREVIOUS, LAST_FRAUD, LABELLED = range(5)
SUMS, LABEL_SUMS = slice(5, 13), slice(13, 18)
UNSEEN = np.r_[np.full(4, np.nan), np.zeros(14)]
LABEL_WINDOWS = np.array([DAY, WEEK, DAY, WEEK, MONTH])  # Two of all labels, three of frauds.
LOW = 2**32 - 1


class Runs:
    """A batch, sorted so that each entity's rows are together."""

    def __init__(self, slots):
        self.order = np.argsort(slots << 32 | np.arange(len(slots)))
        self.slots = slots[self.order]
        self.is_first = np.r_[True, self.slots[1:] != self.slots[:-1]]
        self.is_last = np.r_[self.is_first[1:], True]
        self.number = self.is_first.cumsum() - 1

    def running_total(self, values):
        """In the batch's own order."""
        values, out = values[self.order], np.empty(len(values))
        totals = values.cumsum()
        out[self.order] = totals - (totals - values)[self.is_first][self.number]
        return out


class Entities:
    """The history of one field's values. A key is a slot and a time, so keys sort by both."""

    def __init__(self):
        self._slots, self._state = defaultdict(count().__next__), np.empty((0, len(UNSEEN)))
        self._keys, self._amounts, self._frauds = np.empty(0, int), np.empty(0), np.empty(0, int)

    def slots(self, hashes):
        slots = np.fromiter(map(self._slots.__getitem__, hashes.tolist()), int, len(hashes))
        if len(self._slots) > len(self._state):
            self._state = np.r_[self._state, np.tile(UNSEEN, (len(self._slots), 1))]
        return slots

    def observe(self, runs, times, amounts, out):
        times, amounts, state = times[runs.order], amounts[runs.order], self._state[runs.slots].T
        sums = self._decayed(runs, times, amounts, state)
        vs_usual = amounts * sums[3] / np.where(sums[7] > 1e-6, sums[7], np.nan)
        since_last = times - np.where(runs.is_first, state[LAST], np.roll(times, 1))
        purchases = sums[3] * np.exp(since_last / MONTH)
        first = np.fmin(state[FIRST], times[runs.is_first][runs.number])
        faded = np.exp((state[LABELLED] - times) / WINDOWS[2:, None])
        labels, keys = state[LABEL_SUMS], runs.slots << 32 | times
        counts, spent, most = self._windows(keys, amounts, times.min())
        columns = np.array(
            [
                *sums,
                vs_usual,
                np.log(np.maximum((vs_usual + 0.1) / 2, 1)) * purchases / (purchases + 2),
                since_last,
                *(labels[3:] * faded),
                *(labels[2:4] / (labels[:2] + 0.25) * faded[1]),
                *(*counts, spent, spent / counts[1], most),
                np.where(runs.is_first, state[PREVIOUS], np.roll(amounts, 1)),
                times - first,
                self._frauds.searchsorted(keys) - self._frauds.searchsorted(keys - MONTH, "right"),
                times - state[LAST_FRAUD],
            ],
            np.float32,
        )
        out[runs.order] = columns.T
        sums[:4] += 1
        sums[4:] += amounts
        state[FIRST], state[LAST], state[PREVIOUS], state[SUMS] = first, times, amounts, sums
        self._state[runs.slots[runs.is_last]] = state.T[runs.is_last]

    def _decayed(self, runs, times, amounts, state):
        faded = np.exp(np.fmin(state[LAST] - times, 0) / WINDOWS[:, None])
        sums = state[SUMS] * np.r_[faded, faded]
        # Within the batch it is one running sum of logarithms, on which runs lie far apart.
        rows = np.flatnonzero(~(runs.is_first & runs.is_last))
        clock = np.tile((times[rows] - times.min()) / WINDOWS[:, None], (2, 1))
        clock += runs.number[rows] * (np.ptp(times) / HOUR + 50)
        terms = clock.copy()
        terms[4:] += np.log(amounts[rows] + 1e-9)
        later = ~runs.is_first[rows[1:]]
        before = np.logaddexp.accumulate(terms, axis=1)[:, :-1] - clock[:, 1:]
        sums[:, rows[1:][later]] += np.exp(before[:, later])
        return sums

    def _windows(self, keys, amounts, now):
        kept = self._keys & LOW > now - WEEK
        at = (log := self._keys[kept]).searchsorted(keys, "right")
        self._keys = log = np.insert(log, at, keys)
        self._amounts = np.insert(self._amounts[kept], at, amounts)
        ends, spent = at + np.arange(1, len(at) + 1), np.r_[0, self._amounts]
        starts = log.searchsorted(keys - WINDOWS[:3, None], "right")
        most = np.maximum.reduceat(np.r_[self._amounts, 0], np.c_[starts[1], ends].ravel())[::2]
        spent = spent.cumsum()
        return ends - starts, spent[ends] - spent[starts[1]], most

    def label(self, slots, times, is_fraud):
        touched, owner = np.unique(slots, return_inverse=True)
        state = self._state[touched].T.copy()
        clock = state[LABELLED].copy()
        np.maximum.at(state[LABELLED], owner, times)
        np.fmax.at(state[LAST_FRAUD], owner[is_fraud], times[is_fraud])
        state[LABEL_SUMS] *= np.exp((clock - state[LABELLED]) / LABEL_WINDOWS[:, None])
        added = np.exp((times - state[LABELLED][owner]) / LABEL_WINDOWS[:, None])
        added[2:] *= is_fraud
        state[LABEL_SUMS] += [np.bincount(owner, weights) for weights in added]
        self._state[touched] = state.T
        kept = self._frauds[self._frauds & LOW > times.min() - MONTH]
        self._frauds = np.sort(np.r_[kept, (slots << 32 | times.astype(int))[is_fraud]])


class Pairs:
    """When each pair of two entities was last seen. Pairs leave the window between batches."""

    def __init__(self):
        self._keys, self._seen = np.array([2**62]), np.array([LOW])  # A search stops at this one.

    def observe(self, slots, runs, times, out):
        kept = self._seen > times[0] - MONTH
        self._keys, self._seen = self._keys[kept], self._seen[kept]
        keys, first, which = np.unique(slots[0] << 32 | slots[1], True, True)
        at, seen = self._keys.searchsorted(keys), np.empty_like(keys)
        seen[which] = times
        is_new, is_first = self._keys[at] != keys, np.zeros(len(times))
        is_first[first[is_new]] = 1
        for side, held in enumerate((self._keys[:-1] >> 32, self._keys[:-1] & LOW)):
            before = np.bincount(held, minlength=slots[side].max() + 1)[slots[side]]
            out[:, side] = before + runs[side].running_total(is_first)
        out[:, 2] = is_first
        self._seen[at[~is_new]] = seen[~is_new]
        self._keys = np.insert(self._keys, at[is_new], keys[is_new])
        self._seen = np.insert(self._seen, at[is_new], seen[is_new])


class History:
    def __init__(self, entities):
        first, *others = entities
        self.names = [f"{entity}.{name}" for entity in entities for name in OF_EACH_ENTITY]
        for other in others:
            self.names += [f"{first}.distinct_{other}_30d", f"{other}.distinct_{first}_30d"]
            self.names.append(f"{first}.new_{other}")
        self.names += ["time.hour", "time.weekday"]
        self._entities, self._pairs = [Entities() for _ in entities], [Pairs() for _ in others]

    def observe(self, hashes, times, amounts, out):
        """Fill `out` with a column for each name. `hashes` has a column for each entity."""
        slots = list(map(Entities.slots, self._entities, hashes.T))
        runs, at = list(map(Runs, slots)), 0
        for entities, run in zip(self._entities, runs, strict=True):
            entities.observe(run, times, amounts, out[:, at : (at := at + len(OF_EACH_ENTITY))])
        for i, pairs in enumerate(self._pairs, 1):
            columns = out[:, at : (at := at + 3)]
            pairs.observe((slots[0], slots[i]), (runs[0], runs[i]), times, columns)
        out[:, -2], out[:, -1] = times // HOUR % 24, (times // DAY + 3) % 7

    def label(self, hashes, times, is_fraud):
        for entities, column in zip(self._entities, hashes.T, strict=True):
            entities.label(entities.slots(column), times.astype(float), is_fraud)
