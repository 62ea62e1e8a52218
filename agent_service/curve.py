"""The learning curve: what the exploring learner earned, as the run went on."""

from collections.abc import Sequence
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
    """Counts steps and episodes, and keeps at most `POINTS` points however long the run is."""

    def __init__(self, points: Sequence[Point] = ()) -> None:
        self.points = list(points)
        self.steps, self.episodes = self.points[-1][:2] if points else (0, 0)
        self._marked_at, self._spacing = self.steps, max(self.steps // POINTS, 1)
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
        if self.steps >= self._marked_at + self._spacing:
            self.points, self._stretch[:], self._marked_at = self.so_far(), 0, self.steps
            if len(self.points) >= POINTS:
                self._thin()

    def forget(self, session: int) -> None:
        self._returns.pop(session, None)

    def so_far(self) -> list[Point]:
        """The points, and one for the stretch that is not yet full."""
        if self.steps == self._marked_at:
            return self.points
        means = (total / count if count else np.nan for total, count in self._stretch.tolist())
        return [*self.points, Point(self.steps, self.episodes, *means)]

    def _thin(self) -> None:
        """Join the points in pairs."""
        table, firsts = np.array(self.points), range(0, len(self.points), 2)
        means = table[:, 2:]
        weights = np.diff(table[:, [1, 0]], axis=0, prepend=0) * np.isfinite(means)
        totals = np.add.reduceat(weights * np.nan_to_num(means), firsts)
        with np.errstate(invalid="ignore"):
            joined = (totals / np.add.reduceat(weights, firsts)).tolist()
        lasts = (self.points[at : at + 2][-1] for at in firsts)
        self.points = [Point(*last[:2], *pair) for last, pair in zip(lasts, joined, strict=True)]
        self._spacing = self.steps // len(self.points)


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
    stretch[0, 0], stretch[0, 1] = stretch[0, 0] + finished, stretch[0, 1] + episodes
    stretch[1, 0], stretch[1, 1] = stretch[1, 0] + earned, stretch[1, 1] + steps
