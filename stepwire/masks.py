"""Action masks, as the contract lays them out."""

import numpy as np

from stepwire.arrays import Batch, Flags, Integers
from stepwire.spaces import Layout


class MaskLayout:
    """A mask has a flag for each value of each element of an action, as in sb3-contrib.

    So for a Discrete space it has one for each action. A space with a Box in it has no masks.
    """

    def __init__(self, actions: Layout) -> None:
        counted = all(leaf.counted for leaf in actions.leaves)
        counts = np.hstack([leaf.counts.ravel() for leaf in actions.leaves] if counted else [0])
        self.width = int(counts.sum())
        self._starts = counts.cumsum() - counts

    def places(self, actions: Batch) -> Integers:
        """Where each element of each action has its flag, as [action, element]."""
        return self._starts + np.hstack([x.reshape(len(x), -1) for x in actions], dtype=np.int64)

    def allows(self, masks: Flags, actions: Batch) -> Flags:
        """Whether each copy's mask allows its action."""
        return np.take_along_axis(masks, self.places(actions), axis=1).all(axis=1)

    def allows_any(self, masks: Flags) -> Flags:
        """Whether each copy's mask allows some action."""
        return np.logical_or.reduceat(masks, self._starts, axis=1).all(axis=1)
