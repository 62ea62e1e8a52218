"""Watkins's Q(lambda) (1989)."""

from agent_service.algorithms.q_learning import QLearning
from agent_service.linear.eligibility_traces import WithTraces
from agent_service.linear.td_update import TDStep
from stepwire.core.arrays import Integers


class QLambda(WithTraces, QLearning):
    """Q-learning with traces, which an action that is not greedy cuts."""

    def cut(self, step: TDStep, lengths: Integers) -> None:
        values = self.values.of(step.states)
        lengths *= values.at(step.actions) >= values.best()
