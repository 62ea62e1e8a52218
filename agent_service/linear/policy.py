"""The policies that the algorithms on linear action values yield."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from agent_service.config.defaults import may_alias
from agent_service.config.settings import ResolvedSettings
from agent_service.core.action_values import ActionValues
from agent_service.core.exploration import EpsilonGreedy, among_allowed, sample, softmax
from agent_service.core.learner import copy_into
from agent_service.core.policy import Arrays, Choice, Policy, PolicyTable
from agent_service.core.schedules import Clock, Schedule
from agent_service.core.step import States
from agent_service.linear.features import Table, make_features
from agent_service.linear.linear_q import LinearQ
from stepwire.core.arrays import Batch, Flags, Floats
from stepwire.numerics.randomness import new_rng

_TRIAL_TEMPERATURES = 0.02, 0.05  # as shares of the span of the rewards


class LinearPolicy(Policy):
    """Takes the action of highest value or, at a `policy_temperature`, favours it by softmax."""

    settings: ResolvedSettings

    def load(self, arrays: Arrays, columns: int = 0) -> Arrays:
        choices = self.problem.action_grid.count
        self.features = make_features(self.problem.observations, choices, self.settings)
        self._q = LinearQ(self.features, columns or choices)
        copy_into({"weights": self.weights}, arrays)
        self.features.load(arrays)
        return {"weights": self.weights} | self.features.arrays()

    @property
    def weights(self) -> Floats:
        """Indexed [feature, action]. For a table, this is Q[state, action]."""
        return self._q.weights

    def act(self, observations: Batch, masks: Flags | None, random: np.random.Generator) -> Choice:
        grid = self.problem.action_grid
        if not self.settings.policy_temperature and (q := self.action_values(observations, masks)):
            return Choice(grid.batch(q.greedy()))
        probs = self.probs(observations, masks)
        choices = sample(probs, new_rng(random))
        return Choice(grid.batch(choices), probs.at(choices))

    def action_values(self, observations: Batch, masks: Flags | None) -> ActionValues | None:
        """With no masks given, a table still rules out actions that it was never allowed."""
        states, table = self._states(observations, masks), self.features
        if masks is None and isinstance(table, Table) and table.has_masks:
            states = States(observations, table.known_masks(table.of(states)))
        return self._q.of(states)

    def probs(self, observations: Batch, masks: Flags | None) -> ActionValues:
        q = self.action_values(observations, masks)
        assert q
        if temperature := self.settings.policy_temperature:
            return q.like(softmax(q.table, temperature))
        return q.like(1.0 * (q.table.argmax(axis=1)[:, None] == np.arange(q.table.shape[1])))

    def table(self) -> PolicyTable | None:
        if not isinstance(table := self.features, Table):
            return super().table()
        q = np.where(table.known_masks(np.arange(table.size)), self.weights, -np.inf)
        unvisited = table.has_masks & ~table.ever_allowed.any(axis=1)
        return PolicyTable(q.argmax(axis=1), np.where(unvisited, np.nan, q.max(axis=1)), q)

    def variants(self) -> Iterator[dict[str, Any]]:
        """Where different places look alike, a policy with no chance in it can be stuck for good
        (Singh, Jaakkola and Jordan, 1994).
        """
        settings = self.settings
        if settings.policy_temperature is None and may_alias(self.problem, settings.features):
            span = float(np.ptp(self.problem.description.reward_levels or self.weights))
            yield from ({"policy_temperature": span * share} for share in _TRIAL_TEMPERATURES)

    def _states(self, observations: Batch, masks: Flags | None) -> States:
        return self.problem.action_grid.mask_choices(States(observations, masks))


class LogisticPolicy(LinearPolicy):
    """A Bayesian bandit's, whose weights give log-odds where rewards are 0 or 1."""

    log_odds = True


class GivenPolicy(LinearPolicy):
    """A user's table of probabilities. Its one column of weights holds its state values."""

    def load(self, arrays: Arrays, columns: int = 1) -> Arrays:
        own = super().load(arrays, columns)
        self._probs = np.zeros((self.features.size, self.problem.action_grid.count))
        copy_into({"chances": self._probs}, arrays)
        return {**own, "chances": self._probs}

    def action_values(self, observations: Batch, masks: Flags | None) -> None:
        return None

    def probs(self, observations: Batch, masks: Flags | None) -> ActionValues:
        states = self._states(observations, masks)
        return among_allowed(ActionValues(self._probs, self.features.of(states)), states.masks)

    def table(self) -> PolicyTable:
        return PolicyTable(None, self.weights[:, 0], probs=self._probs)

    def variants(self) -> Iterator[dict[str, Any]]:
        return iter(())


class SelectingPolicy(Policy):
    """For an algorithm with parameters of its own: its `select`, with exploration turned off."""

    algorithm: ClassVar[Any]

    def load(self, arrays: Arrays) -> Arrays:
        it = self._algorithm = self.algorithm(self.problem, self.settings, {})
        copy_into({"weights": it.values.weights}, arrays)
        it.features.load(arrays)
        it.restore(arrays)
        it.exploration = EpsilonGreedy(Schedule(Clock(), 0.0, 0.0), it.rng)
        return it.policy_arrays() | it.state()

    def act(self, observations: Batch, masks: Flags | None, random: np.random.Generator) -> Choice:
        grid = self.problem.action_grid
        choices = self._algorithm.select(grid.mask_choices(States(observations, masks)))
        return Choice(grid.batch(choices))
