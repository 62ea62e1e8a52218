"""The loop's agent while training: the learner, with its learning curve and its clock."""

import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from agent_service.config.registry import find_algorithm
from agent_service.config.settings import ResolvedSettings
from agent_service.core.learner import Files
from agent_service.core.policy import Arrays
from agent_service.core.problem import Problem
from agent_service.core.step import States, Step
from agent_service.runs.learning_curve import Curve, Point
from stepwire.core.arrays import Array, Batch
from stepwire.errors import InvalidInputError

Callback = Callable[["Trainer", Step[Batch]], None]
"""Called after each step has been learned from."""


class Trainer:
    """Each replica's loop runs in a thread of its own, and they take turns here."""

    def __init__(self, problem: Problem, settings: ResolvedSettings, files: Files) -> None:
        self.problem, self.settings = problem, settings
        self.callbacks: Sequence[Callback] = ()
        self.learner = find_algorithm(settings.algorithm)(problem, settings, files)
        self.curve = Curve()
        self.seconds = 0.0
        """From the first action to the latest update, over every time that the run has run."""
        self.stop = threading.Event()
        """Set this to end the run after the steps in flight."""
        self.failure: BaseException | None = None
        """What the learner or a callback raised. Unlike a replica's failure, it ends the run."""
        self.lock = threading.Lock()
        self._first_reward_at = -1
        self._started: float | None = None

    def select(self, states: States) -> Batch:
        with self.lock:
            self._started = self._started or time.perf_counter() - self.seconds
            try:
                return self.learner.explore(states)
            except BaseException as error:
                self.failure = error
                raise

    def update(self, step: Step[Batch]) -> None:
        with self.lock:
            try:
                self.curve.add(step)
                self.learner.observe(step)
                self.learner.update()
                self._advance_clock(step)
                self.seconds = time.perf_counter() - (self._started or 0)
                for callback in self.callbacks:
                    callback(self, step)
            except BaseException as error:
                self.failure = error
                raise

    def end_session(self, session: int) -> None:
        with self.lock:
            self.curve.end_session(session)
            self.learner.end_session(session)

    def done(self) -> bool:
        return self.curve.steps >= self.settings.steps or self.stop.is_set()

    def checkpoint(self) -> dict[str, Array]:
        """A copy of everything, taken between two steps."""
        with self.lock:
            learned, points = self.learner.checkpoint(), self.curve.so_far()
            own = {
                "curve": np.array(points, float).reshape(-1, len(Point._fields)),
                "books": np.array([self.seconds, self._first_reward_at]),  # as the format names it
            }
        for name in learned.keys() & own.keys():
            raise InvalidInputError(f"a learner cannot name an array {name}: checkpoints use that")
        return learned | own

    def load_checkpoint(self, arrays: Arrays) -> None:
        self.learner.load_checkpoint(arrays)
        self.curve = Curve(points_of(arrays))
        self.seconds, self._first_reward_at = arrays["books"].tolist()

    def _advance_clock(self, step: Step[Batch]) -> None:
        """Schedules wait for the first reward, or exploration could end before one is found."""
        if self._first_reward_at < 0:
            if not step.rewards.any():
                return
            self._first_reward_at = max(self.curve.steps - step.copies, 0)
        since = self._first_reward_at
        progress = (self.curve.steps - since) / max(self.settings.steps - since, 1)
        self.learner.clock.progress = min(progress, 1.0)


def points_of(arrays: Arrays) -> list[Point]:
    return [Point(int(a), int(b), c, d) for a, b, c, d in arrays["curve"].tolist()]
