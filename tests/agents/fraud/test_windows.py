"""History features against a reference that looks through every earlier transaction."""

import math
from bisect import bisect_right

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.pipeline import START, Pipeline, encode
from trueward.agents.fraud.admin.erasure import EraseEntity
from trueward.agents.fraud.features import names, windows
from trueward.agents.fraud.learning.seeding import entity_seeds
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.store.packing import unpack
from trueward.agents.fraud.store.transaction_store import RECORDS
from trueward.streams.durations import DAY
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State

PAST = START - 100 * DAY


def rule(field, op, value, name="r"):
    return {"name": name, "when": [{"field": field, "op": op, "value": value}], "then": "decline"}


def records(pipeline, ids):
    ids = [str(id_).encode() for id_ in ids]
    return unpack(ids, pipeline.store.get(RECORDS, ids), pipeline.store)


def read(pipeline, name, ids):
    return names.parse(name, pipeline.settings).read(records(pipeline, ids).rows)


def send(pipeline, events, size):
    for start in range(0, len(events), size):
        pipeline.send("transactions", *events[start : start + size])


def kilometres(a, b):
    """By the angle between two vectors, which the product does not use."""

    def vector(event):
        lat, lon = np.radians([event["lat"], event["lon"]])
        return np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    u, v = vector(a), vector(b)
    return 6371.0088 * np.arctan2(np.linalg.norm(np.cross(u, v)), u @ v)


def reference(event, earlier, frauds):
    def known(field, events):
        return [e[field] for e in events if e.get(field) is not None]

    def within(seconds, own=True):
        return [e for e in past if e["time"] > event["time"] - seconds] + [event] * own

    theirs = [e for e in earlier if e["card"] == event["card"]]
    past = sorted((e for e in theirs if e["time"] <= event["time"]), key=lambda e: e["time"])
    amounts, before = (known("amount", within(3600, own)) for own in (True, False))
    declined = [e for e in within(3600, False) if (e["amount"] or 0) > 900]
    fraud = [e for e in within(DAY, False) if e["id"] in frauds]
    bad_shops = {e["shop"] for e in earlier if e["id"] in frauds}
    last, placed = past[-1] if past else {}, [e for e in past if e["lat"] is not None]
    moved = kilometres(event, placed[-1]) if placed and event["lat"] is not None else None
    return {
        "count_5m": len(within(300)),
        "count_1d": len(within(DAY)),
        "amount_1h": sum(amounts) if amounts else None,
        "mean_amount_1h": np.mean(amounts) if amounts else None,
        "max_amount_1h": max(amounts, default=None),
        "amount_vs_mean_1h": (event["amount"] and before and event["amount"] / np.mean(before))
        or None,
        "sum_items_1h": sum(known("items", within(3600))),
        "max_items_5m": max(known("items", within(300))),
        "distinct_shop_5m": len(set(known("shop", within(300)))),
        "distinct_status_1h": len(set(known("status", within(3600)))),
        "count_1h[status=failed]": sum(e["status"] == "Failed" for e in within(3600)),
        "share_1h[items=2]": np.mean([e["items"] == 2 for e in within(3600)]),
        "count_1h[declined]": len(declined),
        "distinct_shop_1h[declined]": len(set(known("shop", declined))),
        "fraud_1d": len(fraud),
        "fraud_share_1d": len(fraud) / len(within(DAY, False)) if within(DAY, False) else None,
        "linked_fraud_shop_1h": len(bad_shops.intersection(known("shop", within(3600)))),
        "new_shop": event["shop"] and event["shop"] not in known("shop", theirs),
        "previous_amount": last.get("amount"),
        "time_since_last": event["time"] - last["time"] if past else None,
        "time_since_first": event["time"] - (past or [event])[0]["time"],
        "distance_lat": moved,
        "speed_lat": moved and moved * 3600 / max(event["time"] - placed[-1]["time"], 1),
    }


