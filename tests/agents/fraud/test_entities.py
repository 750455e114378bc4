import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipeline import START, Pipeline, traffic
from trueward.agents.fraud.admin.erasure import EraseHistory
from trueward.agents.fraud.features import entity_table
from trueward.agents.fraud.store.packing import unpack
from trueward.agents.fraud.store.transaction_store import RECORDS
from trueward.models.features import history
from trueward.models.features.rows import number_key
from trueward.models.features.slots import Slots
from trueward.streams.durations import DAY
from trueward.streams.runtime.state import Table


def features(pipeline, id_):
    rows = unpack([id_], pipeline.store.get(RECORDS, [id_.encode()]), pipeline.store).rows
    values = dict(zip(rows.keys.tolist(), rows.values.tolist(), strict=True))
    return {name: values.get(number_key(f"card.{name}")) for name in history.FEATURES}


def test_history_describes_what_came_before():
    pipeline = Pipeline(entities=["card"])
    pipeline.send(
        "transactions",
        {"id": "a", "card": 7, "amount": 10, "time": START - 3600},
        {"id": "other", "card": 8, "amount": 999, "time": START - 60},
        {"id": "b", "card": "7", "amount": "50.0", "time": START},
        {"id": "none", "amount": 1},
    )
    first, second = features(pipeline, "a"), features(pipeline, "b")
    assert (first["count_1h"], first["time_since_last"], first["amount_vs_usual"]) == (
        0,
        None,
        None,
    )
    assert second["count_1h"] == pytest.approx(math.log1p(math.exp(-1)))
    assert second["amount_1d"] == pytest.approx(math.log1p(10 * math.exp(-1 / 24)))
    assert second["amount_vs_usual"] == pytest.approx(math.log(5.1))
    assert second["time_since_last"] == pytest.approx(math.log1p(3600))
    assert set(features(pipeline, "none").values()) == {None}


def test_confirmed_fraud_counts_at_once_and_until_it_is_corrected():
    pipeline = Pipeline(entities=["card"], maturity="30d")
    pipeline.score({"id": "a", "card": "c"})
    for step, label in enumerate([1, 1, 0]):
        pipeline.label("a", label)
        pipeline.score({"id": f"probe{step}", "card": "c"})
        assert features(pipeline, f"probe{step}")["fraud_7d"] == pytest.approx(math.log1p(label))


@pytest.mark.parametrize("future", ["2999-01-01", START + 13 * 3600])
def test_a_time_in_the_future_does_not_stop_the_clock(future):
    pipeline = Pipeline(entities=["card"])
    pipeline.score({"id": "a", "card": "c", "time": future})
    pipeline.wait(DAY)
    pipeline.score({"id": "b", "card": "c"})
    assert features(pipeline, "b")["time_since_last"] == pytest.approx(math.log1p(DAY))


def test_entity_values_are_not_stored_nor_in_stored_dead_letters():
    pipeline = Pipeline(entities=["card"]).train(200)
    assert pipeline.score({"id": "t0", "card": "4111111111999999"}).conflict
    assert "4111111111" not in repr(pipeline.stored()) + repr(pipeline.letters)

    resent = pipeline.letters[0]["event"].replace("t0", "resent").encode()
    pipeline.score(resent)
    pipeline.score({"id": "next", "card": 4111111111999999})
    assert features(pipeline, "next")["count_1h"] == pytest.approx(math.log(2))


