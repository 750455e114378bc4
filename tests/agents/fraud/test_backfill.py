"""A new entity, feature or rule gets the history that it would have had from the start."""

import json

import numpy as np
import pytest

from tests.pipeline import Pipeline, encode
from trueward.agents.fraud.admin.changes import SetPolicy
from trueward.agents.fraud.admin.erasure import Entity, EraseEntity
from trueward.agents.fraud.features import gaps
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import MemoryStore, State

FAILED = "card.count_1d[status=failed]"
NEVER = {"review_above": 1, "decline_above": 1}


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(gaps, "_IDS_PER_STEP", 50)


def payment(i):
    """One card and one device have more than a series holds singly."""
    body = {"id": i, "time": 1.8e9 - 9000 + i, "amount": 1 + i % 7, "country": "NZ"}
    body |= {"device": f"laptop-{i % 9 // 8}", "status": "ok" if i % 5 == 4 else "failed"}
    return body | ({"card": f"c{i % 11 // 10}"} if i % 13 != 12 else {})


def send(pipelines, first, end, kind="transactions", make=payment):
    for pipeline in pipelines:
        for start in range(first, end, 50):
            pipeline.send(kind, *map(make, range(start, min(start + 50, end))))
            pipeline.now += 2


def label(pipelines, first, end, value):
    send(pipelines, first, end, "labels", lambda i: {"id": i, "label": value})


def step(pipeline):
    return pipeline._run(pipeline.processor.on_timer)


def probe(pipeline, id_="probe"):
    pipeline.score(payment(0) | {"id": id_, "time": 1.8e9})
    history = pipeline.explain(id_)["history"]
    # These end inside a bucket, whose edges depend on the order of arrival.
    return {name: value for name, value in history.items() if not name.endswith("_1h")}


def rule_on(field):
    return [{"name": "r", "then": "review", "when": [{"field": field, "op": "<", "value": 0}]}]


@pytest.mark.parametrize("before", [[], ["card"]])
@pytest.mark.parametrize("entities", [["card", "device"], ["device", "card", "card+country"]])
def test_a_new_entity_counts_each_once_through_restarts_labels_and_traffic(before, entities):
    settings = {"features": ["card.distinct_device_1d"]} if before else {}
    grown = Pipeline(entities=before, **settings, **NEVER)
    whole = Pipeline(entities=entities, **NEVER)
    send(both := (grown, whole), 0, 700)
    label(both, 0, 400, 1)
    grown.restart(entities=entities, **NEVER)
    shares = []
    for n in range(6):
        assert step(grown)
        shares.append(grown.model()["backfill"]["done"])
        send(both, 700 + 20 * n, 720 + 20 * n)
        label(both, 70 * n, 70 * n + 10, 0)
        label(both, 500 + 20 * n, 520 + 20 * n, 1)
        grown.restart()
    grown.wait(1)
    label(both, 690, 700, 1)
    assert shares == sorted(set(shares)) and grown.model()["backfill"] is None
    assert probe(grown) == pytest.approx(probe(whole), rel=1e-4)
    assert grown.explain("3")["inputs"] == whole.explain("3")["inputs"]
    assert b"laptop" not in repr(grown.stored()).encode()


def test_a_rule_s_series_gets_what_came_before_it_and_while_it_was_off():
    late, whole = both = [Pipeline(entities=["card"], **NEVER) for _ in range(2)]
    whole.set(rules=rule_on(FAILED))
    for n, rules in enumerate([rule_on(FAILED), [], rule_on(FAILED)]):
        send(both, 400 * n, 400 * n + 400)
        step(late.set(rules=rules))
    late.wait(1)
    assert probe(late) == pytest.approx(probe(whole), rel=1e-4) and probe(late)[FAILED] > 700


def test_a_rewritten_record_keeps_its_decision_reasons_label_and_expiry():
    pipeline = Pipeline().train(300)
    pipeline.send("labels", {"id": "t7", "label": 1, "source": "chargeback"})
    before = [pipeline.explain(f"t{i}") for i in (7, *range(250, 300))]
    pipeline.now += 100
    pipeline.restart(entities=["country"])
    assert pipeline.explain("t7")["inputs"]["country"] == "***"
    pipeline.wait(1)
    for old in before:
        new = pipeline.explain(old["id"])
        assert new["inputs"].pop("country").startswith("keyed-hash:")
        del old["inputs"]["country"]
        old["reasons"] = [reason for reason in old["reasons"] if reason["field"] != "country"]
        assert new == old
    pipeline.wait(pipeline.settings.retention)
    assert not {"transactions", "layouts"} & pipeline.stored().keys()


@pytest.mark.parametrize("steps", [0, 1, 9])
def test_a_new_entity_is_erased_wherever_the_backfill_has_got_to(steps):
    pipeline = Pipeline(entities=["card"])
    send([pipeline], 0, 180)
    pipeline.restart(entities=["card", "device"])
    for _ in range(steps):
        step(pipeline)
    erased = pipeline.call(EraseEntity(entity=Entity(field="Device", value="laptop-1")))
    pipeline.wait(1)
    assert erased["transactions"] == 20 and pipeline.explain("8") is None
    pipeline.score(payment(8) | {"time": 1.8e9})
    history = pipeline.explain("8")["history"]
    others = sum(payment(i).get("card") == "c0" for i in range(180) if i % 9 != 8)
    assert (history["device.count_1d"], history["card.count_1d"]) == (1, others + 1)


