"""Action values that are linear in a state's features: Q(s, a) = f(s) . w[:, a]."""

from copy import copy
from typing import Self

import numpy as np

from agent_service.core.action_values import ActionValues
from agent_service.core.step import States
from agent_service.linear.features import Features
from agent_service.linear.features.base import feature, width
from stepwire.core.arrays import Array, Floats, aligned_zeros
from stepwire.numerics.compiled import inlined, kernel

ERROR, COUNT, HISTORY = range(3)
"""What the TD update keeps for each weight: a batch's sum of error times feature, the count of
its terms, and the history that sets the weight's adaptive step size."""


class LinearQ:
    """`weights` is indexed [feature, action]. For a table, it is Q itself."""

    def __init__(self, features: Features, actions: int) -> None:
        self.features = features
        self.weights: Floats = aligned_zeros(features.size, actions)
        self.accumulators: Floats = np.zeros((features.size, actions, HISTORY + 1))

    def of(self, states: States) -> ActionValues:
        """Q(s, .) for each copy."""
        encoded = self.features.of(states)
        if states.masks is None and encoded.ndim == 1:
            return ActionValues(self.weights, encoded)
        table = _all_values(self.weights, encoded)
        if states.masks is not None:
            table = np.where(states.masks, table, -np.inf)
        return ActionValues(table)

    @property
    def history(self) -> Floats:
        return self.accumulators[:, :, HISTORY]

    def clone(self) -> Self:
        """The same features, with a copy of the weights."""
        clone = copy(self)
        clone.weights, clone.accumulators = self.weights.copy(), self.accumulators.copy()
        return clone


@inlined
def fill_values(weights: Floats, encoded: Array, row: int, values: Floats, at: int) -> None:
    """Write the value of every action in a row's state to `values[at]`."""
    index, x = feature(encoded, row, 0)
    for action in range(weights.shape[1]):
        values[at, action] = x * weights[index, action]
    for k in range(1, width(encoded)):
        index, x = feature(encoded, row, k)
        for action in range(weights.shape[1]):
            values[at, action] += x * weights[index, action]


@kernel
def _all_values(weights: Floats, encoded: Array) -> Floats:
    values = np.empty((len(encoded), weights.shape[1]))
    for row in range(len(encoded)):
        fill_values(weights, encoded, row, values, row)
    return values
