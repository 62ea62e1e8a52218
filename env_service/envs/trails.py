"""Where a world's first few copies have been in their present episodes, for its picture."""

import numpy as np

from env_service.envs.canvas import TRAILS
from stepwire.arrays import Array

_LONGEST = 20_000  # steps


class Trails:
    def __init__(self, copies: int) -> None:
        self.places = np.empty((0, min(copies, len(TRAILS)), 2))
        """Indexed [time, copy, x or y]."""

    def add(self, poses: Array, restarted: Array | slice = slice(0)) -> None:
        """`restarted` picks the copies whose trails begin again here."""
        now = poses[: len(TRAILS), :2]
        self.places = np.concatenate([self.places[-_LONGEST:], now[None]])
        fresh = np.zeros(len(poses), bool)
        fresh[restarted] = True
        self.places[:, fresh[: len(now)]] = now[fresh[: len(now)]]
