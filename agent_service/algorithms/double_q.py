"""Double Q-learning (van Hasselt, 2010)."""

from agent_service.algorithms.q_learning import widen_gap
from agent_service.core.step import States, Step
from agent_service.linear.algorithm import Algorithm
from stepwire.core.arrays import Array, Integers
from stepwire.numerics.randomness import random_bits


class DoubleQ(Algorithm):
    """One of two estimates picks the next action and the other values it, so noise cannot flatter.

    A coin decides which of them learns from each step. Actions are chosen by their mean.
    """

    bootstrap = "other Q(s',argmax)"

    def __post_init__(self) -> None:
        self.other = self.values.twin()

    def select(self, states: States) -> Integers:
        one, other = self.values.of(states), self.other.of(states)
        return self.exploration.choose(one.like((one.table + other.table) / 2))

    def update(self, step: Step) -> float:
        heads = random_bits(self.rng, 1)[0] & 1
        learner, judge = (self.values, self.other) if heads else (self.other, self.values)
        picks = learner.of(step.after).greedy()
        targets = step.backup(judge.of(step.after).at(picks))
        return learner.move(step, widen_gap(learner, step, targets))

    def start_over(self) -> None:
        self.__post_init__()

    def warmed(self) -> None:
        self.other = self.values.twin()

    def state(self) -> dict[str, Array]:
        one, other = self.values, self.other
        return {"first": one.weights, "second": other.weights, "second_history": other.history}

    def result(self) -> dict[str, Array]:
        return {"weights": (self.values.weights + self.other.weights) / 2}
