"""Recognises a retry of a transaction that was scored while its fields had other roles.

A fingerprint depends on which fields are entities, categorical or ignored. So after those settings
change, a body that seems to differ from the stored one is read again as it was read then. That may
have been with no entity key, or by the rules of format 1.
"""

from collections.abc import Mapping, Sequence
from functools import partial

from trueward.agents.fraud.features import format_1
from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import packing
from trueward.agents.fraud.store.records import SCORED, decisions_of
from trueward.agents.fraud.store.transaction_store import TransactionStore
from trueward.streams.columnar import encode_each
from trueward.streams.events import Event
from trueward.streams.runtime.state import State


class EarlierRoles:
    """Reads events again by each of the earlier settings, to compare their fingerprints."""

    def __init__(
        self,
        settings: Sequence[FraudSettings],
        entity_key: bytes,
        transaction_store: TransactionStore,
    ) -> None:
        self._readers = [
            reader
            for earlier in settings
            for reader in (
                partial(_fingerprints, TransactionReader(earlier, entity_key)),
                partial(_fingerprints, TransactionReader(earlier, b"")),
                partial(format_1.fingerprints, earlier, entity_key),
            )
        ]
        self._transaction_store = transaction_store

    def known(self, ids: Mapping[int, bytes], state: State) -> list[int]:
        """The positions of the ids that may have been scored under earlier roles."""
        known = self._transaction_store.look_up(list(ids.values()), state) if self._readers else {}
        return [i for i, id_ in ids.items() if id_ in known]

    def find_retries(
        self, events: Sequence[Event], doubtful: Sequence[int], state: State
    ) -> dict[int, tuple[bytes, bytes]]:
        """The id and the decision of each doubtful event that is a retry, by its position."""
        retries: dict[int, tuple[bytes, bytes]] = {}
        for reader in self._readers:
            if not (left := [i for i in doubtful if i not in retries]):
                break
            read = reader([events[i] for i in left])
            known = self._transaction_store.look_up([id_ for id_, _ in read.values()], state)
            for j, (id_, fingerprint) in read.items():
                if id_ in known and known[id_][0] == SCORED:
                    header = packing.headers_of([known[id_]])
                    if header["fingerprint"][0] == fingerprint:
                        retries[left[j]] = id_, encode_each(decisions_of([id_], header))[0]
        return retries


def _fingerprints(
    reader: TransactionReader, events: Sequence[Event]
) -> dict[int, tuple[bytes, int]]:
    batch, refusals = reader.read(events)
    read = enumerate(zip(batch.ids, batch.fingerprints.tolist(), strict=True))
    return {i: found for i, found in read if i not in refusals}
