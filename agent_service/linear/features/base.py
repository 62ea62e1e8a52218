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

from agent_service.core.learner import copy_into
from agent_service.core.policy import Arrays
from agent_service.core.step import States
from stepwire.core.arrays import Array, Batch
from stepwire.numerics.compiled import inlined


class Features(ABC):
    """Turns observations into f(s), the features that action values are linear in."""

    size: int
    """How many features there are."""
    squared_norm = 1.0
    """The usual |f(s)|^2. Default step sizes are divided by it."""
    step_share = 1.0
    """The most that a default step moves a value, as a share of its error."""
    version = 0
    """Goes up whenever the features change their meaning."""

    @abstractmethod
    def encode(self, observations: Batch) -> Array: ...

    @property
    def largest_step(self) -> float:
        return self.step_share / self.squared_norm

    def of(self, states: States) -> Array:
        """The states, encoded once however often they are asked for."""
        version, encoded = states.cache.get("features", (None, None))
        if version != self.version:
            encoded = self.encode(states.observations)
            states.cache["features"] = self.version, encoded
        return encoded

    def observe(self, states: States, may_change: bool) -> None:  # noqa: B027
        """Learn what these states show about the space."""

    def arrays(self) -> dict[str, Array]:
        """What must be saved with the weights."""
        return {}

    def load(self, arrays: Arrays) -> None:
        """Take back what `arrays` gave. Raises ValueError if that is unsafe to use."""
        copy_into(self.arrays(), arrays)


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
