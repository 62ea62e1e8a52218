"""Arrays as little-endian bytes. Whatever is read is checked for type, length and range."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from stepwire.core.arrays import Array, Batch
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError
from stepwire.v1 import environment_pb2 as pb

DTYPES: dict[Any, np.dtype[Any]] = {
    code: np.dtype(name.removeprefix("DATA_TYPE_").lower()).newbyteorder("<")
    for name, code in pb.DataType.items()
    if code
}
CODES = {dtype: code for code, dtype in DTYPES.items()}


def to_bytes(array: Array, dtype: DTypeLike) -> bytes:
    return array.astype(dtype, copy=False).tobytes()


def from_bytes(data: bytes, dtype: DTypeLike, shape: Sequence[int] | None, name: str) -> Array:
    """View `data` as a read-only array of this shape; with no shape, of any length."""
    dtype = np.dtype(dtype)
    size = dtype.itemsize
    count = len(data) // size if shape is None else math.prod(shape)
    if len(data) != count * size:
        raise InvalidInputError(
            f"{name} has {len(data)} bytes, but {count} {dtype} values take {count * size}"
        )
    array = np.ndarray(count if shape is None else shape, dtype, data)
    return np.asarray(array.view(np.uint8) != 0) if dtype.kind == "b" else array


def type_name(code: int) -> str:
    return DTYPES[code].name if code in DTYPES else "of no known type"


def encode_array(array: Array) -> pb.Array:
    dtype = array.dtype.newbyteorder("<")
    if dtype not in CODES:
        raise InvalidInputError(f"an array of {array.dtype} cannot be sent")
    return pb.Array(type=CODES[dtype], data=to_bytes(array, dtype), shape=array.shape)


def decode_array(message: pb.Array, shape: Sequence[int] | None = None) -> Array:
    if message.type not in DTYPES:
        raise InvalidInputError("an array has no known type")
    shape = tuple(message.shape) if shape is None else shape
    if len(shape) > 32:
        raise InvalidInputError("an array has more than 32 dimensions")
    return from_bytes(message.data, DTYPES[message.type], shape, "an array").copy()


def write_batch(messages: Any, batch: Batch) -> None:
    """Fill a repeated `Array` field in place, which saves a copy of every array."""
    for array in batch:
        messages.add(type=CODES[array.dtype], data=array.tobytes())


def read_batch(
    messages: Sequence[pb.Array], layout: Layout, rows: int, *, bounded: bool | None = False
) -> Batch:
    """Read `rows` rows. A Box's values must be within its bounds if `bounded`, and must not be NaN
    unless that is None.
    """
    if len(messages) != len(layout.leaves):
        raise InvalidInputError(
            f"{len(messages)} {layout.name} arrays came, but the space has {len(layout.leaves)}"
        )
    batch = []
    for message, leaf in zip(messages, layout.leaves, strict=True):
        dtype = DTYPES.get(message.type)
        if dtype is None or (dtype != leaf.dtype and dtype.char not in leaf.other_types):
            got, due = type_name(message.type), f"{leaf.space} travels as {leaf.dtype}"
            raise InvalidInputError(f"{leaf.name} is {got}, but {due}")
        array = from_bytes(message.data, dtype, (rows, *leaf.shape), leaf.name)
        if leaf.counted or bounded is not None:
            leaf.check(array, bounded=bool(bounded))
        batch.append(array)
    return batch
