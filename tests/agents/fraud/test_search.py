"""Search and entities, against what a plain filter of the same transactions finds."""

import random
import time

import pytest

from tests.pipeline import START
from tests.sharded import Workers
from trueward.agents.fraud.admin.changes import AddToList, SetPolicy
from trueward.agents.fraud.admin.entity import GetEntity, GetHandle
from trueward.agents.fraud.admin.erasure import EraseEntity
from trueward.agents.fraud.admin.transactions import SearchTransactions
from trueward.agents.fraud.search import indexer, searching, segments

DAY = 86400
ENTITIES = {"entities": ["card", "email"]}
RULES = [
    {"name": "rare", "when": [{"field": "shop", "op": "==", "value": "odd"}], "then": "decline"},
    {"name": "large", "when": [{"field": "amount", "op": ">", "value": 90}], "then": "review"},
]


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(indexer, "FULL_SEGMENT", 100)
    monkeypatch.setattr(indexer, "FEWEST_ROWS", 16)
    monkeypatch.setattr(indexer, "_READ_PER_STEP", 64)
    monkeypatch.setattr(segments, "_POSTINGS_PER_BUCKET", 50)
    monkeypatch.setattr(searching, "_MOST_SECONDS", 1e9)


def fill(count=1400, time_of=lambda draw, now: now, timers=True, **settings):
    workers, draw, sent = Workers(**(settings or ENTITIES)), random.Random(0), []
    workers.call(SetPolicy, parts={"rules": RULES})
    workers.wait(1)
    while len(sent) < count:
        batch = [
            {
                "id": f"t{n}",
                "time": time_of(draw, workers.now - 1 + i / 1000),
                "card": f"card-{n % 97}",
                "email": f"user{draw.randrange(300)}@example.com",
                "shop": "odd" if n % 500 == 7 else "usual",
                "amount": draw.randrange(-500, 10000) / 100 if n % 11 else None,
            }
            for i, n in enumerate(range(len(sent), len(sent) + draw.choice([1, 1, 9, 150])))
        ]
        made = {each["id"]: each for each in workers.send("transactions", *batch)}
        sent += [each | made[each["id"]] for each in batch]
        workers.now += 2
        if timers:
            workers.wait()
    return workers, sent


def pages(workers, **filters):
    found = [workers.call(SearchTransactions, **filters)]
    while found[-1]["next"]:
        found.append(workers.call(SearchTransactions, after=found[-1]["next"], **filters))
    return found


def assert_finds(workers, wanted, limit=200, **filters):
    items = [item for page in pages(workers, limit=limit, **filters) for item in page["items"]]
    assert sorted(item["id"] for item in items) == sorted(each["id"] for each in wanted)
    assert [item["time"] for item in items] == sorted((t["time"] for t in wanted), reverse=True)
    return items


TIMES = {
    "in order": lambda draw, now: now,
    "shuffled": lambda draw, now: START - draw.randrange(DAY),
    "all alike": lambda draw, now: START,
    "some late": lambda draw, now: now - DAY * (draw.random() < 0.02),
}


@pytest.mark.parametrize("times", TIMES)
def test_every_filter_finds_just_what_meets_it_newest_first(times, monkeypatch):
    workers, sent = fill(750, TIMES[times])
    monkeypatch.setattr(searching, "MOST_OPENED", 3)
    amount, score, moment = (sent[400][name] for name in ("amount", "score", "time"))
    for filters, meets in [
        ({}, lambda t: True),
        ({"decision": "review", "limit": 17}, lambda t: t["decision"] == "review"),
        ({"rule": "rare", "limit": 1}, lambda t: t["shop"] == "odd"),
        ({"field": "Card", "value": "card-5", "limit": 4}, lambda t: t["card"] == "card-5"),
        ({"min_amount": amount, "max_amount": amount}, lambda t: t["amount"] == amount),
        ({"max_amount": 0}, lambda t: t["amount"] is not None and t["amount"] <= 0),
        ({"min_score": score, "max_score": score}, lambda t: t["score"] == score),
        ({"since": moment, "until": moment + 9}, lambda t: moment <= t["time"] < moment + 9),
        ({"id": "t3 ", "until": START + DAY}, lambda t: t["id"] == "t3"),
        (
            {"field": "email", "value": sent[9]["email"].upper(), "min_amount": 20},
            lambda t: t["email"] == sent[9]["email"] and (t["amount"] or 0) >= 20,
        ),
    ]:
        wanted = list(filter(meets, sent))
        assert wanted, filters
        assert_finds(workers, wanted, **filters)


def test_a_rare_rule_or_entity_reads_few_records_and_few_columns():
    workers, _ = fill()
    workers.wait(61)
    held = len(workers.store.held("search-segments"))
    workers.store.reads.clear()
    assert len(workers.call(SearchTransactions, rule="rare")["items"]) == 3
    assert workers.store.reads["search-columns"] <= 3 * 3 < held
    assert workers.store.reads["transactions"] < 70
    workers.store.reads.clear()
    assert not workers.call(SearchTransactions, field="card", value="other")["items"]
    assert workers.store.reads["search-columns"] == held


def test_a_search_that_stops_early_says_so_and_can_go_on(monkeypatch):
    workers, sent = fill(1200)
    workers.send("labels", {"id": "t0", "label": 1})
    monkeypatch.setattr(searching, "MOST_CHECKED", 200)
    first, *_, last = pages(workers, label="fraud")
    assert (first["items"], first["stopped_early"]) == ([], True)
    assert sent[0]["time"] < first["searched_back_to"] < sent[-1]["time"]
    assert ([item["id"] for item in last["items"]], last["stopped_early"]) == (["t0"], False)


