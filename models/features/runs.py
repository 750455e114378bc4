"""Copies many runs of items between flat arrays at once."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trueward.models.compiled import kernel

Places = NDArray[np.int64]
_Item = TypeVar("_Item", bound=np.generic)


def gather(source: NDArray[_Item], firsts: Places, lengths: Places) -> NDArray[_Item]:
    """The runs that start at `firsts`, end to end."""
    gathered, size = np.empty(lengths.sum(), source.dtype), source.itemsize
    _copy(_bytes(gathered), _bytes(source), firsts * size, lengths * size, True)
    return gathered


def scatter(target: NDArray[np.uint8], firsts: Places, lengths: Places, runs: NDArray[Any]) -> None:
    """Write the bytes of `runs`, which lie end to end, at `firsts`."""
    _copy(_bytes(runs), target, firsts, lengths, False)


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Always writable, or Numba would compile a second time for an array that is not."""
    return (array if array.flags.writeable else array.copy()).ravel().view(np.uint8)


@kernel
def _copy(
    dense: NDArray[np.uint8],
    sparse: NDArray[np.uint8],
    firsts: Places,
    lengths: Places,
    gathering: bool,
) -> None:
    start = 0
    for i in range(len(firsts)):
        here, there = dense[start : start + lengths[i]], sparse[firsts[i] : firsts[i] + lengths[i]]
        source, target = (there, here) if gathering else (here, there)
        for j in range(min(len(source), len(target))):
            target[j] = source[j]
        start += lengths[i]
