"""dm_env_rpc's tensors, and their specs as Gymnasium's spaces."""

import math
from typing import Any

import numpy as np
from dm_env import specs
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import tensor_spec_utils, tensor_utils
from gymnasium import spaces

from stepwire.core.arrays import Array
from stepwire.core.spaces import Layout, Leaf, Space
from stepwire.errors import InvalidInputError


def tensor_spec(name: str, dtype: Any, shape: tuple[int, ...] = ()) -> Any:
    return dm.TensorSpec(name=name, dtype=tensor_utils.np_type_to_data_type(dtype), shape=shape)


def leaf_type(leaf: Leaf) -> np.dtype[Any]:
    """A leaf's type in dm_env_rpc, which has no 16-bit types."""
    dtype = np.dtype(leaf.space.dtype)
    return np.dtype(f"{dtype.kind}4") if dtype.itemsize == 2 else dtype


def leaf_specs(layout: Layout) -> list[Any]:
    """A spec for each leaf. A nested one is named by its path, such as observation.arm.0."""
    found = []
    for leaf in layout.leaves:
        dtype = leaf_type(leaf)
        spec = tensor_spec(".".join(map(str, (layout.name, *leaf.keys))), dtype, leaf.shape)
        if dtype.kind != "b" and np.isfinite([leaf.low, leaf.high]).any():
            low, high = (
                x.flat[0] if (x == x.flat[0]).all() else x
                for x in (np.nan_to_num(bound.astype(dtype)) for bound in (leaf.low, leaf.high))
            )
            tensor_spec_utils.set_bounds(spec, low, high)
        found.append(spec)
    return found


def space_of(spec: Any) -> Space:
    if isinstance(spec, specs.StringArray) or min(spec.shape, default=1) < 1:
        raise InvalidInputError(f"{spec.name} is text, or varies in size, so it is not an array")
    dtype = np.dtype(spec.dtype)
    if dtype.kind == "b":
        return spaces.Box(0, 1, spec.shape, np.uint8)
    widest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    bounded = isinstance(spec, specs.BoundedArray)
    low, high = (spec.minimum, spec.maximum) if bounded else widest
    if dtype.kind != "f" and not spec.shape and int(high) - int(low) < 1 << 24:
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low))
    low, high = (np.full(spec.shape, bound, dtype) for bound in (low, high))
    return spaces.Box(low, high, spec.shape, dtype.type)


def unpack(tensor: Any, max_size: int) -> Array:
    """A tensor as an array of at most `max_size` numbers."""
    if math.prod(map(abs, tensor.shape[:64])) > max_size:  # one number can claim to fill any shape
        raise InvalidInputError(f"a tensor has the shape {tensor.shape[:64]}, which is too large")
    try:
        return np.asarray(tensor_utils.unpack_tensor(tensor))
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"a tensor is malformed: {error}") from None
