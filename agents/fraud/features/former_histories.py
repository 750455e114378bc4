"""Joins the history that format 1 kept for each spelling of an entity to that of its normal form.

Only a hash was stored, so `Evil@x.com` can join `evil@x.com` only when that spelling comes again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from trueward.agents.fraud.features.entity_table import EntityTable
from trueward.agents.fraud.features.transactions import Transactions
from trueward.agents.fraud.store.records import rows_as_bytes
from trueward.streams.events import Event
from trueward.streams.runtime.state import State

MOVE = "entity-move"
"""A message with a former hash and then the current one, for the owner of the former."""


@contextmanager
def joining(
    tables: Sequence[EntityTable], batch: Transactions, state: State
) -> Iterator[Transactions]:
    """Yields the batch with the hashes under which its entities' history is to be found now.

    A move that involves another worker takes a moment, so it is ordered only afterwards.
    """
    spelled = batch.former != 0
    hashes = map(rows_as_bytes, (batch.former[spelled], batch.entities[spelled]))
    moves = dict(zip(*hashes, strict=True))
    later = []
    # A backfill may give a spelling windows after its other history has moved.
    for former in dict.fromkeys(f for table in tables for f in table.held(list(moves), state)):
        if state.shards.foreign([former, moves[former]]):
            later.append(former)
        else:
            _move(tables, former, moves[former], state)
    waits = np.isin(batch.former, np.frombuffer(b"".join(later), np.uint64)) if later else False
    yield replace(batch, entities=np.where(waits, batch.former, batch.entities))
    for former in later:
        if (shard := state.shards.of(former)) in state.shards.owned:
            _move(tables, former, moves[former], state)
        else:
            state.send(shard, Event(MOVE, former + moves[former], 0.0))


def receive(tables: Sequence[EntityTable], messages: Sequence[Event], state: State) -> None:
    for message in messages:
        _move(tables, message.body[:8], message.body[8:], state)


def _move(tables: Sequence[EntityTable], former: bytes, current: bytes, state: State) -> None:
    for table in tables:
        if table.held([former], state):
            table.copy(former, current, state)
            table.erase(former, state)
