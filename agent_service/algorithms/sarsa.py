"""SARSA (Rummery and Niranjan, 1994)."""

from agent_service.core.step import States
from agent_service.linear.algorithm import Algorithm
from agent_service.linear.td_update import Numbers, TDStep
from stepwire.core.arrays import Integers
from stepwire.core.outcome import patched


class Sarsa(Algorithm):
    """The target is r + gamma * Q(s', a'), where a' is the action that is really taken next."""

    bootstrap = "Q(s',a')"

    def select(self, states: States) -> Integers:
        if "next action" not in states.cache:  # the target may have chosen it already
            states.cache["next action"] = super().select(states)
        return states.cache["next action"]

    def target(self, step: TDStep) -> Numbers:
        values = self.values.of(step.after)
        if step.after is step.following:
            actions = self.select(step.following)
        else:  # an episode was cut short, and the action after it is never taken
            imagined = self.exploration.choose(values)[step.ended]
            actions = patched(self.select(step.following), step.ended, imagined)
        return step.backup(values.at(actions))
