"""Whatever bytes arrive, each event gets an answer or a refusal, and nothing raises."""

import json

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.crowd import Crowd
from trueward.agents.router import KINDS
from trueward.streams.errors import Refusal

SOUND = {"id": 1, "task": 1, "worker": 1, "label": 1, "amount": 2.5}
FIELDS = [
    *SOUND,
    "time",
    "project",
    "probability",
    "features",
    "features.x",
    "topic",
    "group",
    "void",
]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**400), 10**400)
    | st.floats()
    | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
CHANGED = st.dictionaries(st.sampled_from(FIELDS) | st.text(), VALUES, max_size=3).map(
    lambda changes: json.dumps(SOUND | changes).encode()
)
DAMAGED = st.builds(
    lambda body, at, junk: body[:at] + junk + body[at + 1 :],
    CHANGED,
    st.integers(0, 60),
    st.binary(max_size=3),
)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=100, phases=[Phase.generate])
@given(bodies=st.lists(CHANGED | DAMAGED | st.binary(), min_size=1, max_size=3), many=st.booleans())
def test_any_bytes_are_answered_or_refused(kind, bodies, many):
    service = Crowd()
    batch = bodies[:1] * 40 + bodies if many else bodies  # Large batches are read as tables.
    answers = service.send(kind, *batch)
    assert [isinstance(answer, dict | Refusal) for answer in answers] == [True] * len(batch)
    service.restart()
    service.wait(2)
