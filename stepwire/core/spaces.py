"""Gymnasium's spaces as flat batches of arrays, in the types that the contract fixes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium import spaces

from stepwire.core import limits
from stepwire.core.arrays import Array, Batch, highest, index_type, lowest
from stepwire.errors import InvalidInputError, LimitError

Space = spaces.Space[Any]
Keys = tuple[int | str, ...]

_ARRAY_SPACES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
_FLOATS = "efd"


class CustomSpace(spaces.Space[Any]):
    """Stands for a space whose code is in the service. It holds every value, and samples none."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def contains(self, x: Any) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CustomSpace) and other.text == self.text

    def __repr__(self) -> str:
        return self.text


class Leaf:
    """A part of a space that is one array. Any but a Box is `counted`: sent as indices from 0."""

    def __init__(self, space: Space, name: str, keys: Keys, verbatim: bool = False) -> None:
        self.space, self.keys, self.name = space, keys, _path(name, keys)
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
            case _:
                low, high = 0, 1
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
        self.other_types = _FLOATS if verbatim and self.dtype.kind == "f" else ""
        """NumPy's characters for the types that values keep, rather than take `dtype`."""

    def pack(self, values: Any, rows: int) -> Array:
        """Turn users' values into an array for the wire, refusing any that would change."""
        try:
            array = np.asarray(values).reshape(rows, *self.shape)
        except ValueError:
            raise InvalidInputError(f"{self.name} must have the shape {self.shape}") from None
        if array.dtype is self.dtype and not self.counted:
            return np.ascontiguousarray(array)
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
        dtype = array.dtype.char if array.dtype.char in self.other_types else self.dtype
        return array.astype(dtype, order="C", copy=False)

    def unpack(self, array: Array) -> Array:
        """Turn an array from the wire into a new one of users' values."""
        values = array.copy() if self.other_types else array.astype(self.space.dtype)
        if self.counted and self._offset:
            values += self.low.astype(self.space.dtype)
        return values

    def rows(self, array: Array) -> Iterable[Any]:
        """Each copy's value."""
        if self.counted and not (self.shape or self._offset):
            return array.tolist()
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
    """How the values of a space are laid out as a batch. `name` is used in messages.

    A batch has an array for each of `leaves`. Text, and any other part that is no array, is left
    out. A `verbatim` batch ends with an array of objects for each such part, and its floats keep
    their own type.
    """

    def __init__(self, space: Space, name: str, *, verbatim: bool = False) -> None:
        self.space, self.name = space, name
        parts = dict(_parts(space, name, ()))
        if not parts:
            raise InvalidInputError(f"the {name} space is empty")
        others = {keys: part for keys, part in parts.items() if not isinstance(part, _ARRAY_SPACES)}
        self.leaves = [Leaf(parts[at], name, at, verbatim) for at in parts if at not in others]
        self.objects = list(others) if verbatim else []
        """The keys of each part that follows the leaves in a batch."""
        self.left_out = {} if verbatim else {_path(name, at): others[at] for at in others}
        """The space of each part that a batch lacks, by its name."""
        self.row_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in self.leaves)
        self._only = self.leaves[0] if isinstance(space, _ARRAY_SPACES) else None
        """The leaf that is the whole space, if there is one: the usual case, and kept quick."""

    def split(self, value: Any, copy: bool = True) -> list[Any]:
        """Each part of a value. With `copy`, its owner is then free to reuse the buffers."""
        parts, keys = [], Keys()
        try:
            for leaf in self.leaves:
                part = _part(value, keys) if (keys := leaf.keys) else value
                parts.append(np.array(part, copy=copy or None))
            for keys in self.objects:
                parts.append(deepcopy(_part(value, keys)))
        except (LookupError, TypeError, ValueError):
            name = _path(self.name, keys)
            raise InvalidInputError(f"{name} is missing from {value!r:.200}") from None
        return parts

    def stack(self, rows: Sequence[Sequence[Any]]) -> Batch:
        """Make a batch from the split value of each copy."""
        if len(rows) == 1 and not self.objects:
            return self._pack(rows[0], 1)
        return self._pack(list(zip(*rows, strict=True)), len(rows))

    def pack(self, value: Any, rows: int = 1) -> Batch:
        """Make a batch from one value, or from `rows` of them as a vector environment has them."""
        return self._pack(self.split(value), rows)

    def unpack(self, batch: Batch) -> Any:
        """A batch as a vector environment has it."""
        if self._only:
            return self._only.unpack(batch[0])
        objects = map(tuple, batch[len(self.leaves) :])
        return _join(self.space, map(Leaf.unpack, self.leaves, batch), objects)

    def unstack(self, batch: Batch) -> list[Any]:
        """The value of each copy in a batch."""
        if self._only:
            return list(self._only.rows(batch[0]))
        arrays = len(self.leaves)
        rows = zip(*map(Leaf.rows, self.leaves, batch), *batch[arrays:], strict=True)
        return [_join(self.space, iter(row), iter(row[arrays:])) for row in rows]

    def _pack(self, parts: Sequence[Any], rows: int) -> Batch:
        if self._only:
            return [self._only.pack(parts[0], rows)]
        objects = [np.fromiter(part, object, rows) for part in parts[len(self.leaves) :]]
        return [*map(Leaf.pack, self.leaves, parts, repeat(rows)), *objects]


def _path(name: str, keys: Keys) -> str:
    return name + "".join(f"[{key!r}]" for key in keys)


def _part(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value[key]
    return value


def _parts(space: Space, name: str, keys: Keys) -> Iterator[tuple[Keys, Space]]:
    if len(keys) > limits.NESTING:
        raise LimitError(f"the {name} space nests more than {limits.NESTING} deep")
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _parts(part, name, (*keys, key))
    else:
        yield keys, space


def _join(space: Space, arrays: Iterator[Any], objects: Iterator[Any]) -> Any:
    """A part that was left out is None."""
    if isinstance(space, _ARRAY_SPACES):
        return next(arrays)
    if isinstance(space, spaces.Tuple):
        return tuple(_join(each, arrays, objects) for each in space)
    if isinstance(space, spaces.Dict):
        return {key: _join(each, arrays, objects) for key, each in space.items()}
    return next(objects, None)
