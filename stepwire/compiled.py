"""Numba compilation, and the few kernels that both services use.

Kernels do not check bounds: whatever comes from the wire or a file is checked before it gets here.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from stepwire.arrays import Array, Integers

BLOCK = 2048
"""Copies that a kernel with several passes takes at a time, so that they stay in the cache."""

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk. The kernel runs without the GIL."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Compile a small helper into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


@kernel
def gather(table: Array, indices: Integers) -> Array:
    """`table[indices]`, without NumPy's widening of narrow indices."""
    found = np.empty(len(indices), table.dtype)
    for i in range(len(indices)):
        found[i] = table[indices[i]]
    return found


@kernel
def where(flags: Array) -> Integers:
    """The indices of the flags that are set, found without a branch to mispredict."""
    indices = np.empty(len(flags), np.uint32)
    count = np.uint64(0)
    for i in range(len(flags)):
        indices[count] = i
        count += np.uint64(flags[i] != 0)
    return indices[:count]
