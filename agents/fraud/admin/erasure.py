"""The requests that find an entity's hashes, and erase what is stored about it."""

from collections import Counter
from itertools import compress

from trueward.agents.admin import Admin, Request
from trueward.agents.audit.calls import record_change
from trueward.agents.audit.entries import redact
from trueward.agents.fraud.admin.changes import Change
from trueward.agents.fraud.admin.context import Context
from trueward.agents.fraud.features import gaps
from trueward.agents.fraud.features.values import MASK, MASK_PREFIX
from trueward.agents.fraud.policy.rules import LISTS
from trueward.agents.fraud.policy.schema import Data, Name, Value
from trueward.agents.fraud.store import packing, transaction_store
from trueward.agents.fraud.store.entity_hashes import entity_hashes
from trueward.agents.fraud.store.records import SCORED, rows_as_bytes
from trueward.streams.errors import Refusal
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State
from trueward.streams.validation import validated


class Entity(Data):
    field: Name
    value: Value


class HashEntity(Change[tuple[str, list[bytes]]], kw_only=True):
    """An entity's field as the settings spell it, and the hashes that it may be stored under."""

    writes = False
    entity: Entity

    def answer(self, context: Context, state: State) -> tuple[str, list[bytes]]:
        vocabulary, reader = context.policy_store.vocabulary, context.scoring.reader
        if (field := vocabulary.field(self.entity.field)) not in vocabulary.entities:
            raise Refusal("field", f"must be one of the entities, {list(vocabulary.entities)}")
        stored = vocabulary.stored(field, value := self.entity.value)
        return field, [reader.hash(field, stored), *reader.former_hashes(field, value)]


def hashes_of(admin: Admin, field: str, value: Value) -> tuple[str, list[int]]:
    """What `HashEntity` answers. A handle already holds its hashes, so it needs no owner."""
    if field in admin.settings.fraud.entities and (handle := MASK.fullmatch(str(value))):
        hashes = [bytes.fromhex(each) for each in handle.group(1, 2) if each]
    else:
        entity = validated(Entity, {"field": field, "value": value})
        field, hashes = admin.call(HashEntity(entity=entity))
    if not all(map(any, hashes)):
        raise Refusal("value", "a value such as 'N/A' means that there is no entity")
    return field, [int.from_bytes(each, "little") for each in hashes]


class EraseEntity(Request[dict[str, int]], kw_only=True):
    """Erase what is stored about the entity with a `field` and `value`."""

    writes = True
    subject = ("entity.field",)
    entity: Entity

    def run(self, admin: Admin) -> dict[str, int]:
        """This reads every stored transaction. It is safe to repeat."""
        last_steps: list[EraseAfterMessages] = []
        hashes, counts = admin.call(EraseFromLearner(entity=self.entity))
        erased = Counter(counts | {"transactions": 0})
        # Until a backfill reaches a record, only its owner, who has the key, can tell its entity.
        in_doubt = gaps.progress(admin.store, admin.store.shard_count) is not None
        for shard in range(admin.store.shard_count):
            for found in transaction_store.scan_scored(admin.store, shard):
                if ids := [
                    id_.decode()
                    for id_, record in found.items()
                    if in_doubt or any(map(packing.entity_bytes(record).__contains__, hashes))
                ]:
                    step = EraseTransactions(ids=ids, field=self.entity.field, hashes=hashes)
                    if gone := admin.call(step):
                        sampled = admin.call(EraseSampledRows(hashes=hashes, fingerprints=gone))
                        erased.update(sampled_rows=sampled, transactions=len(gone))
                        last_steps.append(
                            EraseAfterMessages(sender=shard, hashes=hashes, fingerprints=gone)
                        )
        # Until its transactions had gone, a label could put it back in the sample and the history.
        erased.update(admin.call(EraseFromLearner(entity=self.entity))[1])
        erased["histories"] = sum(admin.call(EraseHistory(entity=h)) for h in hashes)
        for last_step in last_steps:
            admin.call(last_step)
        if admin.has_log:
            handles = tuple(MASK_PREFIX + each.hex() for each in hashes)
            redact(admin.store, self.entity.field, str(self.entity.value), handles)
        record_change({}, {"erased": erased})
        return dict(erased)


class EraseFromLearner(Change[tuple[list[bytes], dict[str, int]]], kw_only=True):
    """Erase an entity's list entries and sampled rows. It answers with its hashes and counts."""

    entity: Entity

    def answer(self, context: Context, state: State) -> tuple[list[bytes], dict[str, int]]:
        policy_store, value = context.policy_store, self.entity.value
        field, hashes = HashEntity(entity=self.entity).answer(context, state)
        context.entities.note_series(state)  # The caller is about to look for a backfill.
        return hashes, {
            "list_entries": sum(
                policy_store.remove_from_list(name, field, [value], state) for name in LISTS
            ),
            "sampled_rows": context.learner.forget_entity(hashes, [], state),
        }


class EraseSampledRows(Change[int], kw_only=True):
    """Erase the trees' sampled rows that have these entity hashes or fingerprints."""

    hashes: list[bytes]
    fingerprints: list[int]

    def answer(self, context: Context, state: State) -> int:
        return context.learner.forget_entity(self.hashes, self.fingerprints, state)


class EraseTransactions(Change[list[int]], kw_only=True):
    """Erase those of one shard's `ids` that are an entity's. It answers with their fingerprints."""

    ids: list[str]
    field: str
    hashes: list[bytes]

    def shard(self, shards: Shards) -> int:
        return shards.of(self.ids[0].encode())

    def answer(self, context: Context, state: State) -> list[int]:
        stored = transaction_store.stored_as(SCORED, [id_.encode() for id_ in self.ids], state)
        found, reader = packing.unpack(*stored, state), context.scoring.reader
        theirs = entity_hashes(found, reader.spelled(self.field), reader, context.entities.order)
        is_theirs = [
            any(map((packing.entity_bytes(record) + hashed).__contains__, self.hashes))
            for record, hashed in zip(found.packed, rows_as_bytes(theirs), strict=True)
        ]
        context.scoring.erase(list(compress(found.ids, is_theirs)), state)
        return list(compress(found.headers["fingerprint"].tolist(), is_theirs))


class EraseHistory(Change[int], kw_only=True):
    """Erase the history of the entity with this hash."""

    entity: bytes

    def shard(self, shards: Shards) -> int:
        return shards.of(self.entity)

    def answer(self, context: Context, state: State) -> int:
        return context.entities.erase(self.entity, state)


class EraseAfterMessages(Change[int], kw_only=True):
    """Erase what a shard's messages about an entity, such as its labels, have yet to deliver.

    Messages from one shard to another arrive in order, so the erasure is sent after them.
    """

    sender: int
    hashes: list[bytes]
    fingerprints: list[int]

    def shard(self, shards: Shards) -> int:
        return self.sender

    def answer(self, context: Context, state: State) -> int:
        steps: list[Change[int]] = [EraseHistory(entity=each) for each in self.hashes]
        steps.append(EraseSampledRows(hashes=self.hashes, fingerprints=self.fingerprints))
        sent = [step for step in steps if step.shard(state.shards) not in state.shards.owned]
        for step in sent:
            state.send(step.shard(state.shards), step.event(state.now))
        return len(sent)


AnyErasure = (
    HashEntity
    | EraseFromLearner
    | EraseTransactions
    | EraseHistory
    | EraseSampledRows
    | EraseAfterMessages
)
