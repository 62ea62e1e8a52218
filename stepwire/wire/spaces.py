"""Gymnasium's spaces as messages."""

import math
import re
from typing import Any

import numpy as np
from gymnasium import spaces

from stepwire.core import limits
from stepwire.core.arrays import Array
from stepwire.core.spaces import CustomSpace, Space
from stepwire.errors import InvalidInputError, LimitError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import CODES, DTYPES, decode_array, encode_array

_LONGEST_TEXT = 1000


def encode_space(space: Space) -> pb.Space:
    kind: dict[str, Any]
    match space:
        case spaces.Discrete():
            code = CODES[np.dtype(space.dtype)]
            kind = {"discrete": {"n": int(space.n), "start": int(space.start), "type": code}}
        case spaces.Box():
            kind = {"box": {"low": _encode_bound(space.low), "high": _encode_bound(space.high)}}
        case spaces.MultiDiscrete():
            counts, start = encode_array(space.nvec), encode_array(space.start)
            kind = {"multi_discrete": {"n": counts, "start": start}}
        case spaces.MultiBinary():
            kind = {"multi_binary": {"shape": space.shape}}
        case spaces.Tuple():
            kind = {"tuple": {"spaces": [encode_space(each) for each in space]}}
        case spaces.Dict():
            if not all(isinstance(key, str) for key in space):
                raise InvalidInputError(f"{space} cannot be sent: its keys must be text")
            parts = [encode_space(each) for each in space.values()]
            kind = {"dict": {"keys": list(space), "spaces": parts}}
        case spaces.Text():
            lengths = {"min_length": space.min_length, "max_length": space.max_length}
            kind = {"text": lengths | {"characters": "".join(sorted(space.character_set))}}
        case spaces.Sequence():
            kind = {"sequence": {"space": encode_space(space.feature_space), "stack": space.stack}}
        case spaces.Graph():
            both = space.node_space, space.edge_space
            kind = {"graph": {"spaces": [encode_space(each) for each in both if each is not None]}}
        case spaces.OneOf():
            kind = {"one_of": {"spaces": [encode_space(each) for each in space.spaces]}}
        case _:  # without addresses in memory, so that it reads the same in every process
            kind = {"custom": re.sub(r" at 0x[0-9a-fA-F]+", "", repr(space))[:_LONGEST_TEXT]}
    return pb.Space(**kind)


def decode_space(message: pb.Space) -> Space:
    try:
        return _decode(message)
    except (AssertionError, OverflowError, TypeError, ValueError) as error:
        raise InvalidInputError(f"a space is malformed: {error}") from None


def _decode(message: pb.Space) -> Space:
    match message.WhichOneof("kind"):
        case "discrete":
            one = message.discrete
            return spaces.Discrete(one.n, start=one.start, dtype=DTYPES.get(one.type, int))
        case "box":
            low, high = _decode_bound(message.box.low), _decode_bound(message.box.high)
            return spaces.Box(low, high, low.shape, low.dtype.type)
        case "multi_discrete":
            many = message.multi_discrete
            counts = decode_array(many.n)
            return spaces.MultiDiscrete(counts, counts.dtype.type, start=decode_array(many.start))
        case "multi_binary":
            shape = tuple(message.multi_binary.shape)
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case "tuple":
            return spaces.Tuple(map(_decode, message.tuple.spaces))
        case "dict":
            parts = map(_decode, message.dict.spaces)
            return spaces.Dict(list(zip(message.dict.keys, parts, strict=True)))
        case "text":
            text = message.text
            return spaces.Text(text.max_length, min_length=text.min_length, charset=text.characters)
        case "sequence":
            return spaces.Sequence(_decode(message.sequence.space), stack=message.sequence.stack)
        case "graph":
            both: Any = [*map(_decode, message.graph.spaces), None]
            return spaces.Graph(*both[:2])
        case "one_of":
            return spaces.OneOf(map(_decode, message.one_of.spaces))
        case "custom":
            return CustomSpace(message.custom)
    raise ValueError("it has no kind")


def _encode_bound(bound: Array) -> pb.Array:
    """A camera frame's bounds are one number each, not two more frames."""
    message = encode_array(bound)
    if (bound == bound.flat[0]).all():
        message.data = message.data[: bound.itemsize]
    return message


def _decode_bound(message: pb.Array) -> Array:
    if math.prod(message.shape) > limits.MESSAGE_BYTES:
        raise LimitError(f"a Box of shape {tuple(message.shape)} cannot fit in a message")
    if message.type in DTYPES and len(message.data) == DTYPES[message.type].itemsize:
        return np.full(message.shape, decode_array(message, shape=()))
    return decode_array(message)
