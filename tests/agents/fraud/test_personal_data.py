import json
import pickle
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.pipeline import START, Pipeline, encode
from trueward import FraudModel
from trueward.agents.fraud.admin.changes import RemoveFromList, SetPolicy
from trueward.agents.fraud.admin.erasure import EraseEntity
from trueward.agents.fraud.features import transactions
from trueward.agents.fraud.features.former_histories import joining
from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.features.values import digest, keyed
from trueward.agents.fraud.policy.vocabulary import Vocabulary
from trueward.agents.fraud.processor import FraudProcessor
from trueward.agents.fraud.settings import FraudSettings
from trueward.agents.fraud.store import packing, transaction_store
from trueward.agents.fraud.store.entity_hashes import entity_hashes
from trueward.streams.events import Event
from trueward.streams.runtime.shards import Shards
from trueward.streams.runtime.state import State

BODY = {
    "amount": "1,200.00",
    "a": "Evil@x.com",
    "b": "DE89 3704 0044 0532 0130 00",
    "c": "4111 1111 1111 1111",
    "d": 6205500000000000004,
    "cvc": 737,
    "zip": "02139",
    "buyer": {"name": "Jo Bloggs", "password": "hunter2", "phones": ["+44 20 7946 0958"]},
    "cards": [{"cvv": "848"}, {"cvv": "959"}],
    "note": "mail carol@y.org, pin 4821",
    "seen": {"dave@z.net": 1},
}
PRIVATE = [
    "evil",
    "3704",
    "1111111",
    "62055000",
    "Bloggs",
    "hunter2",
    "7946",
    "carol",
    "dave",
    "4821",
]


def leaks(kept):
    text = re.sub(r"(?<=keyed-hash:)\w+|(?<=\\xfe)\w{16}", "", repr(kept))
    return [each for each in PRIVATE if each.lower() in text.lower()]


def forwarded(settings, key, body, store=None):
    """What a worker that owns no shard passes on."""
    store = store or Pipeline(**settings).store
    state = State(store, Shards(1, frozenset()), START)
    processor = FraudProcessor(FraudSettings(**settings), key, store, state.shards)
    processor.process([Event("transactions", encode(body), START, "transactions")], state)
    [event] = state.messages[0]
    return event


@pytest.mark.parametrize("count", [1, 40])
def test_with_no_settings_only_hashes_and_masks_are_kept(count):
    pipeline = Pipeline()
    pipeline.send("transactions", *(BODY | {"id": i} for i in range(count)))
    pipeline.label(0, 1)
    assert not leaks(pipeline.stored())
    assert pipeline.explain("0")["inputs"] == {
        "amount": 1200,
        "a": "e***@x.com",
        "b": "DE***3000",
        "c": "411111******1111",
        "d": "620550*********0004",
        "zip": "02139",
        "buyer.name": "J***",
        **{"buyer.phones.length": 1, "buyer.phones.0": "+44***58", "buyer.phones.distinct": 1},
        **{"cards.length": 2, "cards.cvv.distinct": 2},
        "note": "mail c***@y.org, pin ***",
    }


def read(body, key=b"key", **settings):
    reader = TransactionReader(FraudSettings(**settings), key)
    batch, refusals = reader.read([Event("transactions", encode(body), START)])
    assert not refusals
    return batch


def test_cells_and_fingerprints_depend_on_the_key_and_not_on_secrets():
    body = {"id": 1, "a": "evil@x.com", "cvc": "737"}
    assert read(body).fingerprints == read(body | {"cvc": 123, "a": "EVIL@x.com"}).fingerprints
    assert read(body).fingerprints != read(body, b"other").fingerprints
    assert read(body).rows.values != read(body, b"other").rows.values
    assert read(body, b"").fingerprints == read(body | {"a": "eve@x.com"}, b"").fingerprints


@pytest.mark.parametrize("key", [b"key", b""])
@pytest.mark.parametrize(
    "settings",
    [{}, {"entities": ["a", "zip+c", "born+cvc"], "dates": ["born"], "personal": ["zip"]}],
)
def test_a_forwarded_transaction_is_masked_and_reads_the_same(settings, key):
    body = BODY | {"id": 1, "born": "1967-03-10"}
    event = forwarded(settings, key, body)
    assert not leaks(event.body) and json.loads(event.body)["cvc"] == "***"
    sent, received = read(body, key, **settings), read(event.body, key, **settings)
    for part in ("fingerprints", "entities", "former", "texts"):
        np.testing.assert_array_equal(getattr(sent, part), getattr(received, part))
    assert sent.entities.all()


