"""The learner: features, values, exploration and an algorithm, put together from settings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from agent_service.algorithms import find_algorithm
from agent_service.config.settings import ResolvedSettings
from agent_service.core import seeds
from agent_service.core.exploration import EpsilonGreedy, Exploration, RelativeSoftmax, Softmax
from agent_service.core.problem import Problem
from agent_service.core.schedules import Clock, Schedule
from agent_service.core.step import States, Step
from agent_service.linear.features import make_features
from agent_service.linear.initial import set_initial_values
from agent_service.linear.linear_q import LinearQ
from agent_service.linear.policy import Policy
from agent_service.linear.tracing import TracedQ
from agent_service.runs.checkpoints import Arrays, load_all
from stepwire.core.arrays import Array, Integers
from stepwire.core.files import File
from stepwire.core.outcome import TERMINATED
from stepwire.numerics.lookup import Lookup
from stepwire.numerics.randomness import RngState, new_rng

_WARM_HISTORY = 150.0  # which gives a first adaptive step size of 0.05


class Learner:
    """Whoever runs the learner moves its `clock`."""

    def __init__(
        self, problem: Problem, settings: ResolvedSettings, files: Mapping[str, File] = {}
    ) -> None:
        self._problem, self._settings, self._files = problem, settings, files
        self.clock = Clock()
        self.gain = 0.0
        """The reward a step, as the average objective estimates it."""
        actions = problem.actions.count
        self.features = make_features(problem.observations, actions, settings)
        alpha = self._schedule("alpha") if settings.alpha else None
        self.values = LinearQ(self.features, actions, alpha)
        kind = find_algorithm(settings.algorithm)
        if settings.trace:
            self.values = TracedQ(self.features, actions, alpha, problem, kind.bootstrap)
        set_initial_values(self.values, settings, problem, files)
        rng = new_rng(seeds.exploring(settings.seed))
        exploration = self._exploration(rng)
        self.algorithm = kind(self.values, exploration, rng, settings, problem, files)
        # Features may change while there is still time to learn again what that loses.
        self._settled_at = 0.55 if kind.plans else 0.2

    def select(self, states: States) -> Integers:
        version = self.features.version
        self.features.observe(states, may_change=self.clock.progress < self._settled_at)
        if self.features.version != version:
            self.values.weights[:] = self.values.ledger[:] = 0
            set_initial_values(self.values, self._settings, self._problem, self._files)
            self.algorithm.start_over()
        return self.algorithm.select(states)

    def update(self, step: Step) -> None:
        self.algorithm.exploration.observe(step.earned)
        if self._problem.objective == "average":
            return self._update_differential(step)
        if drift := self._problem.description.drift_steps:
            self.algorithm.age(step.copies / self._settings.sessions / drift)
        step.discount = self._problem.discount
        self.algorithm.update(step)
        return None

    def arrays(self) -> dict[str, Array]:
        """Everything that the learned policy needs."""
        return self.algorithm.result() | self.features.arrays()

    def warm_start(self, policy: Policy) -> None:
        """Take on a policy with the same features, which then keep their meaning."""
        load_all(self.features.arrays(), policy.features.arrays())
        self.features.loaded()
        self.values.weights[:], self._settled_at = policy.weights, 0.0
        self.values.history[:] = _WARM_HISTORY
        self.algorithm.warmed()

    def state(self) -> dict[str, Array]:
        """The policy, and all else that learning needs to go on. These are not copies."""
        numbers = np.array([self.clock.progress, self.gain, self._settled_at])
        return self._own() | self.algorithm.state() | self.arrays() | {"learner": numbers}

    def restore(self, arrays: Arrays) -> None:
        load_all(self._own() | self.features.arrays(), arrays)
        self.features.loaded()
        self.clock.progress, self.gain, self._settled_at = arrays["learner"].tolist()
        self.algorithm.restore(arrays)

    def _own(self) -> dict[str, Array]:
        values, rng = self.values, self.algorithm.rng
        return {"weights": values.weights, "history": values.history, "stream": rng}

    def _update_differential(self, step: Step) -> None:
        """Differential learning (Wan, Naik and Sutton, 2021): rewards count against the gain.

        Life goes on after a final state, so its successor is the next episode's start.
        """
        following = step.following
        if (endings := step.endings) and len(step.terminated):
            going = endings.reasons & TERMINATED == 0
            following = replace(following, endings=endings.only(going))
        excess = Lookup(step.earned.table - self.gain, step.earned.rows)
        error = self.algorithm.update(Step(step.states, step.actions, excess, following))
        step.following.promised = following.promised
        self.gain += min(0.05, 0.002 * step.copies) * error

    def _exploration(self, rng: RngState) -> Exploration:
        settings = self._settings
        if settings.exploration != "softmax":
            return EpsilonGreedy(self._schedule("epsilon"), rng)
        if settings.temperature:
            return Softmax(self._schedule("temperature"), rng)
        return RelativeSoftmax(self.clock, rng)

    def _schedule(self, name: str) -> Schedule:
        first, last = getattr(self._settings, name), getattr(self._settings, f"final_{name}")
        exponential = self._settings.decay == "exponential"
        return Schedule(self.clock, first, first if last is None else last, exponential)
