"""Names for the kinds of array that pass between modules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Batch = Sequence[Array]
"""One array for each leaf of a space, each with a row for each copy."""


def index_type(count: int) -> np.dtype[Any]:
    """The narrowest unsigned type that can tell `count` things apart."""
    return np.min_scalar_type(max(int(count) - 1, 0))
