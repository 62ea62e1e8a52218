"""Type aliases for arrays, and small array helpers."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Batch = Sequence[Array]
"""One array for each leaf of a space, each with a row for each copy."""

_SMALL = 4096


@cache
def index_type(count: int) -> np.dtype[Any]:
    """The narrowest unsigned type that can tell `count` things apart."""
    return np.min_scalar_type(max(int(count) - 1, 0))


def highest(array: Array) -> Any:
    """`array.max()`, but quicker on a small array, where its overhead dominates."""
    return array.item(array.argmax()) if array.size <= _SMALL else array.max()


def lowest(array: Array) -> Any:
    return array.item(array.argmin()) if array.size <= _SMALL else array.min()


def aligned_zeros(*shape: int) -> Floats:
    """Zeros aligned to a cache line, so that a short row takes one memory load and not two."""
    room = np.zeros(math.prod(shape) + 8)
    return room[-room.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)
