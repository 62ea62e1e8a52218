"""Expected SARSA (van Seijen, van Hasselt, Whiteson and Wiering, 2009)."""

from agent_service.core.step import Numbers, Step
from agent_service.linear.algorithm import Algorithm


class ExpectedSarsa(Algorithm):
    """The target is r + gamma * the mean of Q(s', .) under the exploring policy."""

    bootstrap = "E Q(s',.)"

    def target(self, step: Step) -> Numbers:
        values = self.values.of(step.after)
        return step.backup(values.mean(self.exploration.chances(values.table)))
