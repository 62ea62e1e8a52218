"""Gymnasium's spaces as flat batches of arrays, in the types that the contract fixes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from stepwire.core import limits
from stepwire.core.arrays import Array, Batch, highest, index_type, lowest
from stepwire.errors import InvalidInputError, LimitError

Space = spaces.Space[Any]


class Leaf:
    """A part of a space that is one array. Any but a Box is `counted`: sent as indices from 0."""

    def __init__(self, space: Space, name: str, keys: tuple[int | str, ...]) -> None:
        self.space, self.keys = space, keys
        self.name = name + "".join(f"[{key!r}]" for key in keys)
        self.shape = space.shape or ()
        self.size = math.prod(self.shape)
        self.counted = not isinstance(space, spaces.Box)
        low: Any
        high: Any
        match space:
            case spaces.Box():
                low, high = space.low, space.high
            case spaces.Discrete():
                low, high = int(space.start), int(space.start) + int(space.n) - 1
            case spaces.MultiDiscrete():
                low, high = space.start.astype(int), space.start.astype(int) + space.nvec - 1
            case spaces.MultiBinary():
                low, high = 0, 1
            case _:
                raise InvalidInputError(
                    f"{self.name} is a {type(space).__name__} space, which is not an array; use "
                    "Discrete, Box, MultiDiscrete, MultiBinary, Tuple or Dict"
                )
        if self.size > limits.MESSAGE_BYTES or len(self.shape) > 32:
            raise LimitError(f"{self.name} is too large for a message, or has over 32 dimensions")
        if not self.size:
            raise InvalidInputError(f"{self.name} has no elements")
        self.low, self.high = np.broadcast_to(low, self.shape), np.broadcast_to(high, self.shape)
        self.dtype = self.low.dtype
        if self.counted:
            self.counts = self.high - self.low + 1
            self.dtype = index_type(int(self.counts.max()))
            self._fewest, self._offset = int(self.counts.min()), bool(self.low.any())

    def pack(self, values: Any, rows: int) -> Array:
        """Turn users' values into an array for the wire, refusing any that would change."""
        try:
            array = np.asarray(values).reshape(rows, *self.shape)
        except ValueError:
            raise InvalidInputError(f"{self.name} must have the shape {self.shape}") from None
        kind = array.dtype.kind
        if kind not in "biuf":
            raise InvalidInputError(f"{self.name} must be numeric, not {array.flat[0]!r}")
        if kind == "f" and self.dtype.kind != "f" and (array != np.floor(array)).any():
            raise InvalidInputError(f"{self.name} must be a whole number, in {self.space}")
        if self.counted:
            if self._offset or kind == "f" or lowest(array) < 0 or highest(array) >= self._fewest:
                self.check_bounds(array)
                array = array - self.low
        elif self.dtype.kind != "f" and array.dtype != self.dtype:
            with np.errstate(invalid="ignore"):
                if (array.astype(self.dtype) != array).any():
                    self.check_bounds(array)
        return array.astype(self.dtype, order="C", copy=False)

    def unpack(self, array: Array) -> Array:
        """Turn an array from the wire into a new one of users' values."""
        values = array.astype(self.space.dtype)
        if self.counted and self._offset:
            values += self.low.astype(self.space.dtype)
        return values

    def rows(self, array: Array) -> Iterable[Any]:
        """Each copy's value."""
        values = self.unpack(array)
        if self.shape:
            return values
        return values.tolist() if self.counted else map(np.asarray, values)

    def check(self, array: Array, *, bounded: bool) -> None:
        """Refuse an array from the wire that is unsafe to compute with."""
        if self.counted:
            if highest(array) >= self._fewest:
                self.check_bounds(array.astype(np.int64) + self.low)
        elif bounded:
            self.check_bounds(array)
        elif self.dtype.kind == "f" and math.isnan(highest(array)):
            raise InvalidInputError(f"{self.name} is NaN")

    def check_bounds(self, values: Array) -> None:
        within = (values >= self.low) & (values <= self.high)
        if not within.all():
            at = np.unravel_index(within.argmin(), within.shape)
            copy = f" (copy {at[0]})" if len(values) > 1 else ""
            raise InvalidInputError(f"{self.name} {values[at]} is outside {self.space}{copy}")


class Layout:
    """How the values of a space are laid out as a batch. `name` is used in messages."""

    def __init__(self, space: Space, name: str) -> None:
        self.space, self.name = space, name
        self.leaves = list(_leaves(space, name, ()))
        if not self.leaves:
            raise InvalidInputError(f"the {name} space is empty")
        self.row_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in self.leaves)

    def split(self, value: Any, copy: bool = True) -> list[Array]:
        """Each leaf of a value. With `copy`, its owner is then free to reuse the buffers."""
        parts = []
        for leaf in self.leaves:
            part = value
            try:
                for key in leaf.keys:
                    part = part[key]
                parts.append(np.array(part, copy=copy or None))
            except (LookupError, TypeError, ValueError):
                raise InvalidInputError(f"{leaf.name} is missing from {value!r:.200}") from None
        return parts

    def stack(self, rows: Sequence[Sequence[Array]]) -> Batch:
        """Make a batch from the split value of each copy."""
        columns = zip(self.leaves, zip(*rows, strict=True), strict=True)
        return [leaf.pack(column if rows[1:] else column[0], len(rows)) for leaf, column in columns]

    def pack(self, value: Any, rows: int = 1) -> Batch:
        """Make a batch from one value, or from `rows` of them as a vector environment has them."""
        parts = zip(self.leaves, self.split(value), strict=True)
        return [leaf.pack(part, rows) for leaf, part in parts]

    def unpack(self, batch: Batch) -> Any:
        """A batch as a vector environment has it."""
        return _join(self.space, map(Leaf.unpack, self.leaves, batch))

    def unstack(self, batch: Batch) -> list[Any]:
        """The value of each copy in a batch."""
        columns = [leaf.rows(array) for leaf, array in zip(self.leaves, batch, strict=True)]
        if not self.leaves[0].keys:
            return list(columns[0])
        return [_join(self.space, iter(row)) for row in zip(*columns, strict=True)]


def _leaves(space: Space, name: str, keys: tuple[int | str, ...]) -> Iterator[Leaf]:
    if len(keys) > limits.NESTING:
        raise LimitError(f"the {name} space nests more than {limits.NESTING} deep")
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _leaves(part, name, (*keys, key))
    else:
        yield Leaf(space, name, keys)


def _join(space: Space, parts: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_join(each, parts) for each in space)
    if isinstance(space, spaces.Dict):
        return {key: _join(each, parts) for key, each in space.items()}
    return next(parts)
