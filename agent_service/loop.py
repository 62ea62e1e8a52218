"""The agent-environment loop. Learning and evaluation both run it, on any environment."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Protocol

from agent_service.core.step import States, Step
from stepwire.core.arrays import Batch
from stepwire.numerics.lookup import Lookup


class Environment(Protocol):
    """A vector environment. `send` starts a step; `get` gives its states, `rget` its rewards."""

    def reset(self) -> States: ...
    def send(self, actions: Batch) -> None: ...
    def get(self) -> States: ...
    def rget(self) -> Lookup: ...


class Agent(Protocol):
    """Selects actions and receives transitions: a trainer, or a policy that is being scored."""

    def select(self, states: States) -> Batch: ...
    def update(self, step: Step[Batch]) -> None: ...


def interact(environment: Environment, agent: Agent, stop: Callable[[], bool]) -> Iterator[None]:
    states = environment.reset()
    while not stop():
        if states.needs_reset:  # a real device, after an interruption or an episode's end
            states = environment.reset()
            continue
        actions = agent.select(states)
        environment.send(actions)
        yield  # the other sessions take their turns while this step is in flight
        following = environment.get()
        rewards = environment.rget()
        agent.update(Step.of(states, actions, rewards, following))
        states = following


def run(environments: Sequence[Environment], agent: Agent, stop: Callable[[], bool]) -> None:
    """Give each session a turn, always in the same order, so that a seed fixes the result."""
    for _ in zip_longest(*(interact(each, agent, stop) for each in environments)):
        pass
