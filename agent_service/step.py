"""What an algorithm sees: the states of a batch of copies, and one step of them all."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from stepwire.arrays import Batch, Flags, Floats, Integers
from stepwire.compiled import kernel
from stepwire.outcome import INTERRUPTED, TERMINATED, TRUNCATED, Endings, patched

NOBODY: Integers = np.empty(0, np.uint32)


@dataclass(slots=True)
class States:
    """Where each copy of a session is, and which actions it is allowed."""

    observations: Batch
    masks: Flags | None = None
    session: int = 0
    endings: Endings | None = None
    """The episodes that ended on the way here."""
    applied: tuple[Integers, Integers] | None = None
    """The copies that came here by another action than the one sent, and those actions."""
    encoded: Any = field(default=None, repr=False)
    """Kept by the features, so that they encode these states once."""

    def __len__(self) -> int:
        return len(self.observations[0])


class Step:
    """Each copy was in `states`, ran `actions`, earned `rewards`, and came to `after`.

    `following` is what the copies act on next: `after`, except where a new episode has begun.
    """

    discount = 1.0

    def __init__(self, states: States, actions: Integers, rewards: Floats, following: States):
        self.states, self.rewards, self.following = states, rewards, following
        self.actions = patched(actions, *following.applied) if following.applied else actions
        self.endings = following.endings

    @property
    def ended(self) -> Integers:
        """The copies whose episodes ended, for any reason."""
        return self.endings.copies if self.endings else NOBODY

    @cached_property
    def terminated(self) -> Integers:
        """The copies that came to a final state, which is worth nothing."""
        return self._ended_by(TERMINATED)

    @cached_property
    def interrupted(self) -> Integers:
        """The copies whose step may not have happened. Nothing is learned from them."""
        return self._ended_by(INTERRUPTED)

    @cached_property
    def after(self) -> States:
        """The states that the actions led to. Those of terminated copies mean nothing."""
        following, endings = self.following, self.endings
        if not endings or not len(self._ended_by(TRUNCATED)):
            return following
        parts = zip(following.observations, endings.observations, strict=True)
        observations = [patched(array, endings.copies, finals) for array, finals in parts]
        masks = following.masks
        if masks is not None and endings.masks is not None:
            masks = patched(masks, endings.copies, endings.masks)
        return States(observations, masks, following.session)

    def backup(self, next_values: Floats) -> Floats:
        """reward + discount * next value, or the reward alone where the episode terminated."""
        return _backup(self.rewards, self.discount, next_values, self.terminated)

    def _ended_by(self, reason: int) -> Integers:
        if not self.endings:
            return NOBODY
        return _having(self.endings.copies, self.endings.reasons, reason)


@kernel
def _backup(rewards: Floats, discount: float, next_values: Floats, terminated: Integers) -> Floats:
    if len(next_values) != len(rewards):
        raise ValueError("backup needs one next value for each copy")
    targets = np.empty(len(rewards))
    for i in range(len(rewards)):
        targets[i] = rewards[i] + discount * next_values[i]
    for i in terminated:
        targets[i] = rewards[i]
    return targets


@kernel
def _having(copies: Integers, reasons: Integers, reason: int) -> Integers:
    found, count = np.empty(len(copies), np.uint32), 0
    for k in range(len(copies)):
        found[count] = copies[k]
        count += reasons[k] & reason != 0
    return found[:count]
