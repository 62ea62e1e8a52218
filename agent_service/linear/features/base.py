"""What every kind of features offers, to Python and to kernels.

Encoded states are one array with a row for each state, and its type says how to read it:

    integers, one a row   the index of the one feature that is 1 (a table)
    uint32, K a row       the indices of K features that are each 1/sqrt(K) (tiles)
    floats                the value of every feature (linear)

Kernels read rows through `width` and `feature`, so each is written once and compiled three ways.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from agent_service.core.step import States
from stepwire.core.arrays import Array, Batch
from stepwire.numerics.compiled import inlined


class Features(ABC):
    size: int
    """How many features there are."""
    energy = 1.0
    """The usual squared length of a state's features. Default step sizes are divided by it."""
    boldness = 1.0
    """The largest default step size, as a share of the whole error."""
    version = 0
    """Goes up whenever the features change their meaning."""

    @abstractmethod
    def encode(self, observations: Batch) -> Array: ...

    def of(self, states: States) -> Array:
        if states.encoded is None or states.encoded[0] != self.version:
            states.encoded = self.version, self.encode(states.observations)
        return states.encoded[1]

    def observe(self, states: States, may_change: bool) -> None:  # noqa: B027
        """Learn what these states show about the space."""

    def arrays(self) -> dict[str, Array]:
        """What must be saved with the weights. Loading writes into these same arrays."""
        return {}

    def loaded(self) -> None:  # noqa: B027
        """Take in newly loaded arrays. Raises ValueError if they are unsafe to use."""


@inlined
def width(encoded: Array) -> int:
    """How many features each row holds."""
    if encoded.ndim == 1:
        return 1
    return encoded.shape[1]


@inlined
def feature(encoded: Array, row: int, k: int) -> tuple[np.uint64, float]:
    """The index and the value of a row's `k`th feature."""
    if encoded.ndim == 1:
        return np.uint64(encoded[row]), 1.0
    entry = encoded[row, k]
    if isinstance(entry, np.uint32):
        return np.uint64(entry), 1 / math.sqrt(encoded.shape[1])
    return np.uint64(k), np.float64(entry)
