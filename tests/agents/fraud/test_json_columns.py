import json
import random

import numpy as np
import pytest

from trueward.agents.fraud.features import json_columns, value_cache
from trueward.agents.fraud.features.transactions import TransactionReader
from trueward.agents.fraud.labels import Label
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.columnar import as_list
from trueward.streams.errors import Refusal
from trueward.streams.events import Event, read_object, read_text

NUMBERS = "0 -0 -0.0 0.5 -12.25 7 1e3 0.1234567890123456789 9007199254740993 NaN 1e999 null"
VALUES = [*NUMBERS.split(), "true", '""', r'"a\"]}\\"', '"é"', r'"\u00e9"', '[1,["]"],{}]', "{}"]


def body(rng, values, depth=0):
    space, members = rng.choice(["", " ", "\r\n\t"]), []
    for key in rng.sample(['"a"', '"b"', '""', r'"\""'], rng.randrange(4)):
        is_object = key == '"b"' and depth < 2
        members.append(
            f"{key}{space}:{body(rng, values, depth + 1) if is_object else rng.choice(values)}"
        )
    return f"{space}{{{space}{','.join(members)}}}{space}"


def as_text(value):
    if isinstance(value, dict):
        return {key: text for key, each in value.items() if (text := as_text(each))}
    return repr(value) if isinstance(value, list) else read_text("", value)


def row_of(columns, row):
    return {
        name: row_of(column, row) if isinstance(column, dict) else as_list(column)[row]
        for name, column in columns.items()
    }


def test_columns_hold_what_the_json_library_reads_and_nothing_that_it_refuses():
    rng, refused = random.Random(0), 0
    for _ in range(3000):
        values = rng.sample(VALUES, 2)
        bodies = [body(rng, values).encode() for _ in range(3)]
        if rng.random() < 0.6:
            text, at = bodies[1], rng.randrange(len(bodies[1]))
            stray = bytes([rng.choice(b'{}[]",:\\0.-e \0\xff')])[: rng.randrange(3)]
            bodies[1] = text[:at] + stray + text[at + rng.randrange(2) :]
        try:
            expected = list(map(read_object, bodies))
        except Refusal:
            refused += 1
            with pytest.raises(Refusal):
                json_columns.read_columns(bodies)
            continue
        columns = json_columns.read_columns(bodies)
        assert [as_text(row_of(columns, i)) for i in range(3)] == list(map(as_text, expected))
    assert 500 < refused < 2000


def test_short_decimals_are_read_exactly_and_a_repeated_text_once():
    rng = random.Random(0)
    numbers = [f"{rng.uniform(-1, 1) * 10 ** rng.randrange(8):.{n % 9}f}" for n in range(5000)]
    numbers = [number for number in numbers if number != "-0"]
    bodies = [b'{"a":{"n":%b},"t":"x"}' % number.encode() for number in numbers]
    columns = json_columns.read_columns(bodies)
    assert columns["a"]["n"].tobytes() == np.array(list(map(float, numbers))).tobytes()
    assert columns["t"].values == ["x"]


@pytest.mark.parametrize("width", [100, 500])
def test_wide_events_and_repeated_keys_are_read(width):
    event = {f"f{i}": {"n": i} for i in range(width)}
    assert row_of(json_columns.read_columns([json.dumps(event).encode()]), 0) == event
    for twice in (b'{"a":1,"a":2}', rb'{"a":1,"\u0061":2}'):
        assert row_of(json_columns.read_columns([twice]), 0) == {"a": 2}


def summary(batch, row):
    cells = slice(*batch.rows.starts[row : row + 2])
    return (
        sorted(
            zip(batch.rows.keys[cells].tolist(), batch.rows.values[cells].tolist(), strict=True)
        ),
        sorted((batch.texts[row] if batch.texts else b"").split(b"\xff")),
        *(part[row].tolist() for part in (batch.fingerprints, batch.entities, batch.former)),
        batch.ids[row],
    )


