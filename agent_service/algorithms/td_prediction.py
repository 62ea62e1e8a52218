"""TD(0) prediction (Sutton, 1988)."""

from dataclasses import replace

import numpy as np

from agent_service.core.action_values import ActionValues
from agent_service.core.exploration import among_allowed, sample
from agent_service.core.state_tables import read_policy
from agent_service.core.step import States
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.linear_q import LinearQ
from agent_service.linear.policy import GivenPolicy
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Integers
from stepwire.errors import InvalidInputError


class TemporalDifference(Algorithm):
    """Follows a given policy, and learns its state values: the target is r + gamma * V(s')."""

    policy_class = GivenPolicy
    feature_kinds = "table", "bins"
    optional_settings = Algorithm.optional_settings | {"policy"}
    bootstrap = "V(s')"

    def __post_init__(self) -> None:
        if not self.settings.policy:
            raise InvalidInputError("td predicts the values of a policy: give one with --policy")
        self._names = self.problem.names(self.features.size)
        self.probs = read_policy(self.files["policy"], self._names)
        start, self.values = self.values.weights[:, :1], LinearQ(self.features, 1)
        self.values.weights[:] = start  # V(s) is Q with one action
        self._gaps = ~self.probs.any(axis=1)

    def select(self, states: States) -> Integers:
        rows = self.features.of(states)
        if self._gaps.any() and (gaps := self._gaps.take(rows)).any():
            state = self._names.states[rows[gaps.argmax()]]
            raise InvalidInputError(f"{self.settings.policy} has no row for state {state}")
        return sample(among_allowed(ActionValues(self.probs, rows), states.masks), self.rng)

    def learn(self, step: TDStep) -> float:
        next_values = self.values.of(States(step.after.observations)).best()
        step = replace(step, actions=np.zeros_like(step.actions))
        return self.move_towards(self.values, step, step.backup(next_values))

    def policy_arrays(self) -> dict[str, Array]:
        return super().policy_arrays() | {"chances": self.probs}
