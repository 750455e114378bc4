"""Carries the model, its sample and entity history from a replay into a live deployment."""

import math
from collections.abc import Iterator

import msgspec
from msgspec import msgpack

from trueward.agents.fraud.features.entities import EntityHistory
from trueward.agents.fraud.features.entity_table import EntityTable
from trueward.agents.fraud.features.field_names import FieldNames
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.learner import Learner
from trueward.agents.fraud.learning.stored_model import LEARNER_SHARD, LIVE, tables_of
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.errors import Refusal
from trueward.streams.events import Event
from trueward.streams.runtime.state import Answer, Elsewhere, MemoryStore, State

SEED_MODEL, SEED_SAMPLE = "seed-model", "seed-sample"
DONE = b"{}"

_ROWS_PER_MESSAGE = 512


class _ModelSeed(msgspec.Struct):
    file: versions.ModelFile
    """One that has learned nothing only asks whether it would be refused."""
    replace: bool


def model_seed(replayed: MemoryStore, settings: FraudSettings, *, replace: bool) -> Event:
    seed = _ModelSeed(versions.export(settings, replayed, 1, None), replace)
    return Event(SEED_MODEL, msgpack.encode(seed), 0.0)


def sample_seeds(replayed: MemoryStore) -> Iterator[Event]:
    rows = list(replayed.get_all(tables_of(LIVE)[1]).items())
    for start in range(0, len(rows), _ROWS_PER_MESSAGE):
        yield Event(SEED_SAMPLE, msgpack.encode(dict(rows[start : start + _ROWS_PER_MESSAGE])), 0.0)


def entity_seeds(replayed: MemoryStore, shard_count: int) -> Iterator[Event]:
    forgetting_nothing = FraudSettings().model_copy(update={"retention": math.inf})
    history = EntityHistory(forgetting_nothing, replayed, replayed.shards)
    history.write_back(state := State(replayed, replayed.shards, 0.0))
    replayed.commit(state.writes)
    for table in history.tables:
        yield from table.as_seeds(replayed, shard_count)


def load_model(
    event: Event, settings: FraudSettings, learner: Learner, names: FieldNames, state: State
) -> Answer:
    if LEARNER_SHARD not in state.shards.owned:
        return Elsewhere(LEARNER_SHARD)
    seed = msgpack.decode(event.body, type=_ModelSeed)
    try:
        pages = seed.file.pages_for(settings)
    except Refusal as refusal:
        return refusal
    if (learned := sum(learner.live.model.linear.labels_learned)) and not seed.replace:
        return Refusal(
            None, f"the live model has learned {learned:,} labels; --replace discards them"
        )
    if seed.file.version:
        learner.replace(pages, "seeding", state, sampled_until=-math.inf)
        names.add(seed.file.fields, state)
    return DONE


def load_sample(event: Event, learner: Learner, state: State) -> Answer:
    if LEARNER_SHARD not in state.shards.owned:
        return Elsewhere(LEARNER_SHARD)
    learner.live.add_to_sample(msgpack.decode(event.body, type=dict[bytes, bytes]), state)
    return DONE


def load_entities(event: Event, table: EntityTable, state: State) -> Answer:
    shard = state.shards.of(event.body[:8])
    if shard not in state.shards.owned:
        return Elsewhere(shard)
    table.seed(event, state)
    return DONE
