"""Any finite Markov decision process, from its table of transitions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal, Self

from pydantic import model_validator

from env_service.base import Probability, TimeLimit
from env_service.envs.rendering.canvas import bar_chart
from env_service.envs.tabular.finite import TabularFactory
from env_service.envs.tabular.transitions import Transition, read_transitions, tabulate
from stepwire.core.arrays import Array
from stepwire.core.files import File
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError


def marshmallow() -> Iterator[Transition]:
    """One choice, then fixed rewards. Waiting wins above a discount of 0.6133."""
    paths = {"take": (20, -10, 0.1, 0.3), "wait": (-3, -10, 0.1, 100)}
    for choice, rewards in paths.items():
        states = *(f"{choice} {time}" for time in (1, 2, 3)), "end"
        yield Transition("choose", choice, states[0], rewards[0])
        for time, action in product(range(3), paths):
            yield Transition(states[time], action, states[time + 1], rewards[time + 1])


def queue() -> Iterator[Transition]:
    """The access-control queue (Sutton and Barto, example 10.2)."""
    servers, release, payments = 10, 0.06, (1, 2, 4, 8)
    for free, pays, action in product(range(servers, -1, -1), payments, ("reject", "accept")):
        served = action == "accept" and free > 0
        busy = servers - free + served
        for freed, next_pays in product(range(busy + 1), payments):
            chance = math.comb(busy, freed) * release**freed * (1 - release) ** (busy - freed)
            state = f"{free} free pays {pays}"
            after = f"{servers - busy + freed} free pays {next_pays}"
            yield Transition(state, action, after, served * pays, chance / len(payments))


class MdpOptions(Fields):
    name: Literal["marshmallow", "queue"] = "marshmallow"
    """A built-in process: marshmallow or queue."""
    table: File | None = None
    """Your own, as CSV: state, action, next_state, reward, and optionally probability, terminal."""
    start: str | None = None
    """The state that episodes start in. Default: that of the first row."""
    discount: Probability | None = None
    """The discount to declare."""
    time_limit: TimeLimit | None = None
    """Steps after which an episode is cut short. Default: four a state, and at least 1,000."""
    random_starts: bool = False
    """Start each episode in any state that can be reached from the start."""

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        if self.table and "name" in self.model_fields_set:
            raise ValueError("give either name or table, not both")
        return self


class Mdp(TabularFactory):
    """Your own table of transitions, or the marshmallow test, or an access-control queue."""

    def __init__(self, options: MdpOptions) -> None:
        if options.table:
            table = tabulate(read_transitions(options.table), options.start, options.table.error)
        else:
            transitions = marshmallow() if options.name == "marshmallow" else queue()
            table = tabulate(transitions, options.start, InvalidInputError)
        super().__init__(
            table.model,
            options.random_starts,
            discount=options.discount,
            time_limit=options.time_limit or max(1000, 4 * len(table.states)),
            state_names=table.states,
            action_names=table.actions,
        )

    def render_path(self, path: Sequence[int], mode: str) -> Array | str:
        """The state, and where each of its actions may lead."""
        model, names, state = self.model(), self.description.state_names, path[-1]
        first, last = model.bounds[[state * model.actions, (state + 1) * model.actions]]
        chances: dict[str, float] = defaultdict(float)
        for at in range(first, last):
            action = self.description.action_names[model.pairs[at] % model.actions]
            chances[f"{action}: {names[model.successors[at]]}"] += model.probabilities[at]
        title = f"state {names[state]}"
        return title if mode == "ansi" else bar_chart(title, chances)
