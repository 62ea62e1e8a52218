"""Work on a table that is too large for the cache, shared between two cores.

Such work waits for memory, and each core waits by itself. There are always two halves, however
many cores there are, so that a seed gives the same result on any machine.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from stepwire.core.arrays import Array

_LARGE = 1 << 19  # weights: 16 MB, with their ledger
_WORTH_A_THREAD = 1 << 15  # copies

Result = TypeVar("Result")


def is_scattered(table: Array, copies: int) -> bool:
    """Whether this many copies are a wide batch, and yet spread thinly over a large table."""
    return copies >= _WORTH_A_THREAD and table.size > _LARGE and len(table) > copies


def half_of(array: Array, half: int) -> Array:
    middle = len(array) // 2
    return array[middle:] if half else array[:middle]


def on_both_cores(work: Callable[[int], Result]) -> tuple[Result, Result]:
    """`work(0)` and `work(1)`, at once."""
    with ThreadPoolExecutor(1) as other:
        second = other.submit(work, 1)
        return work(0), second.result()
