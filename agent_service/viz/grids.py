"""A policy laid out on the grid that its environment declares."""

from typing import NamedTuple

import numpy as np

from agent_service.core.policy import Policy, PolicyTable
from stepwire.core.arrays import Array, Floats

MOVES = {"up": "↑", "down": "↓", "left": "←", "right": "→"}
FINAL_CELLS = "GHC"
"""Goals, holes and cliffs, in which no move is ever made."""


class Map(NamedTuple):
    """Each is indexed [row, column]."""

    cells: Array
    values: Floats
    """NaN for a wall, and where an episode ends. All 0 for a policy that has no values."""
    moves: Array
    """The best action's name, or ""."""


def first_step_table(policy: Policy) -> PolicyTable:
    """The policy in each state of a Discrete space, at the start of any horizon."""
    table, horizon = policy.table(), policy.problem.horizon or 1
    assert table
    return PolicyTable._make(x if x is None else x[horizon - 1 :: horizon] for x in table)


def map_of(policy: Policy) -> Map | None:
    description = policy.problem.description
    if not description.grid:
        return None
    width = max(map(len, description.grid))
    rows = np.array([row.ljust(width, "#") for row in description.grid])
    cells = rows.view("U1").reshape(-1, width)
    values, moves = np.full(cells.shape, np.nan), np.full(cells.shape, "", object)
    table = first_step_table(policy)
    values[cells != "#"] = 0 if table.values is None else table.values
    if description.action_names and table.actions is not None:
        moves[cells != "#"] = np.array(description.action_names, object)[table.actions]
    final = np.isin(cells, list(FINAL_CELLS))
    values[final], moves[final] = np.nan, ""
    return Map(cells, values, moves)
