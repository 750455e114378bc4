"""From a batch's bytes to records for Redis, and a linear model that learns from those records."""

from datetime import datetime
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
from numpy_history import History

BUCKETS, PRIOR_LABELS, STEP, MINIBATCH, CLIP = 65_536, 20, 0.001, 512, 4
TYPES = {"number": float | None, "flag": bool | None, "text": str | None}
TYPES |= {"epoch": int, "iso": datetime}


class Label(msgspec.Struct, gc=False):
    id: str
    label: bool


def struct_of(fields):
    """The type that would be written out by hand for these dotted paths."""
    members, inner = [], {}
    for path, kind in fields.items():
        name, dot, rest = path.partition(".")
        if dot:
            inner.setdefault(name, {})[rest] = kind
        else:
            members.append((name, TYPES[kind], None))
    members += [(name, kind := struct_of(own), kind()) for name, own in inner.items()]
    return msgspec.defstruct("Part", members, gc=False, frozen=True)


class Model:
    def __init__(self, job):
        fields, entities = job["fields"], job["entities"]
        self.decode = msgspec.json.Decoder(struct_of(fields)).decode_lines
        self.decode_labels = msgspec.json.Decoder(Label).decode_lines
        self._is_iso = fields["time"] == "iso"
        self._numbers, self._categories = job["numbers"], job["categories"]
        self._amount, self._texts = self._numbers.index(job["amount"]), entities + self._categories
        self.history = History(entities)
        width = len(self._numbers) + len(self._categories) + len(self.history.names)
        self.record = np.dtype(
            [
                *(("time", int), ("score", "f4"), ("entities", int, (len(entities),))),
                *(("features", "f4", (width,)), ("buckets", "u2", (len(self._categories),))),
            ]
        )
        self._rate, self._bias = job["rate"], np.log(job["rate"] / (1 - job["rate"]))
        self._weights = np.zeros(width, np.float32)
        self._bucket_weights, self._labels, self._frauds = np.zeros((3, BUCKETS))

    def describe(self, transactions):
        """Records with features that have yet to be scaled."""
        records = np.empty(size := len(transactions), self.record)
        times = map(attrgetter("time"), transactions)
        times = np.fromiter(map(datetime.timestamp, times) if self._is_iso else times, int, size)
        values = chain.from_iterable(map(attrgetter(*self._numbers), transactions))
        numbers = np.fromiter(values, float, size * len(self._numbers)).reshape(size, -1)
        values = chain.from_iterable(map(attrgetter(*self._texts), transactions))
        hashes = np.fromiter(map(hash, values), int, size * len(self._texts)).reshape(size, -1)
        entities, categories = np.split(hashes, [len(self._texts) - len(self._categories)], axis=1)
        buckets = (categories + 40_503 * np.arange(categories.shape[1])) % BUCKETS
        rates = self._frauds[buckets] + PRIOR_LABELS * self._rate
        rates /= self._labels[buckets] + PRIOR_LABELS
        times = np.maximum.accumulate(times)
        history = np.empty((size, len(self.history.names)), np.float32)
        self.history.observe(entities, times, numbers[:, self._amount], history)
        np.concatenate([numbers, rates, np.log1p(history)], axis=1, out=records["features"])
        records["time"], records["entities"], records["buckets"] = times, entities, buckets
        return records

    def linear(self, clipped, buckets):
        return clipped @ self._weights + self._bucket_weights[buckets].sum(axis=1) + self._bias

    def count_labels(self, records, is_fraud):
        self.history.label(records["entities"], records["time"], is_fraud)
        np.add.at(self._labels, records["buckets"].ravel(), 1.0)
        np.add.at(self._frauds, records["buckets"][is_fraud].ravel(), 1.0)

    def learn(self, records, is_fraud):
        self.count_labels(records, is_fraud)
        clipped, buckets = records["features"].clip(-CLIP, CLIP), records["buckets"].astype(int)
        for start in range(0, len(records), MINIBATCH):
            part = slice(start, start + MINIBATCH)
            chances = 1 / (1 + np.exp(-self.linear(clipped[part], buckets[part])))
            steps = STEP * (is_fraud[part] - chances)
            self._weights += steps.astype(np.float32) @ clipped[part]
            self._bias += steps.sum()
            np.add.at(self._bucket_weights, buckets[part].ravel(), steps.repeat(buckets.shape[1]))
