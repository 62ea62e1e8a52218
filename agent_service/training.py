"""One training run: the loop, with the books kept around it."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from agent_service import interrupts, loop
from agent_service.curve import Curve
from agent_service.divergence import DivergedError, Guard
from agent_service.feed import Feed
from agent_service.learner import Learner
from agent_service.problem import Problem
from agent_service.runs import Run
from agent_service.settings import Plan
from agent_service.step import States, Step
from stepwire.arrays import Integers
from stepwire.client.service import Options, Service

Watcher = Callable[["Training", Step], None]
"""Called after each step has been learned from."""


class Training:
    """The loop's agent while learning. It passes each step to the learner and to the watchers."""

    def __init__(self, problem: Problem, settings: Plan, watchers: Sequence[Watcher]) -> None:
        self.problem, self.settings, self._watchers = problem, settings, watchers
        self.learner = Learner(problem, settings)
        self.curve = Curve(settings.steps)
        self._guard = Guard(self.learner, problem)
        self.stop = threading.Event()
        """Set this to end the run after the steps in flight."""
        self._first_reward_at: int | None = None
        self._started: float | None = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started if self._started else 0.0

    def select(self, states: States) -> Integers:
        self._started = self._started or time.perf_counter()
        return self.learner.select(states)

    def update(self, step: Step) -> None:
        self.curve.add(step)
        self.learner.update(step)
        self._guard.watch(step)
        self._advance_clock(step)
        for watcher in self._watchers:
            watcher(self, step)

    def done(self) -> bool:
        return self.curve.steps >= self.curve.budget or self.stop.is_set()

    def open_feeds(
        self, services: Sequence[Service], name: str, options: Options, stack: ExitStack, **how: Any
    ) -> list[Feed]:
        """Share the copies between the sessions, and the sessions between the services."""
        settings, feeds = self.settings, []
        if settings.random_starts:
            options = {**options, "random_starts": True}
        for number in range(settings.sessions):
            copies = len(range(number, settings.copies, settings.sessions))
            session = services[number % len(services)].open(name, options, copies, **how)
            seed = session_seed(settings.seed, number)
            feeds.append(Feed(stack.enter_context(session), self.problem, seed, number))
        return feeds

    def run(self, feeds: Sequence[Feed], run: Run) -> None:
        """Learn until the budget is spent. However that ends, save what was learned."""
        arrays = None
        try:
            with interrupts.deferred(self.stop):
                loop.run(feeds, self, self.done)
            self._guard.finish()
            run.status = "finished"
        except BaseException as error:
            run.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            if isinstance(error, DivergedError):
                arrays = self._guard.last_good
            kept = "the last good weights are" if arrays else "what was learned is"
            error.add_note(f"{kept} saved in {run.path}")
            raise
        finally:
            run.steps, run.episodes, run.seconds = (
                self.curve.steps,
                self.curve.episodes,
                self.seconds,
            )
            self.curve.mark()
            run.save(arrays or self.learner.arrays(), self.curve.points)

    def _advance_clock(self, step: Step) -> None:
        """Schedules wait for the first reward, or exploration could end before one is found."""
        if self._first_reward_at is None:
            if not step.rewards.any():
                return
            self._first_reward_at = self.curve.steps - step.copies
        since = self._first_reward_at
        progress = (self.curve.steps - since) / max(self.curve.budget - since, 1)
        self.learner.clock.progress = min(progress, 1.0)


def session_seed(seed: int, number: int) -> int:
    """Far apart, since copy i of a Gymnasium session is seeded with its session's seed plus i."""
    return int(np.random.SeedSequence(seed, spawn_key=[2, number]).generate_state(1)[0] >> 1)
