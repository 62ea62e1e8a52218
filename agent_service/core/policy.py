"""The Policy interface: it maps observations to actions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from gymnasium.spaces import Discrete

from agent_service.core.action_values import ActionValues
from agent_service.core.problem import Problem
from agent_service.core.step import States
from stepwire.core.arrays import Array, Batch, Flags, Floats, Integers

Arrays = Mapping[str, Array]


class RunSettings(Protocol):
    """The settings that every learner and policy is given. config/settings.py has them all."""

    seed: int
    steps: int
    copies: int
    hyper: dict[str, Any]


class Choice(NamedTuple):
    """An action for each copy, as the environment takes them, and the probability of each."""

    actions: Batch
    probabilities: Floats | float = 1.0


class PolicyTable(NamedTuple):
    """A policy with a row for each state. Whatever it does not know is None."""

    actions: Integers | None
    values: Floats | None = None
    """V(s), or NaN for a state that it never acted in."""
    action_values: Floats | None = None
    probs: Floats | None = None
    """Each action's probability, for a policy that was given and not learned."""


class Policy(ABC):
    """A function of named `arrays`, which are all that a run stores of it. Subclass this and write
    `act`. It never changes, so it is safe to act on while learning goes on.
    """

    log_odds: ClassVar[bool] = False
    """Whether, where rewards are 0 or 1, its action values are the log-odds of a 1."""

    def __init__(self, problem: Problem, settings: RunSettings, arrays: Arrays) -> None:
        """Raise ValueError or KeyError if the arrays do not fit the problem and the settings."""
        self.problem, self.settings = problem, settings
        self.arrays = self.load(arrays)
        self._random = np.random.default_rng(settings.seed)
        self._frames = problem.frame_stack()

    def load(self, arrays: Arrays) -> Arrays:
        """Copies of those of a checkpoint's arrays that it needs."""
        return {name: np.array(arrays[name]) for name in arrays}

    @abstractmethod
    def act(self, observations: Batch, masks: Flags | None, random: np.random.Generator) -> Choice:
        """Both have a row for each copy. A Discrete value counts from 0, whatever its `start`."""

    def action_values(self, observations: Batch, masks: Flags | None) -> ActionValues | None:
        """Q(s, a) for each choice of `problem.action_grid`, if the policy knows them."""
        return None

    def probs(self, observations: Batch, masks: Flags | None) -> ActionValues | None:
        """pi(a|s) for each of those choices. A stochastic policy must override this."""
        choice = self.act(observations, masks, np.random.default_rng(0))
        if not self.problem.description.mask_width or np.min(choice.probabilities) < 1:
            return None
        grid = self.problem.action_grid
        return ActionValues(1.0 * (grid.nearest(choice.actions)[:, None] == np.arange(grid.count)))

    def table(self) -> PolicyTable | None:
        """With a horizon, it has a row for each state and then each number of steps left."""
        problem = self.problem
        if not isinstance(space := problem.description.observation_space, Discrete):
            return None
        states, left = np.indices((int(space.n), problem.horizon or 1)).reshape(2, -1)
        kind = problem.observations.leaves[0].dtype
        observations = problem.with_steps_left([states.astype(kind)], left + 1)
        if q := self.action_values(observations, None):
            return PolicyTable(q.greedy(), q.best().array(), q.full())
        return PolicyTable(problem.action_grid.nearest(self.select(States(observations))))

    def variants(self) -> Iterator[dict[str, Any]]:
        """Alternative settings to evaluate, where episodes are cheap."""
        return iter(())

    def select(self, states: States) -> Batch:
        return self.act(states.observations, states.masks, self._random).actions

    def __call__(self, observation: Any, mask: Any = None, steps_left: int | None = None) -> Any:
        """The action for one observation, both as Gymnasium has them.

        `steps_left` is for finite-horizon policies, and defaults to the whole horizon.
        """
        mask = np.hstack(mask) if isinstance(mask, tuple) else mask
        actions = self._act_on(observation, 1, mask, steps_left)
        return self.problem.description.actions.unstack(actions)[0]

    def batch(self, observations: Any, masks: Any = None, steps_left: int | None = None) -> Any:
        """The actions for many observations, both as a vector environment has them."""
        rows = len(self.problem.description.observations.split(observations, copy=False)[0])
        actions = self._act_on(observations, rows, masks, steps_left)
        return self.problem.description.actions.unpack(actions)

    def reset(self) -> None:
        """Start an episode. Only a policy that stacks frames needs this, since only it remembers
        the observations that it was called with.
        """
        if self._frames:
            self._frames.clear()

    def as_seen(self, observations: Batch, steps_left: int | None) -> Batch:
        """The environment's observations, as `act` takes them."""
        observations = self._frames.push(observations) if self._frames else observations
        return self.problem.with_steps_left(observations, steps_left)

    def _act_on(self, values: Any, rows: int, masks: Any, steps_left: int | None) -> Batch:
        layout = self.problem.description.observations
        batch = layout.pack(values, rows)
        for leaf, array in zip(layout.leaves, batch, strict=True):
            leaf.check(array, bounded=False)
        batch = self.as_seen(batch, steps_left)
        return self.select(States(batch, self.problem.check_masks(batch, masks)))
