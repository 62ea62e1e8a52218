"""Lazy arrays with a number for each copy, such as a table and row indices.

In a wide batch, writing eight bytes a copy and reading them back costs more than the learning
does. So kernels take these as they are, while for everyone else they behave as arrays.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from stepwire.core.arrays import Floats, Integers
from stepwire.numerics.compiled import gather, inlined


class Deferred(NDArrayOperatorsMixin, ABC):
    __slots__ = ()

    @abstractmethod
    def array(self) -> Floats: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.array(), dtype, copy=copy or None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        keywords["out"] = tuple(map(_plain, keywords.get("out", [None] * ufunc.nout)))
        return getattr(ufunc, method)(*map(_plain, inputs), **keywords)

    def __getitem__(self, index: Any) -> Any:
        return self.array()[index]


def _plain(value: Any) -> Any:
    return value.array().copy() if isinstance(value, Deferred) else value


class Lookup(Deferred):
    """`table[rows]`; with no `rows`, the table itself."""

    __slots__ = "rows", "table"

    def __init__(self, table: Floats, rows: Integers | None = None) -> None:
        self.table, self.rows = table, rows

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def array(self) -> Floats:
        return self.table if self.rows is None else gather(self.table, self.rows)


@inlined
def row_of(rows: Integers | None, copy: int) -> np.uint64:
    return np.uint64(copy) if rows is None else np.uint64(rows[copy])
