"""Watkins's Q(lambda) (1989)."""

from agent_service.algorithms.q_learning import QLearning
from agent_service.algorithms.traces import Traced
from agent_service.step import Step
from stepwire.arrays import Integers


class QLambda(Traced, QLearning):
    """Q-learning with traces, which an action that is not greedy cuts."""

    def cut(self, step: Step, lengths: Integers) -> None:
        values = self.values.of(step.states)
        lengths *= values.at(step.actions) >= values.best()
