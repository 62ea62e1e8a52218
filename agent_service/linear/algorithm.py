"""The learner behind every algorithm on tables, tiles and linear weights."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from agent_service.config.settings import OPTIONAL, ResolvedSettings
from agent_service.core import seeds
from agent_service.core.exploration import EpsilonGreedy, Exploration, RelativeSoftmax, Softmax
from agent_service.core.learner import Files, Learner, copy_into
from agent_service.core.policy import Arrays, Policy
from agent_service.core.problem import Problem
from agent_service.core.schedules import Schedule
from agent_service.core.step import States, Step
from agent_service.linear.divergence import DivergenceMonitor
from agent_service.linear.features import make_features
from agent_service.linear.initial import set_initial_values
from agent_service.linear.linear_q import LinearQ
from agent_service.linear.policy import LinearPolicy, SelectingPolicy
from agent_service.linear.td_update import Numbers, TDStep, Traces, td_update
from agent_service.linear.tracing import Tracer
from stepwire.core.arrays import Array, Batch, Integers
from stepwire.core.outcome import TERMINATED
from stepwire.errors import InvalidInputError
from stepwire.numerics.lookup import Lookup
from stepwire.numerics.randomness import new_rng

_WARM_HISTORY = 150.0  # which gives a first adaptive step size of 0.05
_FORGETTING = 100.0  # a step size's history decays by exp(-this) over `drift_steps`


class Algorithm(Learner):
    """Subclass this and write `target`. It then serves tables, tiles and linear weights alike.

    Inside it, actions are the numbered choices of `problem.action_grid`. A subclass that writes
    `select` and `learn` instead keeps its own parameters in `state`, and `select` is its policy.
    """

    settings: ResolvedSettings
    policy_class: ClassVar[type[Policy]] = LinearPolicy
    off_policy = True
    feature_kinds: ClassVar[tuple[str, ...]] = "table", "bins", "linear", "tiles"
    optional_settings = OPTIONAL - {"policy", "frames"}
    bootstrap: ClassVar[str] = "next value"
    """What --trace calls the value that its target discounts."""

    def __init_subclass__(cls) -> None:
        own = vars(cls).keys()
        if Algorithm in cls.__bases__ and "select" in own and not {"target", "policy_class"} & own:
            cls.policy_class = type("Policy", (SelectingPolicy,), {"algorithm": cls})

    def __init__(self, problem: Problem, settings: ResolvedSettings, files: Files) -> None:
        choices = problem.action_grid.count
        self.features = make_features(problem.observations, choices, settings, self.replays)
        self.values = LinearQ(self.features, choices)
        set_initial_values(self.values, settings, problem, files)
        self.rng = new_rng(seeds.exploring(settings.seed))
        self.gain = 0.0
        """The estimated average reward a step (R-bar in Sutton and Barto)."""
        self.planned = 0
        """The updates made from a model or from stored steps."""
        self._pending: list[Step[Batch]] = []
        self._tracer = Tracer(problem, self.features, self.bootstrap) if settings.trace else None
        # The share of the run after which features are frozen, since a change resets the weights.
        self._features_fixed_at = 0.55 if self.sample_efficient else 0.2
        super().__init__(problem, settings, files)
        self.alpha = self._schedule("alpha") if settings.alpha else None
        self.exploration = self._exploration()
        self._monitor = DivergenceMonitor(self, self.values)

    # What an algorithm writes

    def target(self, step: TDStep) -> Numbers:
        """For each copy, the number that Q(state, action) should move towards."""
        raise NotImplementedError(f"{type(self).__name__} needs a target method")

    def select(self, states: States) -> Integers:
        """The choice that each copy takes."""
        return self.exploration.choose(self.values.of(states))

    def learn(self, step: TDStep) -> float:
        """Learn from a step, and give the mean error."""
        return self.move_towards(self.values, step, self.target(step))

    def policy_arrays(self) -> dict[str, Array]:
        return {"weights": self.values.weights} | self.features.arrays()

    def on_drift(self, share: float) -> None:
        """This `share` of `drift_steps` has passed, so raise the adaptive step sizes."""
        self.values.history[:] *= math.exp(-_FORGETTING * share)

    def on_new_features(self) -> None:
        """The features have changed their meaning, and the weights have been set afresh."""

    # The Learner interface

    def explore(self, states: States) -> Batch:
        grid, version = self.problem.action_grid, self.features.version
        seen = grid.mask_choices(states)
        self.features.observe(seen, may_change=self.clock.progress < self._features_fixed_at)
        if self.features.version != version:
            self.values.weights[:] = self.values.accumulators[:] = 0
            set_initial_values(self.values, self.settings, self.problem, self.files)
            self.on_new_features()
        seen.cache["chosen"] = choices = self.select(seen)
        return grid.batch(choices)

    def observe(self, step: Step[Batch]) -> None:
        self._pending.append(step)

    def update(self) -> None:
        pending, self._pending = self._pending, []
        for step in map(self._as_td_step, pending):
            self._monitor.watch(step)
            self.exploration.observe(step.earned)
            if drift := self.problem.description.drift_steps:
                self.on_drift(step.copies / self.settings.sessions / drift)
            if self.problem.objective == "average":
                self._learn_differential(step)
            else:
                self.learn(step)

    def move_towards(
        self, q: LinearQ, step: TDStep, targets: Numbers, traces: Traces | None = None
    ) -> float:
        """The TD update, at the step size of the moment."""
        alpha = self.alpha.now() if self.alpha else None
        return (self._tracer or td_update)(q, step, targets, alpha, traces)

    def policy(self) -> Policy:
        selects = issubclass(self.policy_class, SelectingPolicy)
        arrays = self.policy_arrays() | (self.state() if selects else {})
        return self.policy_class(self.problem, self.settings, arrays)

    def checkpoint(self) -> dict[str, Array]:
        """The names are those of the stored format, in which "stream" is the random state."""
        numbers = np.array([self.clock.progress, self.gain, self._features_fixed_at])
        own = {"history": self.values.history.copy(), "stream": self.rng.copy(), "learner": numbers}
        return super().checkpoint() | own

    def load_checkpoint(self, arrays: Arrays) -> None:
        own = {"weights": self.values.weights, "history": self.values.history, "stream": self.rng}
        copy_into(own, arrays)
        self.features.load(arrays)
        self.clock.progress, self.gain, self._features_fixed_at = arrays["learner"].tolist()
        self.restore(arrays)
        self._monitor = DivergenceMonitor(self, self.values, resumed=True)

    def warm_start(self, policy: Policy) -> None:
        """The policy has the same features, which from then on keep their meaning."""
        try:
            copy_into({"weights": self.values.weights}, policy.arrays)
            self.features.load(policy.arrays)
        except (KeyError, ValueError):
            raise InvalidInputError(
                "that run has other weights than this one needs: use its horizon and its kind of "
                "algorithm"
            ) from None
        self.values.history[:], self._features_fixed_at = _WARM_HISTORY, 0.0

    def finish(self) -> None:
        self._monitor.finish()

    def _as_td_step(self, step: Step[Batch]) -> TDStep:
        grid = self.problem.action_grid
        states = grid.mask_choices(step.states)
        choices = None if step.following.overrides else states.cache.get("chosen")
        return TDStep(
            states, grid.nearest(step.actions) if choices is None else choices,
            step.earned, grid.mask_choices(step.following), grid.mask_choices(step.after),
            step.reasons, step.ended, step.interrupted, self.problem.discount,
        )  # fmt: skip

    def _learn_differential(self, step: TDStep) -> None:
        """Differential learning (Wan, Naik and Sutton, 2021): each reward r becomes r - gain.

        The task is continuing: a terminal state leads to the next episode's start.
        """
        following = replace(step.following, overrides=None)
        if (endings := following.endings) and len(step.terminated):
            following = replace(following, endings=endings.only(endings.reasons & TERMINATED == 0))
        excess = Lookup(step.earned.table - self.gain, step.earned.rows)
        error = self.learn(TDStep.of(step.states, step.actions, excess, following, 1.0))
        self.gain += min(0.05, 0.002 * step.copies) * error

    def _exploration(self) -> Exploration:
        if self.settings.exploration != "softmax":
            return EpsilonGreedy(self._schedule("epsilon"), self.rng)
        if self.settings.temperature:
            return Softmax(self._schedule("temperature"), self.rng)
        return RelativeSoftmax(self.clock, self.rng)

    def _schedule(self, name: str) -> Schedule:
        first, last = getattr(self.settings, name), getattr(self.settings, f"final_{name}")
        exponential = self.settings.decay == "exponential"
        return Schedule(self.clock, first, first if last is None else last, exponential)
