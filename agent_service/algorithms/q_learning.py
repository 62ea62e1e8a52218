"""Q-learning (Watkins, 1989)."""

from agent_service.algorithms.base import Algorithm
from agent_service.step import Numbers, Step


class QLearning(Algorithm):
    """The target is r + gamma * max Q(s', .)."""

    def target(self, step: Step) -> Numbers:
        if not step.discount:
            return step.earned
        return step.backup(self.values.of(step.after).best())
