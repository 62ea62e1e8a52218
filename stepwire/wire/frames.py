"""Rendered frames as messages."""

from typing import Any

import numpy as np

from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import decode_array, encode_array
from stepwire.wire.values import decode_value, encode_value


def write_frame(message: pb.Frame, frame: Any) -> None:
    if isinstance(frame, str):
        message.text = frame
    elif isinstance(frame, np.ndarray) and frame.dtype == np.uint8:
        message.pixels.CopyFrom(encode_array(frame))
    else:
        message.value.CopyFrom(encode_value(frame))


def read_frame(message: pb.Frame) -> Any:
    if message.HasField("pixels"):
        return decode_array(message.pixels)
    return decode_value(message.value) if message.HasField("value") else message.text
