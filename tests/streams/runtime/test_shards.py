from zlib import crc32

from hypothesis import given
from hypothesis import strategies as st

from trueward.streams.runtime.shards import spread


@given(st.lists(st.binary(max_size=3)), st.integers(1, 9))
def test_each_key_goes_to_its_partition_with_its_value_and_in_order(keys, count):
    expected = {}
    for value, key in enumerate(keys):
        expected.setdefault(crc32(key) % count, []).append((key, value))
    values = list(range(len(keys)))
    shares = spread(keys, count)
    assert {s.number: list(zip(s.keys, s.pick(values), strict=True)) for s in shares} == expected
