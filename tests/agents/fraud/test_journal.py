"""The journal changes what is stored and when, and never what anybody reads."""

import numpy as np
import pytest

from tests.pipeline import START, encode
from tests.sharded import Workers
from trueward.agents.fraud.admin.entity import GetEntity
from trueward.agents.fraud.admin.erasure import EraseEntity
from trueward.agents.fraud.admin.inspection import explain_all
from trueward.agents.fraud.features import entity_table, journal
from trueward.agents.fraud.features.windows import SNAPSHOTS
from trueward.agents.fraud.store import transaction_store
from trueward.streams.durations import DAY
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards

SETTINGS = {"entities": ["card", "shop"], "retention": "3d"}
JOURNALS = "entity-journal", "entity-journal-changelogs"


class Deployment(Workers):
    """Three shards, with one worker for all of them or one for each."""

    def __init__(self, workers=1):
        super().__init__(3, **SETTINGS)
        self.rebalance(workers)

    def rebalance(self, workers):
        owned = [{0, 1, 2}] * 3 if workers == 1 else [{0}, {1}, {2}]
        self.shards = [Shards(3, frozenset(shards)) for shards in owned]
        self.restart()
        self.processors = self.processors[:workers] * (3 // workers)

    def send(self, kind, *events):
        if not self.shards[0].owns_all:
            return super().send(kind, *events)
        return self._process(0, [Event(kind, encode(event), self.now) for event in events])

    def features(self, ids):
        return transaction_store.read([id_.encode() for id_ in ids], self.store).rows.values

    @property
    def journalled(self):
        return sum(len(self.store.held(name)) for name in JOURNALS)


def payments(random, first, count, now):
    return [
        {"id": f"t{n}", "card": int(random.integers(60)), "shop": int(random.zipf(2) % 9)}
        | {"amount": round(random.lognormal(3), 2), "time": now - int(random.integers(3600))}
        for n in range(first, first + count)
    ]


def live(seed):
    """Batches of all sizes, with labels, restarts, rebalances and waits between them."""
    random, deployment, sent, longest = np.random.default_rng(seed), Deployment(), [], 0
    for _ in range(25):
        batch = payments(random, len(sent), random.choice([1, 3, 90]), deployment.now)
        deployment.send("transactions", *batch)
        sent += [payment["id"] for payment in batch]
        labelled = random.choice(sent, random.choice([1, 40])).tolist()
        deployment.send("labels", *({"id": i, "label": int(random.integers(2))} for i in labelled))
        longest = max(longest, deployment.journalled)
        if random.random() < 0.4:
            deployment.rebalance(random.choice([1, 1, 3]))
        if random.random() < 0.4:
            deployment.wait(float(random.choice([0, 60, 0.51 * DAY])))
    return deployment.features(sent), longest


@pytest.mark.parametrize(
    ("seed", "changes", "cached"), [(0, 10**6, 999), (1, 700, 999), (2, 999, 66)]
)
def test_features_are_the_same_with_and_without_it(monkeypatch, seed, changes, cached):
    expected, journalled = live(seed)
    assert not journalled
    monkeypatch.setattr(journal, "FEWEST_ENTITIES", 20)
    monkeypatch.setattr(journal, "MOST_CHANGES", changes)
    monkeypatch.setattr(entity_table, "_CACHED_ENTITIES", cached)
    found, journalled = live(seed)
    assert journalled
    np.testing.assert_array_equal(found, expected)


@pytest.fixture
def busy():
    deployment = Deployment()
    alike = {"shop": "s", "amount": 7.25, "time": 1.7e9}
    made = ({"id": f"t{n}", "card": n % 150} | alike for n in range(300))
    deployment.send("transactions", *made)
    assert deployment.journalled and not deployment.store.held("entities")
    return deployment


def test_an_entitys_page_shows_what_only_the_journal_has(busy):
    page = busy.call(GetEntity, field="shop", value="s")
    assert (page["transactions"], page["amount"]) == (300, 300 * 7.25)
    assert {linked["transactions"] for linked in page["linked"]} == {2}
    assert busy.call(GetEntity, field="shop", value="unknown") is None


def test_an_erasure_leaves_no_journal(busy):
    busy.store.require_whole = lambda: None
    busy.call(EraseEntity, entity={"field": "card", "value": 1})
    assert not busy.journalled
    busy.rebalance(1)
    assert busy.call(GetEntity, field="card", value="1") is None
    assert busy.call(GetEntity, field="shop", value="s")["transactions"] == 298


def test_it_empties_once_batches_are_small(busy):
    for n in range(journal._QUIET_TIMERS // 4 + 2):  # A wait is four timers.
        busy.send("transactions", {"id": f"u{n}", "card": 1, "shop": "s"})
        busy.wait()
    assert not busy.journalled and len(busy.store.held("entities")) == 151


def test_entities_that_were_never_written_back_expire_after_a_long_stop(busy):
    busy.now = START + 4 * DAY
    busy.rebalance(1)
    busy.wait()
    assert not busy.journalled
    assert not any(map(busy.store.held, ("entities", "entities-changelogs", "entity-snapshots")))


def large_batch(deployment, first, **fields):
    made = ({"id": f"t{n}", "card": n, "time": 1.7e9 + n} for n in range(first, first + 300))
    deployment.send("transactions", *(payment | fields for payment in made))


def test_an_expired_entity_stays_gone_though_the_clock_had_jumped(monkeypatch):
    monkeypatch.setattr(journal, "_MOST_ENTRIES", 2)
    deployment = Deployment()
    for first, days, shop in (0, 0, "gone"), (300, 10, "other"), (600, 0, "gone"):
        deployment.now = START + days * DAY
        large_batch(deployment, first, shop=shop)
    deployment.wait(4 * DAY)
    deployment.rebalance(1)
    deployment.send("transactions", {"id": "next", "shop": "gone", "time": 1.7e9 + 900})
    history = explain_all(deployment.settings, deployment.store, 3, [b"next"])
    assert [each["history"]["shop.count_1h"] for each in history.values()] == [1]


def test_a_reader_counts_nothing_twice_while_the_owner_writes_back(monkeypatch):
    deployment = Deployment()
    store, write_back = deployment.store, deployment.processors[0].entities.write_back
    large_batch(deployment, 0, shop="s")
    deployment._run(0, write_back)
    large_batch(deployment, 300, shop="s")
    large_batch(deployment, 600, shop="s")

    def get(table, keys, get=store.get):
        if table == SNAPSHOTS:
            deployment._run(0, write_back)
        return get(table, keys)

    monkeypatch.setattr(store, "get", get)
    assert deployment.call(GetEntity, field="shop", value="s")["transactions"] == 900


def test_a_restart_writes_nothing_back(busy, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_ENTRIES", 2)  # The one batch is in three shards.
    busy.rebalance(1)
    busy.wait()
    assert not busy.store.held("entities")
