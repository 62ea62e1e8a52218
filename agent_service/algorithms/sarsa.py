"""SARSA (Rummery and Niranjan, 1994)."""

from agent_service.algorithms.base import Algorithm
from agent_service.step import Numbers, States, Step
from stepwire.arrays import Integers
from stepwire.outcome import patched


class Sarsa(Algorithm):
    """The target is r + gamma * Q(s', a'), where a' is the action that is really taken next."""

    def __post_init__(self) -> None:
        self._promised: dict[int, Integers] = {}

    def select(self, states: States) -> Integers:
        promised = self._promised.pop(states.session, None)
        return super().select(states) if promised is None else promised

    def target(self, step: Step) -> Numbers:
        values = self.values.of(step.after)
        actions = promised = self.exploration.choose(values)
        if step.after is not step.following:  # a new episode needs a choice of its own
            promised = patched(actions, step.ended, super().select(step.following)[step.ended])
        self._promised[step.states.session] = promised
        return step.backup(values.at(actions))
