"""One training run's agent: the learner, with the books kept around it."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from agent_service.config.settings import ResolvedSettings
from agent_service.core.problem import Problem
from agent_service.core.step import States, Step
from agent_service.linear.divergence import DivergenceMonitor
from agent_service.linear.learner import Learner
from agent_service.runs.checkpoints import Arrays
from agent_service.runs.learning_curve import Curve, Point
from stepwire.core.arrays import Array, Integers
from stepwire.core.files import File

Callback = Callable[["Trainer", Step], None]
"""Called after each step has been learned from."""


class Trainer:
    """Each replica's loop runs in a thread of its own, and they take turns here."""

    def __init__(
        self,
        problem: Problem,
        settings: ResolvedSettings,
        files: Mapping[str, File],
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.problem, self.settings, self._watchers = problem, settings, callbacks
        self.learner = Learner(problem, settings, files)
        self.curve = Curve()
        self.guard = DivergenceMonitor(self.learner, problem)
        self.seconds = 0.0
        """From the first action to the latest update, over every time that the run has run."""
        self.stop = threading.Event()
        """Set this to end the run after the steps in flight."""
        self.failure: BaseException | None = None
        """What the learner or a watcher raised. Unlike a replica's failure, it ends the run."""
        self.lock = threading.Lock()
        self._first_reward_at = -1
        self._started: float | None = None

    def select(self, states: States) -> Integers:
        with self.lock:
            self._started = self._started or time.perf_counter() - self.seconds
            try:
                return self.learner.select(states)
            except BaseException as error:
                self.failure = error
                raise

    def update(self, step: Step) -> None:
        with self.lock:
            try:
                self.curve.add(step)
                self.learner.update(step)
                self.guard.watch(step)
                self._advance_clock(step)
                self.seconds = time.perf_counter() - (self._started or 0)
                for callback in self._watchers:
                    callback(self, step)
            except BaseException as error:
                self.failure = error
                raise

    def forget(self, session: int) -> None:
        with self.lock:
            self.curve.forget(session)
            self.learner.algorithm.forget(session)

    def done(self) -> bool:
        return self.curve.steps >= self.settings.steps or self.stop.is_set()

    def snapshot(self) -> dict[str, Array]:
        """A copy of everything, taken between two steps."""
        with self.lock:
            return {name: array.copy() for name, array in self.learner.state().items()} | {
                "curve": np.array(self.curve.so_far(), float).reshape(-1, len(Point._fields)),
                "books": np.array([self.seconds, self._first_reward_at]),
            }

    def restore(self, arrays: Arrays) -> None:
        self.learner.restore(arrays)
        self.curve = Curve(points_of(arrays))
        self.guard = DivergenceMonitor(self.learner, self.problem, self.curve.episodes)
        self.seconds, self._first_reward_at = arrays["books"].tolist()

    def _advance_clock(self, step: Step) -> None:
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
