"""Q-learning (Watkins, 1989)."""

from agent_service.algorithms.base import Algorithm
from agent_service.step import Step
from stepwire.arrays import Floats


class QLearning(Algorithm):
    """The target is r + gamma * max Q(s', .)."""

    def target(self, step: Step) -> Floats:
        if not step.discount:
            return step.rewards
        return step.backup(self.values.of(step.after).best())
