"""Models as streams of messages."""

from collections.abc import Iterable, Iterator

import numpy as np

from stepwire.core import limits
from stepwire.core.description import Description
from stepwire.core.model import Model
from stepwire.errors import InvalidInputError, LimitError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import from_bytes, to_bytes

_TYPES = {
    "starts": "<f8",
    "pairs": "<u4",
    "successors": "<u4",
    "probabilities": "<f8",
    "rewards": "<f8",
    "terminal": "?",
}
_CHUNK = 1 << 16


def encode_model(model: Model) -> Iterator[pb.GetModelResponse]:
    for at in range(0, len(model.pairs), _CHUNK):
        chunk = {name: getattr(model, name)[at : at + _CHUNK] for name in _TYPES}
        yield pb.GetModelResponse(**{name: to_bytes(chunk[name], _TYPES[name]) for name in chunk})


def decode_model(chunks: Iterable[pb.GetModelResponse], description: Description) -> Model:
    joined = {name: bytearray() for name in _TYPES}
    for chunk in chunks:
        for name, data in joined.items():
            data += getattr(chunk, name)
        if max(map(len, joined.values())) > 8 * limits.TRANSITIONS:
            raise LimitError(f"the model has over {limits.TRANSITIONS:,} transitions")
    states = int(description.observations.leaves[0].counts)
    lengths = dict.fromkeys(_TYPES, len(joined["terminal"])) | {"starts": states}
    arrays = {
        name: from_bytes(bytes(joined.pop(name)), dtype, (lengths[name],), f"the model's {name}")
        for name, dtype in _TYPES.items()
    }
    model = Model(int(description.actions.leaves[0].counts), **arrays)
    if not _is_valid(model):
        raise InvalidInputError("the model is not a table of probabilities over its two spaces")
    return model


def _is_valid(model: Model) -> bool:
    pairs = model.pairs
    return bool(
        len(pairs)
        and (pairs[1:] >= pairs[:-1]).all()
        and pairs[-1] < model.states * model.actions
        and model.successors.max() < model.states
        and model.allowed.any(axis=1).all()
        and np.isfinite(model.rewards).all()
        and min(model.probabilities.min(), model.starts.min()) >= 0
        and np.isclose(model.starts.sum(), 1)
        and np.allclose(np.bincount(pairs, model.probabilities)[pairs], 1)
    )
