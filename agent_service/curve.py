"""The learning curve: what the exploring learner earned, as the run went on."""

from typing import NamedTuple

import numpy as np

from agent_service.step import Step
from stepwire.arrays import Floats, Integers
from stepwire.compiled import kernel
from stepwire.outcome import INTERRUPTED

POINTS = 200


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
        self.steps = self.episodes = 0
        self._returns: dict[int, Floats] = {}
        self._finished = self._dropped = self._earned_before = 0.0
        self._finished_before = 0.0

    def add(self, step: Step) -> None:
        session = step.states.session
        if session not in self._returns:
            self._returns[session] = np.zeros(len(step.rewards))
        returns = self._returns[session]
        returns += step.rewards
        self.steps += len(returns) - len(step.interrupted)
        if endings := step.endings:
            finished, dropped = _collect(returns, endings.copies, endings.reasons)
            self._finished += finished
            self._dropped += dropped
            self.episodes += len(endings.copies) - len(step.interrupted)
        if self.steps >= self._last.steps + self.budget / POINTS:
            self.mark()

    def mark(self) -> None:
        """End the present stretch with a point."""
        steps, episodes = self.steps - self._last.steps, self.episodes - self._last.episodes
        if not steps:
            return
        earned = self._finished + self._dropped + sum(x.sum() for x in self._returns.values())
        mean_return = (self._finished - self._finished_before) / episodes if episodes else np.nan
        mean_reward = float(earned - self._earned_before) / steps
        self.points.append(Point(self.steps, self.episodes, mean_return, mean_reward))
        self._earned_before, self._finished_before = earned, self._finished

    @property
    def _last(self) -> Point:
        return self.points[-1] if self.points else Point(0, 0, np.nan, np.nan)


@kernel
def _collect(returns: Floats, copies: Integers, reasons: Integers) -> tuple[float, float]:
    """Zero the returns of ended episodes. Gives the sums of the finished and the interrupted."""
    finished = dropped = 0.0
    for k, copy in enumerate(copies):
        if reasons[k] == INTERRUPTED:
            dropped += returns[copy]
        else:
            finished += returns[copy]
        returns[copy] = 0
    return finished, dropped
