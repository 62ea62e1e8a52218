"""The learning curve: what the exploring learner earned, as the run went on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agent_service.core.step import Step
from stepwire.core.arrays import Batch, Floats, Integers
from stepwire.core.outcome import INTERRUPTED
from stepwire.numerics.compiled import kernel
from stepwire.numerics.lookup import row_of

POINTS = 200
_TRACKED = 4096  # copies of a session whose rewards are added up; more would only cost time
_LEAST_SHARE = 0.9  # of copies must have ended an episode, since short episodes end first

_STEPS, _REWARDS, _EPISODES, _RETURNS, _RUNNING, _LATEST = range(6)
"""A copy's sums over the stretch; then its present episode's return, and its latest mean return."""


class Point(NamedTuple):
    """The means are over the stretch since the last point. With no episode ended, one is NaN."""

    steps: int
    episodes: int
    mean_return: float
    mean_reward: float


class Curve:
    """Counts steps and episodes, and keeps at most `POINTS` points however long the run is.

    Copies start together, so they also reach a time limit together, and the episodes that end in
    one stretch are no fair sample. So each copy counts once: with the mean of the episodes that it
    ended in the stretch or, if there were none, with the mean that it had before.
    """

    def __init__(self, points: Sequence[Point] = ()) -> None:
        self.points = list(points)
        self.steps, self.episodes = self.points[-1][:2] if points else (0, 0)
        self._marked_at, self._spacing = self.steps, max(self.steps // POINTS, 1)
        self._tallies: dict[int, Floats] = {}
        """By session: a column for each copy."""

    def add(self, step: Step[Batch]) -> None:
        session = step.states.session
        if session not in self._tallies:
            self._tallies[session] = np.zeros((_LATEST + 1, min(step.copies, _TRACKED)))
            self._tallies[session][_LATEST] = np.nan
        _tally(step.earned.table, step.earned.rows, step.reasons, self._tallies[session])
        self.steps += step.copies - len(step.interrupted)
        self.episodes += len(step.ended) - len(step.interrupted)
        if self.steps >= self._marked_at + self._spacing:
            self.points, self._marked_at = self.so_far(), self.steps
            for tally in self._tallies.values():
                tally[:_RUNNING] = 0
            if len(self.points) >= POINTS:
                self._thin()

    def end_session(self, session: int) -> None:
        if session in self._tallies:
            self._tallies[session][_RUNNING] = 0

    def so_far(self) -> list[Point]:
        """The points, and one for the stretch that is not yet full."""
        if self.steps == self._marked_at:
            return self.points
        totals = [_totals(tally) for tally in self._tallies.values()]
        steps, rewards, known, returns, episodes = np.sum(totals, axis=0)
        mean_return = returns / known if episodes and known >= _LEAST_SHARE * steps else np.nan
        means = float(mean_return), float(rewards / steps if steps else np.nan)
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
def _tally(levels: Floats, rows: Integers | None, reasons: Integers, tally: Floats) -> None:
    for copy in range(tally.shape[1]):
        real, going = reasons[copy] != INTERRUPTED, reasons[copy] == 0
        reward = levels[row_of(rows, copy)]
        so_far, done = tally[_RUNNING, copy] + reward, real and not going
        tally[_STEPS, copy] += real
        tally[_REWARDS, copy] += real * reward
        tally[_EPISODES, copy] += done
        tally[_RETURNS, copy] += done * so_far
        tally[_RUNNING, copy] = going * so_far


@kernel
def _totals(tally: Floats) -> Floats:
    """The steps and rewards; the steps of copies that have a mean return, and those means weighted
    by them; and the episodes.
    """
    steps = rewards = known = returns = episodes = 0.0
    for copy in range(tally.shape[1]):
        if tally[_EPISODES, copy]:
            tally[_LATEST, copy] = tally[_RETURNS, copy] / tally[_EPISODES, copy]
        if not np.isnan(tally[_LATEST, copy]):
            known += tally[_STEPS, copy]
            returns += tally[_STEPS, copy] * tally[_LATEST, copy]
        steps, rewards = steps + tally[_STEPS, copy], rewards + tally[_REWARDS, copy]
        episodes += tally[_EPISODES, copy]
    return np.array([steps, rewards, known, returns, episodes])
