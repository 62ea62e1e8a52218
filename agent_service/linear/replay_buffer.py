"""The replay buffer: one session's recent steps, kept to be learned from again."""

from typing import Any, NamedTuple

import numpy as np

from agent_service.core.policy import Arrays
from agent_service.core.step import States
from agent_service.linear.features import Features
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Flags, Floats, Integers
from stepwire.core.outcome import TERMINATED, TRUNCATED

CONTINUES, FINAL, CUT, TIMED_OUT = range(4)
"""A stored step's next state is the copy's next row, terminal, unknown, or kept separately."""

_MOST_BYTES = 256 << 20


class Rows(NamedTuple):
    """Each copy has `span` consecutive rows, which it fills as a ring. Arrays of states have a
    second half, which holds the next state of each step that timed out.
    """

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
        self._size = self.copies * self.span
        columns = (np.zeros(self._size, kind) for kind in (actions, float, np.uint8))
        self.rows = Rows(self._allocate(encoded), *columns)
        self.observations = [self._allocate(array) for array in states.observations]
        self.masks: Flags | None = None if masks is None else self._allocate(masks)

    def add(self, step: TDStep, features: Features) -> None:
        now = slice(self.written % self.span, self._size, self.span)
        _, actions, rewards, endings = self.rows
        actions[now], rewards[now], endings[now] = step.actions, step.rewards, CONTINUES
        self._store(now, step.states, slice(None), features)
        if ended := step.following.endings:
            endings[now][ended.copies] = np.where(ended.reasons & TERMINATED, FINAL, CUT)
            if len(late := ended.copies[ended.reasons == TRUNCATED].astype(int)):
                endings[now][late] = TIMED_OUT
                self._store(self._size + late * self.span + now.start, step.after, late, features)
        self.written += 1

    def cut(self) -> None:
        """Whatever is added next does not follow on from the newest rows."""
        newest = self.rows.endings[(self.written - 1) % self.span :: self.span]
        newest[newest == CONTINUES] = CUT

    def state(self) -> dict[str, Array]:
        """The rows that are in use, as [copy, age], oldest first."""
        times = np.arange(max(self.written - self.span, 0), self.written) % self.span
        return {name: array.take(times, axis=1) for name, array in self._by_copy().items()}

    def restore(self, state: Arrays, features: Features) -> None:
        """Raises ValueError if the arrays have other shapes than `state` gives."""
        self.written = min(state["rewards"].shape[1], self.span)
        for name, array in self._by_copy().items():
            if name in state or not name.startswith("final"):  # format 1 has no final states
                np.copyto(array[:, : self.written], state[name][:, -self.written :], "no")
        self.encode_again(features)
        self.cut()

    def encode_again(self, features: Features) -> None:
        for first in range(0, self.copies * self.span if self.written else 0, self.span):
            kept = slice(first, first + min(self.written, self.span))
            self.rows.encoded[kept] = features.encode([x[kept] for x in self.observations])
        if len(finals := self._size + np.flatnonzero(self.rows.endings == TIMED_OUT)):
            self.rows.encoded[finals] = features.encode([x[finals] for x in self.observations])

    def _store(self, rows: Any, states: States, copies: Any, features: Features) -> None:
        self.rows.encoded[rows] = features.of(states)[copies]
        for stored, array in zip(self.observations, states.observations, strict=True):
            stored[rows] = array[copies]
        if states.masks is not None and self.masks is None:
            self.masks = ~self._allocate(states.masks)
        if self.masks is not None:
            self.masks[rows] = True if states.masks is None else states.masks[copies]

    def _by_copy(self) -> dict[str, Array]:
        """By the names that checkpoints use, in which the endings are "sequels"."""
        named = dict(zip(("actions", "rewards", "sequels"), self.rows[1:], strict=True))
        states = {f"leaf{k}": x for k, x in enumerate(self.observations)}
        for name, array in (states | ({} if self.masks is None else {"masks": self.masks})).items():
            named[name], named[f"final-{name}"] = np.split(array, 2)
        return {name: x.reshape(self.copies, self.span, *x.shape[1:]) for name, x in named.items()}

    def _allocate(self, like: Array) -> Any:
        return np.zeros((2 * self._size, *like.shape[1:]), like.dtype)
