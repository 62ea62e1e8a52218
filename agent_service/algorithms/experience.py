"""One session's recent steps, kept to be learned from again."""

from typing import Any, NamedTuple

import numpy as np

from agent_service.features import Features
from agent_service.step import Step
from stepwire.arrays import Array, Flags, Floats, Integers

GOING, FINAL, BROKEN = range(3)
"""What came after a stored step: the copy's next row, a final state, or something not stored."""

_MOST_BYTES = 256 << 20


class Rows(NamedTuple):
    """Each copy has `span` consecutive rows, which it fills as a ring."""

    encoded: Array
    actions: Integers
    rewards: Floats
    sequels: Integers


class Experience:
    def __init__(self, step: Step, features: Features, steps: int) -> None:
        encoded, masks = features.of(step.states), step.states.masks
        self.copies, self.written = len(encoded), 0
        each = sum(array.nbytes for array in (encoded, step.rewards, *step.states.observations))
        self.span = max(2, min(steps // self.copies + 1, _MOST_BYTES // each))
        sequels = np.empty(self.copies, np.uint8)
        self.rows = Rows(*map(self._room, (encoded, step.actions, step.rewards, sequels)))
        self.observations = [self._room(array) for array in step.states.observations]
        self.masks: Flags | None = None if masks is None else self._room(masks)

    def add(self, step: Step, features: Features) -> None:
        now = slice(self.written % self.span, None, self.span)
        encoded, actions, rewards, sequels = self.rows
        encoded[now], actions[now], rewards[now] = (
            features.of(step.states),
            step.actions,
            step.rewards,
        )
        sequels[now] = GOING
        if step.endings:
            sequels[now][step.ended] = BROKEN
            sequels[now][step.terminated] = FINAL
        for stored, array in zip(self.observations, step.states.observations, strict=True):
            stored[now] = array
        if self.masks is not None:
            self.masks[now] = step.states.masks
        self.written += 1

    def encode_again(self, features: Features) -> None:
        for first in range(0, self.copies * self.span if self.written else 0, self.span):
            kept = slice(first, first + min(self.written, self.span))
            self.rows.encoded[kept] = features.encode([x[kept] for x in self.observations])

    def _room(self, like: Array) -> Any:
        return np.zeros((self.copies * self.span, *like.shape[1:]), like.dtype)
