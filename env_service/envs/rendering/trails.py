"""Where a world's first few copies have been in their present episodes, for its picture."""

import numpy as np

from env_service.envs.rendering.canvas import TRAILS
from stepwire.core.arrays import Array, Integers

_LONGEST = 20_000  # steps


class Trails:
    def __init__(self, copies: int) -> None:
        self.places = np.zeros((1, min(copies, len(TRAILS)), 2))
        """Indexed [time, copy, x or y]."""

    def add(self, poses: Array) -> None:
        self.places = np.concatenate([self.places[-_LONGEST:], poses[None, : len(TRAILS), :2]])

    def restart(self, poses: Array, copies: Integers) -> None:
        """The trails of these copies begin again, from where they now are."""
        shown = copies[copies < len(TRAILS)]
        self.places[:, shown] = poses[shown, :2]
