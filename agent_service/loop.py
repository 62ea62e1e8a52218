"""The one loop. Learning and evaluation both run it, on any environment."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Protocol

from agent_service.core.step import States, Step
from stepwire.core.arrays import Integers
from stepwire.numerics.lookup import Lookup


class Environment(Protocol):
    def reset(self) -> States: ...
    def send(self, actions: Integers) -> None: ...
    def get(self) -> States: ...
    def rget(self) -> Lookup: ...


class Selector(Protocol):
    def select(self, states: States) -> Integers: ...


class Agent(Selector, Protocol):
    def update(self, step: Step) -> None: ...


def interact(environment: Environment, agent: Agent, stop: Callable[[], bool]) -> Iterator[None]:
    states = environment.reset()
    while not stop():
        if states.halted:  # a real device, after an interruption or an episode's end
            states = environment.reset()
            continue
        actions = agent.select(states)
        environment.send(actions)
        yield  # the other sessions take their turns while this step is in flight
        following = environment.get()
        rewards = environment.rget()
        agent.update(Step(states, actions, rewards, following))
        states = following


def run(environments: Sequence[Environment], agent: Agent, stop: Callable[[], bool]) -> None:
    """Give each session a turn, always in the same order, so that a seed fixes the result."""
    for _ in zip_longest(*(interact(each, agent, stop) for each in environments)):
        pass