def test_erasing_drops_rows_that_were_sampled_before_the_field_was_an_entity():
    pipeline = Pipeline(entities=["card"])
    send([pipeline], 0, 180)
    label([pipeline], 0, 180, 0)
    pipeline.restart(entities=["card", "device"])
    pipeline.wait(1)
    erased = pipeline.call(EraseEntity(entity=Entity(field="device", value="laptop-1")))
    assert erased["sampled_rows"] == erased["transactions"] == 20


def test_old_look_ups_name_each_entity_whatever_the_order_since():
    body, names = {"a": "x", "b": "y", "c": "z"}, []
    reference = Pipeline(entities=list(body))
    reference.score(body | {"id": 0})
    masks, pipeline = reference.explain("0")["inputs"], Pipeline()
    for n, order in enumerate(["ab", "ba", "bc", "cab"]):
        pipeline.restart(entities=list(order), ignore=set(body) - set(order))
        pipeline.send("transactions", body | {"id": n}, {"id": f"b{n}", "b": "y"})
        names.append(order)
        pipeline.wait(1)
    for n, order in enumerate(names):
        assert pipeline.explain(str(n))["inputs"] == {field: masks[field] for field in order}
        assert pipeline.explain(f"b{n}")["inputs"] == {"b": masks["b"]}


def test_windows_are_filled_at_the_first_start_on_data_that_has_none():
    old, whole = both = [Pipeline(entities=["card", "device"], **NEVER) for _ in range(2)]
    send(both, 0, 400)
    label(both, 0, 30, 1)
    for table in ("backfill", "entity-snapshots", "entities-changelogs"):
        del old.store._tables[table]
    old.restart()
    old.wait(1)
    assert probe(old) == pytest.approx(probe(whole), rel=1e-4)


class ShardedStore(MemoryStore):
    def get(self, table, keys):
        return super().get(self._named(table), keys)

    def get_all(self, table):
        return super().get_all(self._named(table))

    def commit(self, writes):
        super().commit({self._named(table): changes for table, changes in writes.items()})

    @staticmethod
    def _named(table):
        return table if table.shard is None else table._replace(name=str(tuple(table)))


def test_shards_that_change_hands_carry_on_where_they_were():
    store, found = ShardedStore(), Pipeline(entities=["card", "device"], **NEVER)

    def run(settings, owned, events=None):
        shards = Shards(2, frozenset(owned))
        processor, state = (
            FraudProcessor(settings, b"key", store, shards),
            State(store, shards, now),
        )
        processor.process(events, state) if events else processor.on_timer(state)
        store.commit(state.writes)
        for shard, messages in state.messages.items():
            run(settings, {shard}, messages)

    now = found.now
    for start in range(0, 600, 100):
        events = [Event("transactions", encode(payment(i)), now) for i in range(start, start + 100)]
        run(FraudSettings(entities=["card"]), {0, 1}, events)
    for owned in [{0}, {1}, {0, 1}, {1}, {0}] * 4:
        run(found.settings, owned)
    assert gaps.progress(store, 2) is None
    event = Event("transactions", encode(payment(0) | {"id": "p", "time": 1.8e9}), now)
    run(found.settings, {0, 1}, [event])
    send([found], 0, 600)
    expected, found.store = probe(found), store
    history = found.explain("p")["history"]
    assert len(history) > 10
    for name in ("device.count_1d", "device.decayed_count_7d", "card.count_1d"):
        assert history[name] == pytest.approx(expected[name], rel=1e-4)


def test_only_the_shadow_learns_from_its_own_features():
    feature, random = "card.count_1h[status=failed]", np.random.default_rng(0)
    pipeline = Pipeline(entities=["card"]).set(shadow={"features": [feature]})
    without = Pipeline(entities=["card"]).set(shadow={})
    for start in range(0, 800, 100):
        ids, frauds = range(start, start + 100), (random.random(100) < 0.3).tolist()
        for each in (pipeline, without):
            # The first of a card's two transactions tells what the second is.
            status = [{"status": "failed" if fraud else "ok"} for fraud in frauds]
            each.send("transactions", *({"id": f"a{i}", "card": i} | status[i % 100] for i in ids))
            each.send("transactions", *({"id": i, "card": i} for i in ids))
            each.send("labels", *({"id": i, "label": int(frauds[i % 100])} for i in ids))
            each.restart()
    seen = [pipeline.explain(str(i)) for i in ids]
    assert [found["shadow"]["score"] > 0.5 for found in seen] == frauds
    assert [found["score"] for found in seen] == [without.explain(str(i))["score"] for i in ids]
    assert feature not in json.dumps(pipeline.model())
    refusal = pipeline.call(SetPolicy(parts={"shadow": {"features": ["shop.count_1h"]}}))
    assert "not an entity" in refusal.cause


@pytest.mark.parametrize("sku", ["laptop", 7654321])
def test_an_entity_inside_a_list_is_recovered_and_leaves_no_value(sku):
    grown, whole = both = Pipeline(), Pipeline(entities=["items.sku"])
    send(both, 0, 5, make=lambda i: {"id": i, "Items": [{"SKU": sku}]})
    grown.restart(entities=["items.sku"])
    assert str(sku) not in str(grown.explain("1"))
    grown.wait(1)
    assert whole.explain("1")["inputs"].items() <= grown.explain("1")["inputs"].items()
    assert "***" not in grown.explain("1")["inputs"].values()
    assert grown.call(EraseEntity(entity=Entity(field="items.sku", value=sku)))["histories"] == 1
