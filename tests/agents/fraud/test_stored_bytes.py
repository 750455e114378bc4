"""Records take few bytes in any size of batch, lose nothing, and leave nothing behind."""

import numpy as np
import pytest

from benchmarks.memory import PARTS, STORED
from benchmarks.payments import payments
from tests.pipeline import Pipeline
from trueward.agents.fraud.admin.erasure import EraseEntity
from trueward.agents.fraud.features.encoding import FieldReaders, RowEncoder
from trueward.agents.fraud.store.layouts import LAYOUTS
from trueward.agents.fraud.store.records import HEADER, SCORED, Records, as_kept
from trueward.agents.fraud.store.transaction_store import PackedStore, read
from trueward.streams.durations import DAY
from trueward.streams.runtime import timers
from trueward.streams.runtime.queue_pages import FULL
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State

ENTRY_BYTES = 60
"""What Redis adds to a key and a value, with the rounding of their sizes."""


def bytes_each(batch, count=19 * FULL):
    pipeline, sent = Pipeline(learner="response-aware"), list(payments(count))
    for some in (sent[start : start + batch] for start in range(0, count, batch)):
        pipeline.now += 0.7318
        pipeline.send("transactions", *(payment for payment, _ in some))
        pipeline.send("labels", *({"id": p["id"], "label": fraud} for p, fraud in some))
    assert pipeline.model()["model_version"] >= count // batch
    tables = [pipeline.stored().get(table, {}) for part in STORED for table in PARTS[part]]
    return sum(len(k) + len(v) + ENTRY_BYTES for t in tables for k, v in t.items()) / count


def test_a_batch_of_one_costs_no_more_than_a_large_one_while_the_model_changes():
    singly, together = bytes_each(1), bytes_each(200)
    assert singly < 380
    assert singly < together + 15


def odd_fields(random):
    numbers = [0, -0.0, 1, -7, 0.1, 19.99, 1e-30, -1e29, 2**25, 2**24 + 1, random.normal(), None]
    texts = ["US", "shop_", f"shop_{random.integers(99)}", "a\0b", "é" * 70, "😀" * 64, "x" * 63]
    texts += ["x" * 64, "x" * 65, "ann@example.org", "4111111111111111", "A&B", "007", "Two Words"]
    values = [*numbers, *texts, random.bytes(6).hex()]
    names = random.permutation(300)[: random.choice([0, 3, 40])]
    return {f"f{name}": values[random.integers(len(values))] for name in names}


