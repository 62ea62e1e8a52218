"""Actions as a network gives them, and as the environment takes them."""

import math

import numpy as np

from agent_service.core.action_grid import finite_bounds
from agent_service.core.inputs import Inputs
from agent_service.core.problem import Problem
from stepwire.core.arrays import Array, Batch, Flags, Integers

_MOST_JOINT = 256  # choices


class DiscreteActions:
    """An action is a choice on each of some branches, and its value is the sum of theirs.

    Usually one branch has every choice of the action grid. Where there are too many, each element
    of the action is a branch (Tavakoli, Pardo and Kormushev, 2018).
    """

    def __init__(self, problem: Problem) -> None:
        self._inputs = inputs = Inputs(problem.description.actions)
        counts = (inputs.high + 1).astype(np.int64).tolist() if inputs.categorical.all() else []
        self.is_joint = len(counts) <= 1 or math.prod(counts) <= _MOST_JOINT
        if self.is_joint:
            self._grid = problem.action_grid
            counts = [self._grid.count]
        self.exists = np.arange(max(counts)) < np.array(counts)[:, None]
        """[branch, choice]: a shorter branch is padded."""
        self.dtype = np.dtype((np.int32, (len(counts),)))

    def encode(self, actions: Batch) -> Integers:
        """As [row, branch]."""
        return (
            self._grid.nearest(actions)[:, None] if self.is_joint else self._inputs.numbers(actions)
        )

    def decode(self, choices: Integers) -> Batch:
        return self._grid.batch(choices[:, 0]) if self.is_joint else self._inputs.batch(choices)

    def allowed(self, masks: Flags | None, rows: int) -> Flags:
        """The environment's masks as [row, branch, choice]."""
        if masks is None:
            return np.broadcast_to(self.exists, (rows, *self.exists.shape))
        if self.is_joint:
            return self._grid.allowed(masks)[:, None]
        flags = np.zeros((rows, *self.exists.shape), bool)
        flags[:, self.exists] = masks
        return flags


class ContinuousActions:
    """Each element goes from -1 to 1, and is stretched over its bounds."""

    def __init__(self, problem: Problem) -> None:
        self._inputs = inputs = Inputs(problem.description.actions, problem.widest_bound)
        self._low, self._high = finite_bounds(inputs.low, inputs.high, inputs.bounded)
        self._centre, self._radius = (self._high + self._low) / 2, (self._high - self._low) / 2
        self.size = inputs.size
        self.dtype = np.dtype((np.float32, (self.size,)))

    def encode(self, actions: Batch) -> Array:
        return (self._inputs.numbers(actions) - self._centre) / np.maximum(self._radius, 1e-30)

    def decode(self, numbers: Array) -> Batch:
        numbers = (self._centre + self._radius * numbers).clip(self._low, self._high)
        return self._inputs.batch(np.where(self._inputs.whole, numbers.round(), numbers))