@given(st.lists(st.tuples(st.floats(0, 90 * DAY), st.floats(0, 1e6), st.booleans()), min_size=1))
def test_histories_gathered_apart_and_in_any_order_merge_to_the_same(events):
    times, amounts, sides = map(np.array, zip(*events, strict=True))
    changes = history.of_transactions(times, amounts)
    together, apart, merged = history.empty(1), history.empty(2), history.empty(1)
    history.merge(together, np.zeros(len(events), np.intp), changes[np.argsort(times)])
    history.merge(apart, sides.astype(np.intp), changes)
    history.merge(merged, np.zeros(2, np.intp), apart)
    np.testing.assert_allclose(merged, together, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("day", [0, 30])
def test_one_extreme_amount_is_noticed_and_soon_forgotten(day):
    pipeline = Pipeline(entities=["card"])
    pipeline.score({"id": "someone else", "card": "d", "amount": 40})
    pipeline.restart()
    for today in range(day + 31):
        pipeline.score({"id": today, "card": "c", "amount": 1e308 if today == day else 50})
        pipeline.wait(DAY)
    assert not day or features(pipeline, str(day))["amount_vs_usual"] > 50
    assert abs(features(pipeline, str(today))["amount_vs_usual"]) < 0.3


@pytest.mark.parametrize("count", [1, 40])
def test_another_spelling_of_an_entitys_name_is_that_entity(count):
    pipeline = Pipeline(entities=["card"])
    pipeline.send("transactions", *({"id": i, "Card": 4111111111111111111} for i in range(count)))
    assert pipeline.score({"id": 0, " CARD": "4111111111111112"}).conflict
    assert "41111" not in repr(pipeline.letters)
    pipeline.score({"id": "next", "card": "4111111111111111111"})
    assert features(pipeline, "next")["count_1h"] == pytest.approx(math.log1p(count))
    assert all("card." in reason["field"] for reason in pipeline.explain("0")["reasons"])
    assert b"Card" not in pipeline.stored()["fields"]


def test_the_sweep_keeps_going_while_it_finds_idle_entities(monkeypatch):
    pipeline = Pipeline(entities=["card"])
    pipeline.send("transactions", *({"id": i, "card": i} for i in range(3000)))
    pipeline._run(pipeline.processor.entities.write_back)
    pipeline.restart()
    stored = pipeline.store.get_all(Table("entities"))
    keys = list(stored)

    def scan(table, cursor, count):
        if table.name != "entities":
            return 0, {}
        found = {key: stored[key] for key in keys[cursor : cursor + count] if key in stored}
        return (cursor + count) % len(keys), found

    monkeypatch.setattr(pipeline.store, "scan", scan)
    pipeline.wait(121 * DAY)
    assert not stored


def test_idle_entities_that_are_in_memory_go_with_no_scan(monkeypatch):
    pipeline = Pipeline(entities=["card"], retention="3d")
    monkeypatch.setattr(pipeline.store, "scan", lambda table, cursor, count: (0, {}))
    pipeline.send("transactions", *({"id": i, "card": i} for i in range(50)))
    pipeline.wait(2 * DAY)
    pipeline.score({"id": "again", "card": 7})
    pipeline.wait(2 * DAY)
    kept = {pipeline.processor.scoring.reader.hash("card", 7)}
    assert set(pipeline.stored()["entities"]) == kept
    assert set(pipeline.stored()["entities-changelogs"]) == kept
    pipeline.score({"id": "back", "card": 8})
    assert pipeline.explain("back")["history"]["card.time_since_first"] == 0


def test_a_sweep_that_takes_all_the_idle_in_memory_is_over():
    """Or steady traffic would keep it from ever ending, and hold up what expires after it."""
    pipeline = Pipeline(entities=["card"])
    pipeline.send("transactions", *({"id": i, "card": i} for i in range(50)))
    assert not pipeline._run(lambda state: pipeline.processor.entities.sweep(state, state.now))
    assert "entities" not in pipeline.stored()


def test_an_entity_keeps_its_slot_as_the_table_grows_and_hashes_collide():
    slots, random, known = Slots(), np.random.default_rng(0), {}
    for size in (1, 3, 50, 2, 900):
        entities = random.integers(400, size=(size, 2), dtype=np.uint64) << np.uint64(20)
        assert set(slots.find(entities).hashes.tolist()) == known.keys() & entities.ravel().tolist()
        hashes, theirs, owners = slots.assign(entities)
        assert len(set(hashes)) == len(hashes)
        assert (np.append(hashes, np.uint64(0))[owners] == entities).all()
        for entity, slot in zip(hashes.tolist(), theirs.tolist(), strict=True):
            assert known.setdefault(entity, len(known)) == slot
    assert slots.hashes().tolist() == list(known)


@pytest.mark.parametrize("slots", [1, 7, 1000])
def test_a_long_run_gives_the_same_history_as_one_that_keeps_restarting(monkeypatch, slots):
    monkeypatch.setattr(entity_table, "_CACHED_ENTITIES", slots)
    steady, restarted = (Pipeline(entities=["card"], retention="3d") for _ in range(2))
    for day in range(12):
        transactions, labels = traffic(15, seed=day, prefix=f"{day}-")
        erased = steady.processor.scoring.reader.hash("card", transactions[0]["card"])
        for pipeline in (steady, restarted):
            pipeline.send("transactions", *transactions)
            pipeline.send("labels", *labels)
            assert pipeline.call(EraseHistory(entity=erased)) == 1
            pipeline.wait(DAY)
        restarted.restart()
        assert steady.stored()["entities"] == restarted.stored()["entities"]