def test_an_event_that_grows_past_the_limit_by_masking_is_still_forwarded():
    body = {"id": 1, "k" * 200: {f"f{i}": f"u{i}@x.com" for i in range(400)}}
    event = forwarded({}, b"key", body)
    assert len(event.body) > 2**16 and read(event.body).fingerprints == read(body).fingerprints


@pytest.mark.parametrize("key", [b"key", b""])
@pytest.mark.parametrize("by", ["list", "rule"])
def test_a_block_holds_for_any_spelling_even_on_another_worker(key, by, monkeypatch):
    pipeline = Pipeline()
    place = pipeline.store, pipeline.store.shards
    pipeline.processor = FraudProcessor(pipeline.settings, key, *place)
    when = [{"field": "a", "op": "==", "value": "evil@x.com"}]
    rules = [{"name": "no", "when": when, "then": "decline"}]

    def block():
        if by == "list":
            return pipeline.add_to_list("block", "a", "evil@x.com")
        return pipeline.call(SetPolicy(parts={"rules": rules}))

    answer = block()
    assert not leaks(pipeline.stored())
    if not key:
        assert "TRUEWARD_ENTITY_KEY" in answer.cause
        assert pipeline.add_to_list("block", "country", "KP")["added"] == 1
        with monkeypatch.context() as as_in_format_1:
            as_in_format_1.setattr(Vocabulary, "refuse_unhashed", lambda *_: None)
            block()
        pipeline.set(let_through=0.0)
    for i, (email, decision) in enumerate([("Evil@X.com", "decline"), ("eve@x.com", "approve")]):
        assert pipeline.score({"id": f"own{i}", "a": email})["decision"] == decision
        event = forwarded({}, key, {"id": i, "a": email}, pipeline.store)
        [answer] = pipeline.processor.process([event], State(*place, START))
        assert json.loads(answer)["decision"] == decision


@pytest.mark.parametrize(
    "bad",
    [
        BODY | {"id": "t", "amount": 1},
        BODY,
        BODY | {"id": "u", "time": "evil@x.com"},
        BODY | {"id": "u", "amount": "4111 1111 1111 1111"},
        BODY | {"id": "u", "seen.dave@z.net": 2},
        encode(BODY)[:-3],
    ],
    ids=["conflict", "no id", "time", "amount", "clash", "cut short"],
)
def test_refusals_and_dead_letters_hold_nothing_personal(bad):
    pipeline = Pipeline()
    pipeline.score(BODY | {"id": "t"})
    refusals = pipeline.score(bad), *pipeline.send("labels", bad)
    assert len(pipeline.letters) == 2
    assert not leaks(list(map(str, refusals)) + pipeline.letters)
    assert not any('": 737' in (text := x["event"]) or '":737' in text for x in pipeline.letters)


def test_a_long_card_number_is_read_alike_in_a_batch_and_alone():
    events = [{"id": i, "d": BODY["d"] if i < 300 else None} for i in range(400)]
    pipeline = Pipeline()
    assert pipeline.send("transactions", *events)[0] == pipeline.score(events[0])


@pytest.mark.parametrize(
    "values",
    [["c1", "C1", "7"], ["c1", "NULL"], ["a@x.com", "A@x.com"], ["cus_NTua6xVeB6", 7, None]],
)
def test_an_entity_has_the_same_hashes_in_a_batch_as_alone(values):
    bodies = [
        {"id": i, "e": v if i % 2 or v is None else f"{v}{i}"} for i, v in enumerate(values * 21)
    ]
    reader = TransactionReader(FraudSettings(entities=["e"]), b"key")
    batch, _ = reader.read([Event("transactions", encode(body), START) for body in bodies])
    alone = [read(body, entities=["e"]) for body in bodies]
    assert batch.entities.tolist() == [each.entities[0].tolist() for each in alone]
    assert batch.former.tolist() == [each.former[0].tolist() for each in alone]


def test_case_sensitive_tokens_stay_apart():
    entities = [read({"id": 1, "t": v}, entities=["t"]).entities for v in ("aB3", "Ab3")]
    assert entities[0] != entities[1]


def as_format_1(field, value):
    return "keyed-hash:" + digest(keyed(field, b"key"), value).hex()