EVENT = st.fixed_dictionaries(
    {
        "card": st.sampled_from("ab"),
        "shop": st.sampled_from([*"wxyz", None]),
        "time": st.sampled_from([0, 1, 299, 300, 301, 600, 3600, 3900, DAY]).map(PAST.__add__),
        "amount": st.sampled_from([None, 0.01, 19.99, 333.33, 1000.01]),
        "items": st.integers(-2, 3),
        "status": st.sampled_from(["Failed", "paid", None]),
        "lat": st.sampled_from([None, -33.87, 51.5]),
        "lon": st.sampled_from([151.21, -0.125]),
    }
)
FEATURES = list(
    reference(
        {"card": 0, "time": 0, "items": 0} | dict.fromkeys(["amount", "shop", "status", "lat"]),
        [],
        set(),
    )
)
ROLES = {"entities": ["card", "shop"], "coordinates": ["lat,lon"]}


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(EVENT, st.integers(0, 3)), min_size=1, max_size=17), st.integers(1, 9))
def test_every_feature_is_exact_in_any_order_and_in_batches_of_any_size(drawn, size):
    events = [event | {"id": i} for i, (event, _) in enumerate(drawn)]
    pipeline = Pipeline(**ROLES, features=[f"card.{name}" for name in FEATURES])
    pipeline.set(
        rules=[rule("amount", ">", 900)],
        thresholds={"by": "score", "review_above": 1, "decline_above": 1},
    )
    expected, frauds = [], set()
    for start in range(0, len(events), size):
        pipeline.send("transactions", *(batch := events[start : start + size]))
        expected += [reference(event, events[: event["id"]], frauds) for event in batch]
        for event in batch:  # Unlabelled, honest, fraud, or fraud and then corrected.
            for label in ([], [0], [1], [1, 0])[fate := drawn[event["id"]][1]]:
                pipeline.label(event["id"], label)
            frauds |= {event["id"]} if fate == 2 else set()
        if start % 2:
            pipeline.restart()
    for name in FEATURES:
        wanted = np.array([row[name] for row in expected], float)
        found = read(pipeline, f"card.{name}", range(len(events)))
        np.testing.assert_allclose(
            found, wanted, rtol=1e-5, atol=1e-2 * ("_lat" in name), err_msg=name
        )


def test_a_rule_on_any_window_works_at_once_on_what_came_before_it():
    pipeline = Pipeline(entities=["card"])
    events = [{"id": i, "card": "c", "time": PAST + 240 * i} for i in range(15)]
    send(pipeline, events[:8], 1)
    pipeline.set(rules=[rule("card.count_55m", ">", 10)])
    decisions = [pipeline.score(event)["decision"] for event in events[8:]]
    assert decisions == ["approve"] * 2 + ["decline"] * 5
    assert pipeline.explain("14")["history"]["card.count_55m"] == 14
    quiet = {"id": "quiet", "card": "c", "time": events[-1]["time"] + 74 * 60}
    assert pipeline.score(quiet)["decision"] == "approve"

    pipeline.set(rules=[]).send("labels", *({"id": i, "label": i % 2} for i in range(15)))
    fields = {feature["field"] for feature in pipeline.model()["features"]}
    assert {"card.count_1h", "card.decayed_count_1h"} <= fields and "card.count_55m" not in fields


@pytest.mark.parametrize("limit", [1000, 0.3, 99999.99])
def test_sums_are_compared_to_the_cent(limit):
    pipeline = Pipeline(entities=["card"]).set(rules=[rule("card.amount_1d", ">", limit)])
    third = round(limit / 3, 2)
    amounts = third, third, round(limit - 2 * third, 2), 0.01
    events = [{"id": i, "card": "c", "amount": amount} for i, amount in enumerate(amounts)]
    assert [d["decision"] for d in pipeline.send("transactions", *events)][2:] == [
        "approve",
        "decline",
    ]


@pytest.mark.parametrize("size", [1, 7, 300])
def test_a_decline_counts_for_the_next_transaction_in_its_batch(size):
    pipeline = Pipeline(entities=["card"]).set(rules=[rule("card.count_25s[declined]", "<", 1)])
    count = 30 if size == 1 else 300
    send(pipeline, [{"id": i, "card": "c", "time": PAST + 10 * i} for i in range(count)], size)
    assert read(pipeline, "card.count_25s[declined]", range(count)).tolist() == [0, 1, 1] * (
        count // 3
    )


def test_no_feature_depends_on_its_own_transactions_decision():
    never = {"field": "card.time_since_first[declined]", "op": "missing"}
    pipeline = Pipeline(entities=["card"]).set(rules=[rule("x", ">", 0) | {"when": [never]}])
    decisions = pipeline.send("transactions", *({"id": i, "card": "c"} for i in range(3)))
    assert [d["decision"] for d in decisions] == ["decline", "approve", "approve"]


def test_two_spellings_share_a_series_and_a_field_is_not_the_filter_of_its_name():
    features = ["card.sum_Fraud_1h", "card.mean_fraud_1h", "card.fraud_1h"]
    pipeline = Pipeline(entities=["card"], features=features)
    pipeline.send("transactions", *({"id": i, "card": "c", "fraud": i} for i in (1, 5)))
    assert [pipeline.explain("5")["history"][name] for name in features] == [6, 3, 0]


