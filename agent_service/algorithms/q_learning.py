"""Q-learning (Watkins, 1989)."""

from agent_service.linear.algorithm import Algorithm
from agent_service.linear.features import Tiles
from agent_service.linear.linear_q import LinearQ
from agent_service.linear.td_update import Numbers, TDStep

_GAP = 0.9


class QLearning(Algorithm):
    """The target is r + gamma * max Q(s', .)."""

    bootstrap = "max Q(s')"

    def target(self, step: TDStep) -> Numbers:
        if not step.discount:
            return step.earned
        return widen_gap(self.values, step, step.backup(self.values.of(step.after).best()))


def widen_gap(values: LinearQ, step: TDStep, targets: Numbers) -> Numbers:
    """Advantage learning (Baird, 1999): on tiles, a target loses 0.9 * (max Q(s, .) - Q(s, a)).

    The best action keeps its value, and its lead grows tenfold. Otherwise the tiles' own errors
    exceed that lead, the max picks them up at every step, and with little or no discount the values
    creep upwards without end (Thrun and Schwartz, 1993).
    """
    if not isinstance(values.features, Tiles):
        return targets
    now = values.of(step.states)
    return targets - _GAP * (now.best() - now.at(step.actions))
