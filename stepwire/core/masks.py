"""Action masks and reset masks, as the contract lays them out."""

import numpy as np

from stepwire.core.arrays import Batch, Flags, Integers
from stepwire.core.outcome import MASK_KEY, Info
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError

RESET_MASK = "reset_mask"
"""The reset option that marks the copies to restart, as in Gymnasium."""


class MaskLayout:
    """The layout of a mask: a flag for each value of each action element, as in sb3-contrib.

    So for a Discrete space it has one for each action. A space with a Box in it has no masks.
    """

    def __init__(self, actions: Layout) -> None:
        counted = all(leaf.counted for leaf in actions.leaves)
        counts = np.hstack([leaf.counts.ravel() for leaf in actions.leaves] if counted else [0])
        self.width = int(counts.sum())
        self.starts = counts.cumsum() - counts
        """Where each element's flags begin."""
        self._leaves = actions.leaves

    def places(self, actions: Batch) -> Integers:
        """Where each element of each action has its flag, as [action, element]."""
        return self.starts + np.hstack([x.reshape(len(x), -1) for x in actions], dtype=np.int64)

    def allows(self, masks: Flags, actions: Batch) -> Flags:
        """Whether each copy's mask allows its action."""
        return np.asarray(np.take_along_axis(masks, self.places(actions), axis=1).all(axis=1))

    def allows_any(self, masks: Flags) -> Flags:
        """Whether each copy's mask allows some action."""
        return np.asarray(np.logical_or.reduceat(masks, self.starts, axis=1).all(axis=1))

    def sample(self, masks: Flags, random: np.random.Generator) -> Batch:
        """For each copy, any one of the actions that its mask allows."""
        scores = np.split(masks + random.random(masks.shape), self.starts[1:], axis=1)
        values = np.column_stack([each.argmax(axis=1) for each in scores])
        parts = np.split(values, np.cumsum([leaf.size for leaf in self._leaves])[:-1], axis=1)
        leaves = zip(self._leaves, parts, strict=True)
        return [part.reshape(-1, *leaf.shape).astype(leaf.dtype) for leaf, part in leaves]


def observation_mask_leaves(observations: Layout) -> list[int]:
    """The indices of the leaves that hold a mask: one, or several where it is a Tuple or a Dict."""
    return [at for at, leaf in enumerate(observations.leaves) if MASK_KEY in leaf.keys]


def reset_mask(options: Info, copies: int) -> Flags:
    """Whether a reset with these options restarts each copy."""
    marked = np.asarray(options.get(RESET_MASK, np.ones(copies, bool)))
    if marked.dtype != bool or marked.shape != (copies,):
        raise InvalidInputError(
            f"{RESET_MASK} must be an array of {copies} booleans, not {marked!r:.100}"
        )
    return marked