def odd_records(random, batch):
    encoder, size = RowEncoder(FieldReaders(b"key" * (batch % 2), ["f1"], ["f2"])), 50
    for _ in range(size):
        encoder.add(odd_fields(random))
    rows, _, _, texts = encoder.finish()
    noise = random.integers(256, size=(size, HEADER.itemsize), dtype=np.uint8)
    headers = (noise * (random.random(noise.shape) < random.random((size, 1)))).view(HEADER)[:, 0]
    headers["kind"], headers["entity_count"] = SCORED, 1
    headers["score"][::2] = random.random(size // 2).round(10)
    headers["time"][::2] = headers["scored_at"][::2] - 5.0
    slopes = random.choice([0, -np.inf, 0.3, 0.31, -1e-9], len(rows.keys)).astype(np.float32)
    ids = [b"%d/%d" % (batch, i) for i in range(size)]
    entities = random.integers(2**64, size=(size, 1), dtype=np.uint64)
    sources = random.choice(["", "analyst", "chargeback", "a", "ü" * 64], size).tolist()
    return Records(ids, headers, entities, rows, slopes, [], texts, sources)


def test_any_header_cell_and_text_comes_back_exactly():
    random, store = np.random.default_rng(0), MemoryStore()
    made = [odd_records(random, batch) for batch in range(30)]
    for batch, records in enumerate(made):
        if batch % 20 == 0:
            packed = PackedStore(store, store.shards)
        packed.add(records, np.sin(records.rows.values), state := State(store, store.shards, 1.0))
        store.commit(state.writes)
    for records in made:
        packed.save(packed.find(records.ids, state), state)
        found = packed.find(records.ids, state)
        assert (found.texts, found.sources) == (records.texts, records.sources)
        sent = records.headers, records.entities, *records.rows, as_kept(records.slopes)
        back = found.headers, found.entities, *found.rows, found.slopes
        assert [array.tobytes() for array in back] == [array.tobytes() for array in sent]


def send_as(pipeline, card, motto):
    for n in range(20):
        pipeline.score({"id": f"{card}{n}", "card": card, "motto": motto, "shop": "Corner"})


def layouts_of(pipeline):
    return b"".join(pipeline.stored().get("layouts", {}).values())


@pytest.mark.parametrize("restarts", [False, True])
def test_a_shared_text_goes_with_the_last_transaction_that_has_it(restarts):
    pipeline = Pipeline(entities=["card"])
    for card, motto in (("a", "Zebedee"), ("b", "Zebedee"), ("c", "Quillon")):
        send_as(pipeline, card, motto)
    if restarts:
        pipeline.restart()
    pipeline.call(EraseEntity.read({"entity": {"field": "card", "value": "a"}}))
    assert b"Zebedee" in layouts_of(pipeline)
    assert pipeline.explain("b19")["inputs"]["motto"] == "Zebedee"
    send_as(pipeline, "b", "Zebedee")
    pipeline.call(EraseEntity.read({"entity": {"field": "card", "value": "b"}}))
    assert b"Zebedee" not in layouts_of(pipeline)
    assert {"Quillon", "Corner"} <= set(pipeline.explain("c19")["inputs"].values())


def test_a_layout_of_another_owner_is_told_of_an_erasure():
    pipeline = Pipeline()
    send_as(pipeline, "a", "Zebedee")
    elsewhere = Shards(1, frozenset())
    state = State(pipeline.store, elsewhere, pipeline.now)
    PackedStore(pipeline.store, elsewhere).erase([b"a%d" % n for n in range(20)], state)
    assert not any("layouts" in table.name for table in state.writes)
    assert b"Zebedee" in layouts_of(pipeline)
    pipeline._run(lambda owners: pipeline.processor.process(state.messages[0], owners))
    assert b"Zebedee" not in layouts_of(pipeline)


def test_a_value_that_becomes_an_entity_leaves_the_layouts():
    pipeline = Pipeline()
    send_as(pipeline, "a", "Zebedee")
    pipeline.restart(entities=["motto"])
    pipeline.wait(1)
    assert b"Zebedee" not in layouts_of(pipeline)
    assert pipeline.explain("a19")["inputs"]["shop"] == "Corner"


def test_a_layout_lasts_as_long_as_its_last_record():
    pipeline = Pipeline(retention="100d")
    send_as(pipeline, "a", "Zebedee")
    pipeline.wait(DAY / 2)
    send_as(pipeline, "b", "Quillon")
    pipeline.wait(50 * DAY)
    pipeline.score({"id": "later"})
    pipeline.wait(49.75 * DAY)
    assert not pipeline.explain("a19")
    assert pipeline.explain("b19")["inputs"]["motto"] == "Quillon"
    pipeline.wait(DAY / 4)
    assert len(pipeline.stored()["layouts"]) == len(pipeline.stored()["transactions"]) == 1


def test_keys_that_share_a_page_fall_due_each_at_its_own_time_and_keep_their_places():
    store = MemoryStore()
    queue, keys = timers.TimerQueue("q", store, store.shards), [b"%d\0" % n for n in range(200)]
    for now, key in enumerate(keys):
        queue.add(state := State(store, store.shards, now + 0.1), [key])
        assert queue.take(state, now - 9.5) == keys[max(now - 10, 0) : max(now - 9, 0)]
        store.commit(state.writes)
    assert queue.count(store, 195) == 5
    held = timers.read_pages(store, "q", 0, timers.pages(store, "q", 0))
    assert list(held) == [(191.1, [b""] * 62 + keys[190:192]), (199.1, keys[192:])]


@pytest.mark.parametrize("news", [{"motto": "Quillon"}, {"motto": "Zebedee", "age": 40}])
def test_a_record_is_not_read_before_its_layout_has_caught_up(news):
    """On a Cluster, one commit reaches each primary at its own moment."""
    pipeline = Pipeline()
    send_as(pipeline, "a", "Zebedee")
    earlier = pipeline.stored()["layouts"]
    pipeline.send("transactions", *({"id": n, "card": "a"} | news for n in range(20)))
    assert pipeline.stored()["layouts"].keys() == earlier.keys()
    pipeline.store.commit({LAYOUTS: earlier})
    assert read([b"a0", b"19", b"a19"], pipeline.store).ids == [b"a0", b"a19"]
