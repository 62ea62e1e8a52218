"""The replay buffer: one session's recent steps, kept to be learned from again."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agent_service.core.step import States
from agent_service.linear.features import Features
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Flags, Floats, Integers

CONTINUES, FINAL, CUT = range(3)
"""What came after a stored step: the copy's next row, a final state, or something not stored."""

_MOST_BYTES = 256 << 20


class Rows(NamedTuple):
    """Each copy has `span` consecutive rows, which it fills as a ring."""

    encoded: Array
    actions: Integers
    rewards: Floats
    endings: Integers


class ReplayBuffer:
    """Keeps the observations beside their features, which may have to be worked out again."""

    def __init__(
        self, states: States, actions: np.dtype[Any], features: Features, steps: int
    ) -> None:
        """Room for up to `steps` steps, from states like these."""
        encoded, masks = features.of(states), states.masks
        self.copies, self.written = len(encoded), 0
        each = sum(array.nbytes for array in (encoded, *states.observations)) + 8 * self.copies
        self.span = max(2, min(steps // self.copies + 1, _MOST_BYTES // each))
        columns = (np.empty(0, kind) for kind in (actions, np.dtype(float), np.dtype(np.uint8)))
        self.rows = Rows(*map(self._allocate, (encoded, *columns)))
        self.observations = [self._allocate(array) for array in states.observations]
        self.masks: Flags | None = None if masks is None else self._allocate(masks)

    def add(self, step: TDStep, features: Features) -> None:
        now = slice(self.written % self.span, None, self.span)
        encoded, actions, rewards, endings = self.rows
        encoded[now], actions[now] = features.of(step.states), step.actions
        rewards[now], endings[now] = step.rewards, CONTINUES
        if step.following.endings:
            endings[now][step.ended] = CUT
            endings[now][step.terminated] = FINAL
        for stored, array in zip(self.observations, step.states.observations, strict=True):
            stored[now] = array
        masks = step.states.masks
        if masks is not None and self.masks is None:
            self.masks = ~self._allocate(masks)
        if self.masks is not None:
            self.masks[now] = True if masks is None else masks
        self.written += 1

    def cut(self) -> None:
        """Whatever is added next does not follow on from the newest rows."""
        newest = self.rows.endings[(self.written - 1) % self.span :: self.span]
        newest[newest == CONTINUES] = CUT

    def state(self) -> dict[str, Array]:
        """The rows that are in use, as [copy, age], oldest first."""
        times = np.arange(max(self.written - self.span, 0), self.written) % self.span
        return {name: array.take(times, axis=1) for name, array in self._by_copy().items()}

    def restore(self, state: Callable[[str], Array], features: Features) -> None:
        """Raises ValueError if the arrays have other shapes than `state` gives."""
        self.written = min(state("rewards").shape[1], self.span)
        for name, array in self._by_copy().items():
            np.copyto(array[:, : self.written], state(name)[:, -self.written :], "no")
        self.encode_again(features)
        self.cut()

    def _by_copy(self) -> dict[str, Array]:
        named: dict[str, Array] = {f"leaf{k}": x for k, x in enumerate(self.observations)}
        named |= dict(zip(("actions", "rewards", "sequels"), self.rows[1:], strict=True))
        named |= {} if self.masks is None else {"masks": self.masks}
        return {name: x.reshape(self.copies, self.span, *x.shape[1:]) for name, x in named.items()}

    def encode_again(self, features: Features) -> None:
        for first in range(0, self.copies * self.span if self.written else 0, self.span):
            kept = slice(first, first + min(self.written, self.span))
            self.rows.encoded[kept] = features.encode([x[kept] for x in self.observations])

    def _allocate(self, like: Array) -> Any:
        return np.zeros((self.copies * self.span, *like.shape[1:]), like.dtype)
