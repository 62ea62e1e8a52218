"""Options and info: plain nested data. Nothing here can run code when it is read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stepwire.core import limits
from stepwire.core.files import File
from stepwire.errors import LimitError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import decode_array, encode_array


def encode_map(entries: Mapping[Any, Any], depth: int = 0) -> pb.Map:
    return pb.Map(entries={str(key): encode_value(each, depth) for key, each in entries.items()})


def decode_map(message: pb.Map, depth: int = 0) -> dict[str, Any]:
    return {key: decode_value(message.entries[key], depth) for key in sorted(message.entries)}


def encode_value(value: Any, depth: int = 0) -> pb.Value:
    """Tuples become lists, and an object that is not plain data becomes its `repr`."""
    _check_depth(depth)
    match value:
        case None:
            return pb.Value()
        case np.ndarray() | np.generic() if value.dtype.kind in "biuf":
            return pb.Value(array=encode_array(np.asarray(value)))
        case np.ndarray():
            return encode_value(value.tolist(), depth)
        case bool():
            return pb.Value(flag=value)
        case int() if value.bit_length() < 64:
            return pb.Value(integer=value)
        case float():
            return pb.Value(number=value)
        case str():
            return pb.Value(text=value)
        case bytes():
            return pb.Value(binary=value)
        case File():
            return pb.Value(file=pb.File(name=value.name, content=value.content))
        case Mapping():
            return pb.Value(map=encode_map(value, depth + 1))
        case list() | tuple():
            return pb.Value(list=pb.List(values=[encode_value(v, depth + 1) for v in value]))
        case _:
            return pb.Value(text=repr(value))


def decode_value(message: pb.Value, depth: int = 0) -> Any:
    _check_depth(depth)
    match kind := message.WhichOneof("kind"):
        case None:
            return None
        case "array":
            return decode_array(message.array)[()]
        case "file":
            return File(message.file.name, message.file.content)
        case "map":
            return decode_map(message.map, depth + 1)
        case "list":
            return [decode_value(each, depth + 1) for each in message.list.values]
        case _:
            return getattr(message, kind)


def _check_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise LimitError(f"a value nests more than {limits.NESTING} deep")
