"""Numba compilation, and the few kernels that both services use.

Kernels do not check bounds: whatever comes from the wire or a file is checked before it gets here.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, is_jitted

from stepwire.core.arrays import Array, Integers

BLOCK = 2048
"""Copies that a kernel with several passes takes at a time, so that they stay in the cache."""

AHEAD = 64
"""How many copies ahead a kernel asks for the memory that a large table's look-ups will need."""

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk if any cache folder can be written.

    The kernel runs without the GIL.
    """
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba's only way to say that it has no such folder
        if is_jitted(compiled):
            compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a small helper into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return numba.void(numba.uint64), generate


@inlined
def prefetch(array: Array, element: np.uint64) -> None:
    """Start loading an element of a contiguous array. It is only a hint: any number is safe."""
    _prefetch(np.uint64(array.ctypes.data) + np.uint64(element) * np.uint64(array.itemsize))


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
