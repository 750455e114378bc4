import pytest
from hypothesis import given
from hypothesis import strategies as st

from trueward.streams.columnar import as_list
from trueward.streams.errors import Refusal
from trueward.streams.nesting import MAX_DEPTH, Nesting, as_columns


def test_objects_give_paths_and_lists_give_summaries():
    items = [{"sku": "a", "price": 2}, {"sku": "a", "price": "3.50"}, None]
    event = {"a": {"b": {"c": 1, "gap": None}}, "items": items, "tags": ["x", "y"], "none": []}
    assert Nesting().flatten(event) == {
        "a.b.c": 1,
        **{"items.length": 3, "items.0.sku": "a", "items.0.price": 2, "items.sku.distinct": 1},
        **{"items.price.distinct": 2, "items.price.sum": 5.5, "items.price.max": 3.5},
        **{"tags.length": 2, "tags.0": "x", "tags.distinct": 2, "none.length": 0},
    }


def test_card_numbers_are_not_summed():
    assert "x.sum" not in Nesting().flatten({"x": [4111111111111111, 1]})


def test_depth_is_limited_except_in_what_is_skipped():
    event = 1
    for _ in range(MAX_DEPTH):
        event = {"a": event}
    assert list(Nesting().flatten(event).values()) == [1]
    with pytest.raises(Refusal, match="16 levels"):
        Nesting().flatten({"b": event})
    assert Nesting(skip=["B"]).flatten({"b": event}) == {}


def test_a_list_of_several_ids_is_refused():
    assert Nesting("all.id").flatten({"all": [{"id": "a"}]})["all.0.id"] == "a"
    with pytest.raises(Refusal, match="2 ids"):
        Nesting("all.id").flatten({"all": [{"id": "a"}, {"id": "b"}]})


keys = st.sampled_from(["a", "b", "a.b"])
values = st.recursive(
    st.none() | st.integers(0, 3) | st.just("x"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(keys, values), min_size=1, max_size=4))
def test_columns_are_flattened_as_their_rows_are(rows):
    try:
        columns = Nesting().flatten_columns(as_columns(rows))
    except Refusal as refusal:
        assert "twice" in refusal.cause
        return
    for i, row in enumerate(rows):
        values = {name: as_list(column)[i] for name, column in columns.items()}
        assert Nesting().flatten(row) == {n: v for n, v in values.items() if v is not None}
