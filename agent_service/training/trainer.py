"""The loop's agent while training: the learner, with its learning curve and its clock."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from agent_service.config.registry import find_algorithm
from agent_service.config.settings import ResolvedSettings
from agent_service.core.learner import Files
from agent_service.core.policy import Arrays, Policy
from agent_service.core.problem import Problem
from agent_service.core.step import States, Step
from agent_service.runs.learning_curve import Curve, Point
from agent_service.runs.metrics import Metrics
from stepwire.core.arrays import Array, Batch
from stepwire.errors import InvalidInputError

Callback = Callable[["Trainer", Step[Batch]], None]
"""Called after each step has been learned from. It may set `trainer.stop`."""

_METRICS_NOTED = 100  # times in a run


class Trainer:
    """Each replica's loop runs in a thread of its own, and they take turns here."""

    def __init__(self, problem: Problem, settings: ResolvedSettings, files: Files) -> None:
        self.problem, self.settings = problem, settings
        self.callbacks: Sequence[Callback] = ()
        self.learner = find_algorithm(settings.algorithm)(problem, settings, files)
        self.curve, self.metrics = Curve(), Metrics()
        self.seconds = 0.0
        """From the first action to the latest update, over every time that the run has run.
        Scoring is left out."""
        self.best: Policy | None = None
        """If set, the run keeps this policy in place of the learner's latest."""
        self.score_to_beat = -np.inf
        self.stop = threading.Event()
        """Set this to end the run after the steps in flight."""
        self.failure: BaseException | None = None
        """What the learner or a callback raised. Unlike a replica's failure, it ends the run."""
        self.lock = threading.Lock()
        self._first_reward_at, self._metrics_due = -1, 0.0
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
                if self.curve.steps >= self._metrics_due:
                    self._metrics_due = self.curve.steps + self.settings.steps / _METRICS_NOTED
                    self.note(**self.learner.metrics())
                for callback in self.callbacks:
                    callback(self, step)
            except BaseException as error:
                self.failure = error
                raise

    def note(self, **figures: float) -> None:
        """Add to the run's metrics."""
        for name, value in figures.items():
            self.metrics.add(name, self.curve.steps, self.seconds, float(value))

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._started = self._started and self._started + time.perf_counter() - start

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
            if rings := self.learner.experience():
                own["replay"] = np.array([ring.written for ring in rings.values()])
            if self.best:
                learned |= self.best.arrays
                own["score_to_beat"] = np.array(self.score_to_beat)
        for name in learned.keys() & own.keys():
            raise InvalidInputError(f"a learner cannot name an array {name}: checkpoints use that")
        return learned | own

    def load_checkpoint(self, arrays: Arrays) -> None:
        self.learner.load_checkpoint(arrays)
        self.curve = Curve(points_of(arrays))
        self.seconds, self._first_reward_at = arrays["books"].tolist()
        if "score_to_beat" in arrays:
            self.best = self.learner.policy_class(self.problem, self.settings, arrays)
            self.score_to_beat = float(arrays["score_to_beat"])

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