def test_what_format_1_stored_under_a_spelling_goes_on_matching():
    pipeline, old = Pipeline(entities=["a"]), as_format_1("a", "Evil@x.com")
    pipeline.send("transactions", *({"id": i, "a": old} for i in range(3)))
    pipeline.score({"id": 3, "a": "evil@x.com"})
    pipeline.add_to_list("block", "a", old)
    pipeline.restart(entities=["a"])
    for count, email in enumerate(["Evil@x.com", "evil@x.com", "Evil@x.com"], 5):
        decision = pipeline.score({"id": count, "a": email})["decision"]
        assert pipeline.explain(str(count))["history"]["a.count_1h"] == count
    assert decision == "decline"
    entries = {"list": "block", "field": "a", "values": ["Evil@x.com"]}
    assert pipeline.call(RemoveFromList.read({"entries": entries})) == {"removed": 1}
    erased = pipeline.call(EraseEntity.read({"entity": {"field": "a", "value": "evil@x.com"}}))
    assert erased["transactions"] == 7


@pytest.mark.parametrize(
    ("settings", "fingerprint"),
    [
        ({}, 12602397904892436781),
        (
            {"entities": ["email"], "categorical": ["shop"], "ignore": ["note"]},
            15376920975279522648,
        ),
    ],
)
def test_a_retry_of_what_format_1_stored_is_no_conflict(settings, fingerprint):
    """The fingerprints are those that the release which wrote format 1 gives."""
    body = {"id": 1, "time": START, "Email": "Evil@x.com", "card": "4111 1111 1111 1111"}
    body |= {
        "cvc": 737,
        "zip": "02139",
        "amount": "1,200.00",
        "ok": "TRUE",
        "shop": 7,
        "note": "NA",
    }
    pipeline = Pipeline(**settings)
    stored = replace(read(body, **settings), fingerprints=np.array([fingerprint], np.uint64))
    pipeline._run(partial(pipeline.processor.scoring.decide, stored))
    pipeline.earlier.append(pipeline.settings)
    pipeline.restart()
    assert pipeline.score(body)["decision"] == "approve"
    assert pipeline.score(body | {"shop": 8}).conflict


def test_a_history_moves_by_message_when_another_worker_owns_it():
    pipeline = Pipeline(entities=["a"])
    pipeline.send("transactions", *({"id": i, "a": as_format_1("a", "A@x.com")} for i in range(3)))
    pipeline.restart(entities=["a"])
    state = State(pipeline.store, Shards(1, frozenset()), START)
    batch = read({"id": 3, "a": "A@x.com"}, entities=["a"])
    with joining(pipeline.processor.entities.tables, batch, state) as joined:
        assert joined.entities == batch.former
    pipeline._run(partial(pipeline.processor.process, state.messages[0]))
    pipeline.score({"id": 4, "a": "a@x.com"})
    assert pipeline.explain("4")["history"]["a.count_1h"] == 4


@pytest.mark.parametrize("field", ["Email", "shop", "customer", "card", "shop+Email", "card+shop"])
def test_an_entitys_hash_is_recovered_from_records_made_before_it_was_one(field):
    body = {"id": 1, "EMAIL": "Evil@x.com", "shop": "Hats", "customer": 596, "card": "c"}
    pipeline = Pipeline(entities=["card"])
    pipeline.send("transactions", body, {"id": 2, "shop": "x" * 99, "customer": 2**24 + 1})
    [found] = transaction_store.scan_scored(pipeline.store, 0)
    records = packing.unpack(list(found), list(found.values()), pipeline.store)
    processor = pipeline.processor
    hashes = entity_hashes(records, field, processor.scoring.reader, processor.entities.order)
    assert hashes.tolist() == [read(body, entities=[field]).entities.item(), 0]


def test_a_saved_model_holds_no_value():
    assert not leaks(pickle.dumps(FraudModel().fit([BODY, {"amount": 1}] * 5, [0, 1] * 5)))


@pytest.mark.parametrize("count", [1, 40])
def test_the_parts_of_a_date_of_birth_are_hidden(count):
    pipeline, dob = Pipeline(), {"day": 1, "month": 3, "year": 1967}
    pipeline.send("transactions", *({"id": i, "dob": dob} for i in range(count)))
    assert pipeline.explain("0")["inputs"] == {f"dob.{part}": "***" for part in dob}


@pytest.mark.parametrize(("topic", "sizes"), [("", []), ("transactions", [2**16])])
def test_no_more_of_a_refused_event_is_blanked_than_a_letter_shows(monkeypatch, topic, sizes):
    seen, pipeline = [], Pipeline()
    monkeypatch.setattr(transactions, "blanked", lambda body: seen.append(len(body)) or b"")
    event = Event("transactions", b"[%b0]" % (b"0.5," * 2**16), START, topic)
    [refusal] = pipeline._run(partial(pipeline.processor.process, [event]))
    assert "an event has 1 to" in refusal.cause and seen == sizes
