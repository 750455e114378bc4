"""The rows of a file of history, as transactions and their labels."""

import math
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.typing import NDArray

from trueward.agents.fraud.labels import read_label
from trueward.agents.fraud.processor import TRANSACTIONS
from trueward.agents.fraud.records import NO_LABEL
from trueward.agents.fraud.transactions import TransactionReader, Transactions
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_fields
from trueward.streams.files import Chunk
from trueward.streams.tables import Column


class BadRow(ValueError):
    """A row that stops the replay. The message starts with its place in the file."""


def read_rows(reader: TransactionReader, chunk: Chunk) -> tuple[Transactions, NDArray[np.int8]]:
    if columns := chunk.columns:
        with suppress(Refusal):
            return reader.read_columns(columns), _read_labels(columns["label"])
    # Row by row, which also finds the line at fault in a table.
    events = [Event(TRANSACTIONS, body, math.nan) for body in chunk.events()]
    batch, refusals = reader.read(events)
    labels = []
    for row, event in enumerate(events):
        try:
            if row in refusals:
                raise refusals[row]
            labels.append(_read_optional_label(read_fields(event.body).get("label")))
        except Refusal as refusal:
            raise BadRow(f"{chunk.where(row)}: {refusal}") from None
    return batch, np.array(labels, np.int8)


def _read_optional_label(value: object) -> int:
    missing = value is None or value == "" or value != value
    return NO_LABEL if missing else read_label(value)


def _read_labels(column: Column) -> NDArray[np.int8]:
    """Each distinct value is read once."""
    if isinstance(column, np.ndarray):
        distinct, places = np.unique(column, return_inverse=True)
        return np.array(list(map(_read_optional_label, distinct.tolist())), np.int8)[places]
    return np.fromiter(map(cache(_read_optional_label), column), np.int8)
