"""Watkins's Q(lambda) (1989)."""

from agent_service.algorithms.q_learning import QLearning
from agent_service.algorithms.traces import Traced
from agent_service.step import Step
from stepwire.arrays import Floats


class QLambda(Traced, QLearning):
    """Q-learning with traces, which an action that is not greedy cuts."""

    def cut(self, step: Step, shares: Floats) -> None:
        values = self.values.of(step.states)
        shares *= values.at(step.actions) >= values.best()
