"""TD(0) prediction (Sutton, 1988)."""

import numpy as np

from agent_service.core.action_values import ActionValues
from agent_service.core.exploration import among_allowed, sample
from agent_service.core.state_tables import read_policy
from agent_service.core.step import States, Step
from agent_service.linear.algorithm import Algorithm
from stepwire.core.arrays import Array, Integers
from stepwire.errors import InvalidInputError


class TemporalDifference(Algorithm):
    """Follows a given policy, and learns its state values: the target is r + gamma * V(s')."""

    suits = "table", "bins"

    bootstrap = "V(s')"

    def __post_init__(self) -> None:
        if not self.settings.policy:
            raise InvalidInputError("td predicts the values of a policy: give one with --policy")
        self._names = self.problem.names(self.values.features.size)
        self.chances = read_policy(self.files["policy"], self._names)
        self.values.weights = self.values.weights[:, :1].copy()  # V(s) is Q with one action
        self.values.ledger = np.zeros((*self.values.weights.shape, 3))
        self._gaps = ~self.chances.any(axis=1)

    def select(self, states: States) -> Integers:
        rows = self.values.features.of(states)
        if self._gaps.any() and (gaps := self._gaps.take(rows)).any():
            state = self._names.states[rows[gaps.argmax()]]
            raise InvalidInputError(f"{self.settings.policy} has no row for state {state}")
        return sample(among_allowed(ActionValues(self.chances, rows), states.masks), self.rng)

    def update(self, step: Step) -> float:
        next_values = self.values.of(States(step.after.observations)).best()
        return self.values.move(step, step.backup(next_values))

    def result(self) -> dict[str, Array]:
        return super().result() | {"chances": self.chances}
