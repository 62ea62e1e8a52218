"""Double Q-learning (van Hasselt, 2010)."""

from agent_service.algorithms.q_learning import widen_gap
from agent_service.core.policy import Policy
from agent_service.core.step import States
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.policy import LinearPolicy
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Array, Integers
from stepwire.numerics.randomness import random_bits


class DoubleQ(Algorithm):
    """One of two estimates picks the next action and the other values it, which removes max bias.

    A coin decides which of them learns from each step. Actions are chosen by their mean.
    """

    policy_class = LinearPolicy
    bootstrap = "other Q(s',argmax)"

    def __post_init__(self) -> None:
        self.other = self.values.clone()

    def select(self, states: States) -> Integers:
        one, other = self.values.of(states), self.other.of(states)
        return self.exploration.choose(one.like((one.table + other.table) / 2))

    def learn(self, step: TDStep) -> float:
        heads = random_bits(self.rng, 1)[0] & 1
        learner, judge = (self.values, self.other) if heads else (self.other, self.values)
        picks = learner.of(step.after).greedy()
        targets = step.backup(judge.of(step.after).at(picks))
        return self.move_towards(learner, step, widen_gap(learner, step, targets))

    def on_new_features(self) -> None:
        self.__post_init__()

    def warm_start(self, policy: Policy) -> None:
        super().warm_start(policy)
        self.other = self.values.clone()

    def state(self) -> dict[str, Array]:
        one, other = self.values, self.other
        return {"first": one.weights, "second": other.weights, "second_history": other.history}

    def policy_arrays(self) -> dict[str, Array]:
        return super().policy_arrays() | {"weights": (self.values.weights + self.other.weights) / 2}
