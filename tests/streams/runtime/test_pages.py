import numpy as np
import pytest

from trueward.streams.runtime.pages import PAGE_BYTES, PagedArrays


@pytest.mark.parametrize("size", [1, PAGE_BYTES, 32 * PAGE_BYTES + 1, 100 * PAGE_BYTES - 1])
def test_just_the_pages_that_changed_are_given_and_they_restore_the_array(size):
    array, copy, stored = np.zeros(size, np.uint8), np.zeros(size, np.uint8), {}
    paged, random = PagedArrays({"a": array}), np.random.default_rng(0)
    for places in [0], [size - 1], random.integers(size, size=9), []:
        array[places] += 1
        changes = dict(paged.changes())
        assert changes.keys() == {b"a/%d" % (place // PAGE_BYTES) for place in places}
        stored |= changes
    (loaded := PagedArrays({"a": copy})).load(stored)
    assert (copy == array).all()
    assert not list(loaded.changes())
