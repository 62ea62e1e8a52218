"""Options and info: plain nested data. Nothing here can run code when it is read."""

import os
from collections import deque
from collections.abc import Callable, Iterable, KeysView, Mapping, MappingView
from contextlib import suppress
from dataclasses import fields, is_dataclass
from types import NoneType, SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.spaces import GraphInstance

from stepwire.core import limits
from stepwire.core.files import File
from stepwire.errors import InvalidInputError, LimitError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import CODES, DTYPES, decode_array, encode_array

Fallback = Callable[[Any], str]
"""Gives the text that stands for an object that is not plain data."""

_SCALARS = {dtype.type: code for dtype, code in CODES.items()}
_IMMUTABLE = {NoneType, bool, int, float, str, bytes, *_SCALARS}
_COLLECTIONS: dict[int, Callable[[list[Any]], Any]] = {
    pb.List.KIND_TUPLE: tuple,
    pb.List.KIND_SET: set,
    pb.List.KIND_FROZEN_SET: frozenset,
    pb.List.KIND_KEYS: lambda keys: dict.fromkeys(keys).keys(),
    pb.List.KIND_ARRAY: lambda values: np.fromiter(values, object, len(values)),
    pb.List.KIND_PAIRS: dict,
}


class Record(tuple[Any, ...]):
    """What a named tuple, a dataclass or a namespace arrives as: a tuple with named fields."""

    _fields: tuple[str, ...]


def refuse_object(value: Any) -> str:
    raise InvalidInputError(f"{value!r:.100} is not plain data, so it cannot be sent")


def encode_map(entries: Mapping[Any, Any], fallback: Fallback = repr) -> pb.Map:
    write_map(message := pb.Map(), entries, fallback)
    return message


def encode_value(value: Any) -> pb.Value:
    """An object that is not plain data becomes its `repr`."""
    _write(message := pb.Value(), value, repr, 0)
    return message


def write_map(
    message: pb.Map, entries: Mapping[Any, Any], fallback: Fallback = repr, depth: int = 0
) -> None:
    """Fill a message in place. Keys become text."""
    keys, values = list(map(str, entries)), message.entries
    for key, value in zip(keys, entries.values(), strict=True):
        _write(values[key], value, fallback, depth)
    if keys != sorted(keys):
        message.order.extend(keys)


def decode_map(message: pb.Map, depth: int = 0) -> dict[str, Any]:
    entries = message.entries
    keys = dict.fromkeys(message.order) or sorted(entries)
    if len(keys) != len(entries) or not all(map(entries.__contains__, keys)):
        raise InvalidInputError("a map's order must list its keys")
    return {key: decode_value(entries[key], depth) for key in keys}


def decode_value(message: pb.Value, depth: int = 0) -> Any:
    _check_depth(depth)
    match kind := message.WhichOneof("kind"):
        case None:
            return None
        case "array":
            array = message.array
            dtype, data = DTYPES.get(array.type), array.data
            if dtype is np.dtype(float) and len(data) == 8 and not array.shape:  # the commonest
                return np.frombuffer(data)[0]
            return decode_array(array)[()]
        case "big_integer":
            return int.from_bytes(message.big_integer, "little", signed=True)
        case "file":
            return File(message.file.name, message.file.content)
        case "map":
            return decode_map(message.map, depth + 1)
        case "list":
            return _decode_list(message.list, depth + 1)
        case _:
            return getattr(message, kind)


def detached(value: Any, depth: int = 0) -> Any:
    """A copy that would be sent as `value` would now, whatever its owner changes later."""
    if type(value) in _IMMUTABLE:
        return value
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if type(value) is dict and depth <= limits.NESTING:
        return {key: detached(each, depth + 1) for key, each in value.items()}
    return decode_value(encode_value(value))


def _write(message: pb.Value, value: Any, fallback: Fallback, depth: int) -> None:
    _check_depth(depth)
    if code := _SCALARS.get(type(value)):
        message.array.type, message.array.data = code, value.tobytes()
        return
    match value:
        case None:
            message.SetInParent()
        case float():
            message.number = value
        case bool():
            message.flag = value
        case int() if value.bit_length() < 64:
            message.integer = value
        case int():
            message.big_integer = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
        case str():
            message.text = value.encode(errors="backslashreplace").decode()
        case bytes() | bytearray():
            message.binary = bytes(value)
        case File():
            message.file.CopyFrom(pb.File(name=value.name, content=value.content))
        case os.PathLike():
            _write(message, os.fspath(value), fallback, depth)
        case Mapping() if all(isinstance(key, str) for key in value):
            message.map.SetInParent()
            write_map(message.map, value, fallback, depth + 1)
        case _ if (array := _numbers(value)) is not None:
            message.array.CopyFrom(encode_array(array))
        case _ if collection := _collection(value):
            message.list.kind, values, names = collection
            message.list.names.extend(names)
            for each in values:
                _write(message.list.values.add(), each, fallback, depth + 1)
        case _:
            _write(message, fallback(value), fallback, depth)


def _numbers(value: Any) -> Any:
    """The value as a NumPy array, if it is an array of numbers from any library."""
    if hasattr(type(value), "__array__"):
        with suppress(TypeError, ValueError, RuntimeError):  # as from a tensor on a GPU
            if (array := np.asarray(value)).dtype.newbyteorder("<") in CODES:
                return array
    return None


def _collection(value: Any) -> tuple[Any, Iterable[Any], Iterable[str]] | None:
    """A collection's kind, its values and their names, if it is one."""
    match value:
        case tuple() if names := getattr(value, "_fields", ()):
            return pb.List.KIND_RECORD, value, names
        case tuple():
            return pb.List.KIND_TUPLE, value, ()
        case set():
            return pb.List.KIND_SET, value, ()
        case frozenset():
            return pb.List.KIND_FROZEN_SET, value, ()
        case KeysView():
            return pb.List.KIND_KEYS, value, ()
        case list() | deque() | range() | MappingView():
            return pb.List.KIND_UNSPECIFIED, value, ()  # type: ignore[return-value]
        case Mapping():
            return pb.List.KIND_PAIRS, value.items(), ()
        case np.ndarray() if value.ndim:
            return pb.List.KIND_ARRAY, value, ()
        case SimpleNamespace():
            return pb.List.KIND_RECORD, vars(value).values(), vars(value)
        case _ if is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in fields(value) if field.repr]
            return pb.List.KIND_RECORD, [getattr(value, name) for name in names], names
    return None


def _decode_list(message: pb.List, depth: int) -> Any:
    values = [decode_value(each, depth) for each in message.values]
    try:
        if message.kind != pb.List.KIND_RECORD:
            return _COLLECTIONS.get(message.kind, list)(values)
        if (names := tuple(message.names)) == GraphInstance._fields:
            return GraphInstance(*values)
        record, named = Record(values), zip(names, values, strict=True)
        vars(record).update({k: v for k, v in named if not k.startswith("_")}, _fields=names)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"a collection is malformed: {error}") from None
    return record


def _check_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise LimitError(f"a value nests more than {limits.NESTING} deep")
