"""A learned policy, ready to act."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agent_service.config.settings import ResolvedSettings
from agent_service.core.action_values import ActionValues
from agent_service.core.exploration import among_allowed, sample, softmax
from agent_service.core.problem import Problem
from agent_service.core.step import States
from agent_service.linear.features import Table, make_features
from agent_service.linear.linear_q import LinearQ
from agent_service.runs.checkpoints import load_all
from stepwire.core.arrays import Array, Floats, Integers
from stepwire.numerics.randomness import new_rng


class Policy:
    """Takes the action of highest value or, at a `temperature`, favours it by softmax.

    A `td` run's policy is the one that it was given.
    """

    def __init__(
        self, problem: Problem, settings: ResolvedSettings, arrays: Mapping[str, Array]
    ) -> None:
        """Raises ValueError or KeyError if the arrays do not fit the problem and settings."""
        self.problem, actions = problem, problem.actions.count
        self.features = make_features(problem.observations, actions, settings)
        given = "chances" in arrays
        self.values = LinearQ(self.features, 1 if given else actions)
        self.chances = np.zeros((self.features.size, actions)) if given else None
        load_all(self.arrays(), arrays)
        self.features.loaded()
        self.temperature = settings.policy_temperature or 0.0
        self._rng = new_rng(settings.seed)

    @property
    def weights(self) -> Floats:
        """Indexed [feature, action]. For a table, this is Q[state, action]."""
        return self.values.weights

    @property
    def is_greedy(self) -> bool:
        return self.chances is None and not self.temperature

    def arrays(self) -> dict[str, Array]:
        given = {} if self.chances is None else {"chances": self.chances}
        return {"weights": self.weights} | given | self.features.arrays()

    def __call__(self, observation: Any, mask: Any = None, steps_left: int | None = None) -> Any:
        """The action for one observation, both as Gymnasium has them.

        `mask` has a flag for each action. `steps_left` is for finite-horizon policies, and
        defaults to the whole horizon.
        """
        problem = self.problem
        if problem.horizon:
            observation = observation, problem.horizon if steps_left is None else steps_left
        batch = problem.observations.pack(observation)
        for leaf, array in zip(problem.observations.leaves, batch, strict=True):
            leaf.check(array, bounded=False)
        masks = problem.allowed(batch, np.hstack(mask) if isinstance(mask, tuple) else mask)
        action = problem.actions.batch(self.select(States(batch, masks)))
        return problem.description.actions.unstack(action)[0]

    def select(self, states: States) -> Integers:
        if self.is_greedy:
            return self.action_values(states).greedy()
        return sample(self.probabilities(states), self._rng)

    def probabilities(self, states: States) -> ActionValues:
        """The chance that each action is taken."""
        if self.chances is not None:
            given = ActionValues(self.chances, self.features.of(states))
            return among_allowed(given, states.masks)
        values = self.action_values(states)
        table, rows = values.table, values.rows
        if self.temperature:
            return ActionValues(softmax(table, self.temperature), rows)
        is_best = table.argmax(axis=1)[:, None] == np.arange(table.shape[1])
        return ActionValues(is_best.astype(float), rows)

    def action_values(self, states: States) -> ActionValues:
        """With no masks given, a table still rules out actions that it was never allowed."""
        table = self.features
        if self.chances is not None:
            states = States(states.observations)
        elif states.masks is None and isinstance(table, Table) and table.has_masks:
            states.masks = table.known_masks(table.of(states))
        return self.values.of(states)