def test_a_large_batch_is_read_as_its_events_are_alone_whatever_was_read_before(monkeypatch):
    monkeypatch.setattr(value_cache, "_SLOTS", 256)
    rng = random.Random(0)
    kinds = {
        "email": lambda n: f"u{n}@{rng.choice(['x', 'X', 'long-' * 12 + 'x'])}.com",
        "device": lambda n: rng.choice([f"dev_{n}", f"dev_{n}", n, None]),
        "price": lambda n: f"{n}EUR",
        "zip": lambda n: rng.choice([f"{n:05}", f"{n:05}", 1, True, 1.0]),
        "items": lambda n: [{"sku": f"s{n}"}] * (n % 3),
    }
    bodies = [
        {"id": i, "in": {name: draw(rng.randrange(150)) for name, draw in kinds.items()}}
        for i in range(600)
    ]
    bodies[77], bodies[590] = {"id": 1.5}, {"id": 590, "time": "never"}
    events = [Event("transactions", json.dumps(each).encode(), 0) for each in bodies]
    settings = FraudSettings(entities=["in.device", "in.email+in.zip"])
    together, alone = (TransactionReader(settings, b"key") for _ in range(2))
    expected = [summary(alone.read([event])[0], 0) for event in events]
    for _ in range(2):
        batch, refusals = together.read(events)
        assert {i: refusal.field for i, refusal in refusals.items()} == {77: "id", 590: "time"}
        assert [summary(batch, i) for i in range(len(events))] == expected


def test_many_labels_are_read_as_each_is_alone():
    extras = [{"source": "Chargeback", "time": 5}, {"force": "yes", "why": {"a": 1}}, {}]
    bodies = [{"id": i, "label": [1, "honest"][i % 2], **extras[i % 3]} for i in range(40)]
    events = [Event("labels", json.dumps(each).encode(), 0) for each in bodies]
    assert repr(Label.read_alike(events)) == repr(list(map(Label.read, events)))
    for bad in (b'{"id":1}', b'{"id":1,"label":1,"time":{}}', b'{"id":[],"label":1}'):
        assert Label.read_alike([*events, Event("labels", bad, 0)]) is None


@pytest.mark.parametrize("count", [1, 40])
def test_both_zeros_have_one_fingerprint(count):
    reader = TransactionReader(FraudSettings(), b"key")
    plus, minus = (
        reader.read([Event("transactions", b'{"id":1,"x":%b}' % zero, 0)] * count)[0].fingerprints
        for zero in (b"0.0", b"-0.0")
    )
    assert plus.tolist() == minus.tolist()


def assert_read_alike(bodies, **settings):
    events = [Event("transactions", json.dumps(each).encode(), 0) for each in bodies]
    reader = TransactionReader(FraudSettings(**settings), b"key")
    batch, refusals = reader.read(events)
    assert not refusals
    for i, event in enumerate(events):
        assert summary(batch, i) == summary(reader.read([event])[0], 0)


def test_a_text_too_long_for_the_cache_is_kept_whole_though_it_has_zero_bytes():
    texts = [text for n in range(40, 64) for text in ("y" * n + "\0z", "\0" * n)]
    assert_read_alike([{"id": i, "x": text} for i, text in enumerate(texts)])


def test_a_value_that_spells_what_the_cache_knows_its_field_by_is_like_any_other():
    texts = ["['x', True]", "('x', True)", *(f"t{n}" for n in range(40))]
    assert_read_alike([{"id": i, "x": text} for i, text in enumerate(texts)])


def test_a_schema_is_dropped_whatever_else_is_in_the_batch():
    bodies = [{"schema": {"type": "struct"}, "payload": {"id": i}} for i in range(40)]
    assert_read_alike([*bodies, {"payload": {"id": 40}, "op": "c"}], id="payload.id")