def busy(count, seed=0):
    random = np.random.default_rng(seed)
    times = PAST + (random.exponential(20, count) * random.choice([0.01, 2], count)).cumsum()
    amounts, cards = random.lognormal(3, 1, count).round(2), random.integers(count, size=count)
    columns = zip(times.tolist(), amounts.tolist(), cards.tolist(), strict=True)
    return [
        {"id": i, "shop": "s", "time": t, "amount": a, "card": c}
        for i, (t, a, c) in enumerate(columns)
    ]


def test_a_busy_entity_is_within_the_stated_error_and_size():
    spans = {"10m": 600, "6h": 6 * 3600, "3d": 3 * DAY}
    features = [f"shop.{a}_{w}" for a in ("count", "amount", "distinct_card") for w in spans]
    pipeline, events = Pipeline(entities=["shop", "card"], features=features), busy(20_000)
    send(pipeline, events, 1000)
    times, asked = [event["time"] for event in events], range(0, len(events), 97)
    totals = {
        "count": np.arange(len(events) + 1),
        "amount": np.cumsum([0] + [e["amount"] for e in events]),
    }
    for window, seconds in spans.items():
        firsts = {
            s: [bisect_right(times, times[i] - seconds * s) for i in asked]
            for s in (15 / 16, 1, 17 / 16)
        }
        is_small = np.subtract(asked, firsts[1]) < 256
        for aggregate, total in totals.items():
            least, exact, most = (total[np.add(asked, 1)] - total[f] for f in firsts.values())
            found = read(pipeline, f"shop.{aggregate}_{window}", asked)
            assert (least * (1 - 1e-6) <= found).all() and (found <= most * (1 + 1e-6)).all()
            np.testing.assert_allclose(found[is_small], exact[is_small], rtol=1e-6)
        exact = np.array(
            [
                len({e["card"] for e in events[f : i + 1]})
                for f, i in zip(firsts[1], asked, strict=True)
            ]
        )
        errors = read(pipeline, f"shop.distinct_card_{window}", asked) / exact - 1
        assert not errors[exact <= 256].any()
        assert errors.std() < 0.06 and abs(errors).max() < 0.2
    pipeline._run(pipeline.processor.entities.write_back)
    assert max(map(len, pipeline.store.get_all(windows.SNAPSHOTS).values())) < 64_000


def test_a_busy_entity_does_not_depend_on_batches_restarts_or_the_cache(monkeypatch):
    features = ["shop.count_4h", "shop.amount_4h", "shop.distinct_card_4h"]
    events, found = busy(1500), []
    events[700:900] = events[899:699:-1]
    for size in (1500, 37):
        pipeline = Pipeline(entities=["shop", "card"], features=features)
        send(pipeline, events[:800], size)
        pipeline.restart()
        send(pipeline, events[800:], size)
        found.append(records(pipeline, range(1500)).rows.values)
        monkeypatch.setattr(windows, "_CACHED_ITEMS", 3000)
    np.testing.assert_array_equal(*found)


def test_a_full_arena_is_compacted_before_any_entity_is_read_again(monkeypatch):
    events, found = busy(1200), []
    for limit in (10**6, 9000):
        monkeypatch.setattr(windows, "_CACHED_ITEMS", limit)
        send(pipeline := Pipeline(entities=["shop", "card"]), events, 40)
        table = pipeline.processor.entities.tables[-1]
        found.append((records(pipeline, range(1200)).rows.values.tolist(), table._slots.count))
        assert 0 < table.arena.used < limit
    assert found[0] == found[1]


def probe(pipeline, id_="probe", **fields):
    pipeline.score(
        {"id": id_, "shop": "s", "card": "new", "amount": 1, "time": PAST + DAY} | fields
    )
    return {
        k: v
        for k, v in pipeline.explain(id_)["history"].items()
        if "decayed" not in k and "usual" not in k
    }


def change(pipeline, action):
    action(state := State(pipeline.store, pipeline.store.shards, pipeline.now))
    pipeline.store.commit(state.writes)


def test_changes_from_another_worker_merge_in_any_order(monkeypatch):
    events, (owner, alone) = busy(60), (Pipeline(entities=["shop", "card"]) for _ in range(2))
    send(alone, events, 60)
    shop = owner.processor.scoring.reader.hash("shop", "s")
    shards = Shards(2, frozenset({1 - Shards(2, frozenset()).of(shop)}))
    other, sent = FraudProcessor(owner.settings, b"key", owner.store, shards), []
    for event in events:
        if shards.of(b"%d" % event["id"]) in shards.owned:
            state = State(owner.store, shards, START)
            other.process([Event("transactions", encode(event), START)], state)
            sent += [message for messages in state.messages.values() for message in messages]
        else:
            owner.score(event)
    assert sent
    for message in reversed(sent):
        owner.send(message.kind, message.body)
    assert probe(owner) == probe(alone)