def test_what_was_stored_with_no_index_is_indexed_through_restarts(monkeypatch):
    workers, sent = fill(900, timers=False)
    assert_finds(workers, sent)
    monkeypatch.setattr(searching, "MOST_UNINDEXED", 60)
    assert workers.call(SearchTransactions)["indexing"]
    for _ in range(2):
        workers.restart()
        workers._run(1, workers.processors[1].on_timer)
    workers.wait()
    assert not workers.call(SearchTransactions)["indexing"]
    assert_finds(workers, sent)


def test_a_new_entity_is_found_in_earlier_transactions():
    workers, sent = fill(600, entities=["email"])
    workers.restart(entities=["card", "email"])
    workers.wait(1)
    assert_finds(workers, [t for t in sent if t["card"] == "card-5"], field="card", value="card-5")


def indexed_rows(workers):
    held = (segments.read_summaries(workers.store, shard) for shard in range(3))
    return sum(segment.size for each in held for segment in each)


def test_erasing_and_expiry_take_rows_out_of_the_index():
    workers, sent = fill(900)
    workers.wait(61)
    before = indexed_rows(workers)
    erased = workers.call(EraseEntity, entity={"field": "card", "value": "card-0"})["transactions"]
    assert workers.call(GetEntity, field="card", value="card-0") is None
    workers.wait(1)
    assert before - erased <= indexed_rows(workers) <= before - erased + 1
    workers.send("transactions", again := {"id": "t0", "time": workers.now, "card": "new"})
    assert_finds(workers, [again, *(t for t in sent if t["card"] != "card-0")])

    workers.wait(10 * DAY)
    later = [{"id": f"later{n}", "time": workers.now} for n in range(90)]
    workers.send("transactions", *later)
    workers.wait(1)
    workers.wait(workers.settings.retention - 8 * DAY)
    assert indexed_rows(workers) == len(later)
    assert_finds(workers, later)
    workers.wait(10 * DAY)
    workers.wait(61)
    assert not workers.store.held("search-segments") + workers.store.held("search-columns")


def test_steady_traffic_is_indexed_and_expired_without_reading_a_record():
    workers = Workers(retention="10d")
    for step in range(12):
        workers.send("transactions", *({"id": f"{step}-{n}"} for n in range(90)))
        workers.wait(61)
        workers.store.reads.clear()
        workers.wait(2 * DAY)
        assert not workers.store.reads["transactions"]
    assert indexed_rows(workers) == 5 * 90  # The oldest expired under a day ago.


@pytest.mark.parametrize("others", [0, 90], ids=["unindexed", "indexed"])
def test_a_transaction_that_was_erased_and_sent_again_is_on_one_page(others):
    workers = Workers(**ENTITIES)
    sent = [
        {"id": f"t{n}", "time": START, "card": "c" if n < 4 else "d"} for n in range(4 + others)
    ]
    workers.send("transactions", *sent)
    workers.wait(61)
    workers.call(EraseEntity, entity={"field": "card", "value": "c"})
    workers.send("transactions", *sent[:4])
    for _ in range(2):
        assert_finds(workers, sent[:4], limit=1, field="card", value="c")
        workers.wait(61)


@pytest.mark.parametrize(
    ("filters", "field"),
    [
        ({"after": "1_2"}, "after"),
        ({"after": "nan_0_0"}, "after"),
        ({"since": "yesterday"}, "since"),
        ({"since": 2, "until": 1}, "since"),
        ({"min_amount": 2, "max_amount": 1}, "min_amount"),
        ({"min_amount": "nan"}, "min_amount"),
        ({"min_score": 80}, "min_score"),
        ({"field": "shop", "value": "x"}, "field"),
        ({"field": "card"}, "value"),
        ({"field": "", "value": "x"}, "field"),
        ({"field": "card", "value": "N/A"}, "value"),
        ({"card": "x"}, None),
    ],
)
def test_a_bad_filter_is_refused_by_name(filters, field):
    assert Workers(1, **ENTITIES).call(SearchTransactions, **filters).field == field


def test_an_entity_has_totals_features_links_and_its_list(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: START)
    workers = Workers(**ENTITIES)
    sent = [("a", "ann", 9000, 10), ("a", "ann", 50, 20), ("a", "bob", 40, 30), ("b", "bob", 30, 5)]
    for n, (card, user, age, amount) in enumerate(sent):
        fields = {"card": card, "email": f"{user}@x.org", "time": START - age, "amount": amount}
        workers.send("transactions", {"id": f"t{n}", **fields})
    workers.send("labels", {"id": "t3", "label": 1})
    handle = workers.call(GetHandle, entity={"field": "email", "value": "BOB@x.org"})["handle"]
    workers.call(AddToList, entries={"list": "block", "field": "email", "values": [handle]})

    card = workers.call(GetEntity, field="card", value="a")
    assert [card[name] for name in ("transactions", "frauds", "amount", "list")] == [3, 0, 60, None]
    assert (card["first_time"], card["latest_time"]) == (START - 9000, START - 40)
    features = {each["name"]: (each["now"], each["at_latest"]) for each in card["features"]}
    assert features["card.count_1h"] == (2, 2)
    assert features["card.distinct_email_30d"] == (2, 2)
    bob, ann = card["linked"]
    assert bob == {"field": "email", "handle": handle, "shared": 1, "transactions": 2} | {
        "frauds": 1,
        "list": "block",
    }
    assert (ann["shared"], ann["frauds"]) == (2, 0)
    assert workers.call(GetEntity, field="card", value=card["handle"]) == card
    assert workers.call(GetEntity, field="email", value="bob@x.org")["list"] == "block"
