"""Recognises a retry of a transaction that was scored while its fields had other roles.

A fingerprint depends on which fields are entities, categorical or ignored. So after those settings
change, a body that seems to differ from the stored one is read again as it was read then.
"""

from collections.abc import Mapping, Sequence

from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import packing
from trueward.agents.fraud.store.records import SCORED, decisions_of
from trueward.agents.fraud.store.transaction_store import TransactionStore
from trueward.streams.columnar import encode_each
from trueward.streams.events import Event
from trueward.streams.runtime.state import State


class EarlierRoles:
    def __init__(
        self,
        settings: Sequence[FraudSettings],
        entity_key: bytes,
        transaction_store: TransactionStore,
    ) -> None:
        self._readers = [TransactionReader(earlier, entity_key) for earlier in settings]
        self._transaction_store = transaction_store

    def known(self, ids: Mapping[int, bytes], state: State) -> list[int]:
        """The positions of the ids that may have been scored under earlier roles."""
        known = self._transaction_store.look_up(list(ids.values()), state) if self._readers else {}
        return [i for i, id_ in ids.items() if id_ in known]

    def find_retries(
        self, events: Sequence[Event], doubtful: Sequence[int], state: State
    ) -> dict[int, tuple[bytes, bytes]]:
        """The id and the decision of each doubtful event that is a retry, by its position."""
        retries = {}
        for reader in self._readers if doubtful else ():
            batch, refusals = reader.read([events[i] for i in doubtful])
            known = self._transaction_store.look_up(batch.ids, state)
            for j, id_ in enumerate(batch.ids):
                if j not in refusals and id_ in known and known[id_][0] == SCORED:
                    header = packing.headers_of([known[id_]])
                    if header["fingerprint"][0] == batch.fingerprints[j]:
                        retries[doubtful[j]] = id_, encode_each(decisions_of([id_], header))[0]
        return retries
