"""The learning curve: what the exploring learner earned, as the run went on."""

from typing import NamedTuple

import numpy as np

from agent_service.step import Step
from stepwire.arrays import Floats, Integers
from stepwire.compiled import kernel
from stepwire.lookup import row_of
from stepwire.outcome import INTERRUPTED

POINTS = 200
_WATCHED = 4096  # copies of a session whose rewards are added up; more would only cost time


class Point(NamedTuple):
    """The means are over the stretch since the last point. With no episode ended, one is NaN."""

    steps: int
    episodes: int
    mean_return: float
    mean_reward: float


class Curve:
    """Counts steps and episodes, and keeps about `POINTS` points however long the run is."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.points: list[Point] = []
        self.steps = self.episodes = self._marked_at = 0
        self._returns: dict[int, Floats] = {}
        self._stretch = np.zeros((2, 2))  # the sum and count of returns, then of rewards

    def add(self, step: Step) -> None:
        session = step.states.session
        if session not in self._returns:
            self._returns[session] = np.zeros(min(step.copies, _WATCHED))
        earned = step.earned
        _tally(earned.table, earned.rows, step.reasons, self._returns[session], self._stretch)
        self.steps += step.copies - len(step.interrupted)
        self.episodes += len(step.ended) - len(step.interrupted)
        if self.steps >= self._marked_at + self.budget / POINTS:
            self.mark()

    def mark(self) -> None:
        """End the present stretch with a point."""
        if self.steps > self._marked_at:
            means = (total / count if count else np.nan for total, count in self._stretch.tolist())
            self.points.append(Point(self.steps, self.episodes, *means))
            self._stretch[:], self._marked_at = 0, self.steps


@kernel
def _tally(
    levels: Floats, rows: Integers | None, reasons: Integers, returns: Floats, stretch: Floats
) -> None:
    finished = episodes = earned = steps = 0.0
    for copy in range(len(returns)):
        real, going = reasons[copy] != INTERRUPTED, reasons[copy] == 0
        reward = levels[row_of(rows, copy)]
        earned, steps = earned + real * reward, steps + real
        so_far, done = returns[copy] + reward, real and not going
        finished, episodes = finished + done * so_far, episodes + done
        returns[copy] = going * so_far
    stretch += np.array([[finished, episodes], [earned, steps]])
