"""Bodies past a limit are refused before they have cost much memory."""

import gzip
import json
import math
from http.client import HTTPConnection
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.services import Service
from trueward.api.bodies import MAX_LIST_EVENTS, split_list
from trueward.streams.errors import Refusal

MEGABYTE = 2**20
SIZE = 15 * MEGABYTE


def listed(item, first=b"", size=SIZE):
    return b"[" + first + (item + b",") * (size // (len(item) + 1)) + item + b"]"


def nested(depth):
    return b'{"rules": ' + b"[" * depth + b"]" * depth + b"}"


@pytest.fixture(scope="module")
def service(tmp_path_factory, compiled):
    with Service(tmp_path_factory.mktemp("bodies")) as running:
        yield running.ready()


def memory(service, name):
    status = Path(f"/proc/{service.process.pid}/status")
    if not status.exists():
        pytest.skip("needs Linux's record of peak memory")
    return int(status.read_text().partition(f"{name}:")[2].split()[0]) * 1024


@pytest.mark.parametrize(
    ("path", "make", "cause"),
    [
        ("transactions", lambda: listed(b"0"), "at most 10000 events"),
        ("labels", lambda: listed(b"0.5", b"NaN,"), "at most 10000 events"),
        ("reports", lambda: listed(b"0.5")[:-1], "not JSON"),
        ("transactions", lambda: b"[NaN,%b]" % listed(b"0.5"), "an event has 1 to"),
        ("outcomes", lambda: listed(b"{}"), "lists and objects"),
        ("transactions", lambda: listed(b'{"a":%b}' % listed(b"[]", size=60_000)), "lists and"),
        ("tasks", lambda: b"[" * 400_000, "nested too deeply"),
        ("fraud/lists/block", lambda: b'{"values":%b}' % listed(b"[]"), "500000 values"),
        ("fraud/versions", lambda: listed(b"0.5"), "500000 values"),
        ("releases/mean", lambda: b'{"rows":%b}' % listed(b"{}"), "4194304 values"),
        *(("fraud/lists/block", lambda n=n: nested(n), "too deeply") for n in (101, 900, 5000)),
    ],
)
def test_a_body_past_a_limit_is_refused_in_little_memory(service, path, make, cause):
    before = memory(service, "VmHWM")
    status, answer = service.post(path, make())
    assert (status, cause in str(answer)) == (400, True), answer
    assert memory(service, "VmHWM") - before < 6 * SIZE


def test_a_compressed_body_is_held_to_the_same_size(service):
    body = gzip.compress(listed(b"0", size=2 * SIZE))
    assert service.request("/v1/transactions", body, {"Content-Encoding": "gzip"})[0] == 413


def test_an_idle_connection_does_not_keep_its_last_body(service):
    body, before = b'{"id": "a"%b}' % (b" " * SIZE), memory(service, "VmRSS")
    connections = [HTTPConnection("127.0.0.1", service.port) for _ in range(20)]
    for connection in connections:
        connection.request("POST", "/v1/transactions", body)
        assert b"an event has 1 to" in connection.getresponse().read()
    assert memory(service, "VmRSS") - before < 8 * SIZE
    for connection in connections:
        connection.close()


@pytest.mark.parametrize("note", ["", "x" * 100, math.nan])
def test_a_list_may_have_exactly_the_most_events(note):
    event = json.dumps({"note": note}).encode()
    assert split_list(b"[%b]" % b",".join([event] * MAX_LIST_EVENTS)) == [event] * MAX_LIST_EVENTS
    with pytest.raises(Refusal, match="at most"):
        split_list(b"[%b]" % b",".join([event] * (MAX_LIST_EVENTS + 1)))


WORDS = st.sampled_from(["NaN", "0.0", "-Infinity", "],[", '"', "\\"])
VALUES = st.recursive(
    st.none() | st.floats() | st.sampled_from([0.0, math.nan, -math.inf]) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(st.lists(VALUES), st.sampled_from([b"", b" \n", b" " * 600_000]))
def test_events_keep_their_bytes(values, padding):
    events = [json.dumps(value).encode() for value in values]
    assert split_list(b" [%b%b]" % (padding, b", ".join(events))) == events