def test_history_is_rebuilt_from_stored_transactions_in_any_order_and_counts_each_once():
    events, (whole, rebuilt) = busy(90), (Pipeline(entities=["shop", "card"]) for _ in range(2))
    send(whole, events, 90)
    whole.label(3, 1)
    send(rebuilt, events[60:], 90)
    for part in np.array_split(np.random.default_rng(0).permutation(180) % 90, 7):
        found = records(whole, part.tolist())
        change(rebuilt, lambda state, found=found: rebuilt.processor.entities.feed(found, 1, state))
    assert probe(rebuilt) == probe(whole) and probe(whole)["shop.fraud_30d"] == 1


def test_seeding_adds_the_past_to_what_the_service_has_seen_and_only_once():
    events, (replayed, live, whole) = (
        busy(900),
        (Pipeline(entities=["shop", "card"]) for _ in range(3)),
    )
    send(replayed, events[:880], 900)
    send(live, events[850:], 900)
    send(whole, events, 900)
    for seed in 3 * list(entity_seeds(replayed.store, 1)):
        live.send(seed.kind, seed.body)
    live.restart()
    found, wanted = probe(live), probe(whole)
    assert found["shop.count_7d"] == 901 and found["shop.amount_1d"] == wanted["shop.amount_1d"]
    assert found["shop.distinct_card_30d"] == pytest.approx(
        wanted["shop.distinct_card_30d"], rel=0.1
    )


def test_erasing_an_entity_takes_it_out_of_the_windows_of_others():
    pipeline = Pipeline(entities=["shop", "card"])
    send(pipeline, [event | {"card": event["id"] % 2} for event in busy(60)], 10)
    pipeline.label(1, 1)
    pipeline.call(EraseEntity.read({"entity": {"field": "card", "value": 1}}))
    erased = pipeline.processor.scoring.reader.hash("card", 1)
    for table in (t for name, t in pipeline.stored().items() if name.startswith("entit")):
        assert not any(erased[:4] in key + value for key, value in table.items())
    found = probe(pipeline)
    assert [found[f"shop.{n}"] for n in ("count_7d", "distinct_card_30d", "fraud_30d")] == [
        31,
        2,
        0,
    ]


def test_an_active_entity_keeps_nothing_much_older_than_retention_and_an_idle_one_goes():
    pipeline = Pipeline(
        entities=["shop", "card"], retention="3d", features=["shop.time_since_first"]
    )
    for day in range(12):
        pipeline.score({"id": day, "shop": "s", "card": day, "amount": 1000.5 + day})
        pipeline.wait(DAY)
    assert pipeline.explain("11")["history"]["shop.time_since_first"] == 11 * DAY
    stored = b"".join(
        v for n, t in pipeline.stored().items() if n.startswith("entit") for v in t.values()
    )
    assert min(day for day in range(1, 12) if np.float32(1000.5 + day).tobytes() in stored) == 7
    pipeline.wait(3 * DAY)
    assert not {"entities", "entities-changelogs", "entity-snapshots"} & pipeline.stored().keys()


def test_times_and_places_need_no_entity_and_the_model_sees_no_coordinates():
    pipeline = Pipeline(
        coordinates=["home.y,home.x", "y,x"], features=["time.hour", "time.weekday"]
    )
    places = {"home.y": 0, "home.x": 179.5, "y": 0, "x": -179.5}
    pipeline.score({"id": 1, "time": "2024-02-29T23:59:59Z"} | places)
    pipeline.score({"id": 2} | places | {"y": 91})
    assert pipeline.explain("1")["inputs"] == places
    distance = pytest.approx(math.radians(6371.0088))
    assert pipeline.explain("1")["history"] == {
        "home.y.distance_y": distance,
        "time.hour": 23,
        "time.weekday": 3,
    }
    assert "home.y.distance_y" not in pipeline.explain("2")["history"]
    pipeline.label(1, 1)
    assert not {feature["field"] for feature in pipeline.model()["features"]} & places.keys()


def test_a_sent_field_cannot_stand_in_for_a_feature():
    pipeline = Pipeline(entities=["card"])
    pipeline.score({"id": 1, "card": "c", "card.previous_amount": 5, "card.count_1h": 99})
    history = pipeline.explain("1")["history"]
    assert "card.previous_amount" not in history and history["card.decayed_count_1h"] == 0
