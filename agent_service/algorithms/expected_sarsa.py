"""Expected SARSA (van Seijen, van Hasselt, Whiteson and Wiering, 2009)."""

from agent_service.linear.algorithm import Algorithm
from agent_service.linear.td_update import Numbers, TDStep


class ExpectedSarsa(Algorithm):
    """The target is r + gamma * the mean of Q(s', .) under the exploring policy."""

    bootstrap = "E Q(s',.)"

    def target(self, step: TDStep) -> Numbers:
        values = self.values.of(step.after)
        return step.backup(values.mean(self.exploration.probs(values.table)))
