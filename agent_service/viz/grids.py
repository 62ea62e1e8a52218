"""A policy laid out on the grid that its environment declares."""

from typing import NamedTuple

import numpy as np

from agent_service.core.action_values import ActionValues
from agent_service.core.step import States
from agent_service.linear.policy import Policy
from stepwire.core.arrays import Array, Floats

MOVES = {"up": "↑", "down": "↓", "left": "←", "right": "→"}
FINAL_CELLS = "GHC"
"""Goals, holes and cliffs, in which no move is ever made."""


class Map(NamedTuple):
    """Each is indexed [row, column]."""

    cells: Array
    values: Floats
    """NaN for a wall, and where an episode ends."""
    moves: Array
    """The best action's name, or ""."""


def every_state(policy: Policy) -> ActionValues:
    """The action values of a Discrete space's states, at the start of any horizon."""
    problem, leaf = policy.problem, policy.problem.observations.leaves[0]
    observations = [np.arange(int(leaf.counts), dtype=leaf.dtype)]
    return policy.action_values(States(problem.with_steps_left(observations)))


def map_of(policy: Policy) -> Map | None:
    description = policy.problem.description
    if not description.grid:
        return None
    width = max(map(len, description.grid))
    rows = np.array([row.ljust(width, "#") for row in description.grid])
    cells = rows.view("U1").reshape(-1, width)
    values, moves = np.full(cells.shape, np.nan), np.full(cells.shape, "", object)
    found = every_state(policy)
    values[cells != "#"] = found.best().array()
    if description.action_names and policy.chances is None:
        moves[cells != "#"] = np.array(description.action_names, object)[found.greedy()]
    final = np.isin(cells, list(FINAL_CELLS))
    values[final], moves[final] = np.nan, ""
    return Map(cells, values, moves)
