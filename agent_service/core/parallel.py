"""Work on a table that is too large for the cache, shared between two cores.

Such work waits for memory, and each core waits by itself. There are always two halves, however
many cores there are, so that a seed gives the same result on any machine.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from stepwire.core.arrays import Array

_LARGE = 1 << 19  # weights: 16 MB, with what their updates keep
_WORTH_A_THREAD = 1 << 15  # copies


def misses_cache(table: Array, copies: int) -> bool:
    """Whether this many copies are a wide batch, and yet spread thinly over a large table."""
    return copies >= _WORTH_A_THREAD and table.size > _LARGE and len(table) > copies


def map_halves(work: Callable[..., Any], *arrays: Array) -> list[Any]:
    """`work` on the first halves of the arrays and, at the same time, on the second halves."""
    first, second = zip(*(np.array_split(array, 2) for array in arrays), strict=True)
    with ThreadPoolExecutor(1) as other:
        pending = other.submit(work, *second)
        return [work(*first), pending.result()]
