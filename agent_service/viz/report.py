"""Results as text for people."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agent_service.config.settings import ResolvedSettings
from agent_service.core.policy import Policy, PolicyTable
from agent_service.core.problem import Problem
from agent_service.evaluation.exact.solution import Solution
from agent_service.runs.run import Run
from agent_service.runs.score_report import MEASURES, score_lines
from agent_service.runs.trust import UntrustedError
from agent_service.viz.grids import FINAL_CELLS, first_step_table
from stepwire.core.arrays import Floats, Integers
from stepwire.core.description import Description
from stepwire.core.terminal import printable

_ARROWS = {"up": "^", "down": "v", "left": "<", "right": ">"}
_WIDEST_GRID, _WIDEST_NUMBERS, _LONGEST_LIST = 60, 14, 100


def quantity(number: float) -> str:
    """1234567 as 1.23M."""
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if number >= 0.9995 * size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def json_numbers(numbers: ArrayLike) -> Any:
    """As JSON has them, with null for any that is not finite."""
    array = np.array(numbers, float)
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def describe_settings(settings: ResolvedSettings) -> str:
    copies = f"{settings.copies:,} {'copy' if settings.copies == 1 else 'copies'}"
    objective = settings.objective
    goal = f"discount {settings.gamma:g}" if objective == "discounted" else objective
    features = f" on {settings.features} features" if settings.features else ""
    return f"{settings.algorithm}{features}, {goal}: {quantity(settings.steps)} steps with {copies}"


def run_lines(run: Run) -> Iterator[str]:
    with suppress(UntrustedError):  # an agent's own learner is not imported by its clients
        yield from policy_lines(run.policy)
    yield (
        f"trained  {run.steps:,} steps and {run.episodes:,} episodes in {run.seconds:.2f} s: "
        f"{quantity(run.steps_per_second)} steps a second"
    )
    if temperature := run.settings.policy_temperature:
        yield f"policy   acts by softmax at temperature {temperature:.3g}"
    yield from score_lines(run.score)
    yield f"saved    {run.path}"


def policy_lines(policy: Policy) -> Iterator[str]:
    """A grid's arrows or, after prediction, its values. Other named states are listed."""
    description, grid = policy.problem.description, policy.problem.description.grid
    if grid and max(len(grid), len(grid[0])) <= _WIDEST_GRID:
        if (table := first_step_table(policy)).actions is not None:
            yield from (*_arrows(description, table.actions), "")
        elif table.values is not None:
            yield from (*_numbers(grid, table.values), "")
    elif description.state_names and not grid:
        values = (table := first_step_table(policy)).values
        shown = np.ones(len(description.state_names), bool) if values is None else ~np.isnan(values)
        yield from _list(policy.problem, np.flatnonzero(shown), table)


def solution_lines(solution: Solution) -> Iterator[str]:
    problem, description = solution.problem, solution.problem.description
    actions = solution.policy[:, -1] if problem.horizon else solution.policy
    grid = description.grid
    if grid and max(len(grid), len(grid[0])) <= _WIDEST_GRID:
        if len(grid[0]) <= _WIDEST_NUMBERS:
            yield from (*_numbers(grid, solution.values), "")
        yield from (*_arrows(description, actions), "")
    table = PolicyTable(actions, solution.values, solution.action_values)
    yield from _list(problem, np.flatnonzero(actions >= 0), table)
    if description.state_names and not grid:
        final = [description.state_names[state] for state in solution.final_states]
        more = f", and {len(final) - _LONGEST_LIST:,} more" if final[_LONGEST_LIST:] else ""
        yield f"final states: {', '.join(final[:_LONGEST_LIST]) or 'none'}{more}"
    whose = "optimal" if solution.is_optimal else "this policy's"
    yield f"{whose} {MEASURES[problem.objective]} from the start: {solution.start_value:.6g}"


def _list(problem: Problem, states: Integers, table: PolicyTable) -> Iterator[str]:
    """A line for each state: its V, its action and each action's Q, as far as those are known."""
    if len(states) > _LONGEST_LIST:
        yield f"{len(states):,} states are too many to list: `export` and `solve --out` write CSV"
        return
    names, actions = problem.state_names(), problem.action_names()
    columns = [["state", *(names[s] for s in states)]]
    if table.values is not None:
        columns.append(["V", *map(_number, table.values[states])])
    if table.actions is not None:
        columns.append(["action", *(actions[action] for action in table.actions[states])])
    if table.action_values is not None:
        for name, q in zip(actions, table.action_values[states].T, strict=True):
            columns.append([f"Q({name})", *(_number(x) if x > -np.inf else "." for x in q)])
    texts = [[printable(str(cell)) for cell in column] for column in columns]
    widths = [max(map(len, column)) for column in texts]
    for state, *cells in zip(*texts, strict=True):
        yield "  ".join([state.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    yield ""


def _number(value: float) -> str:
    return "." if math.isnan(value) else f"{value:.4f}"


def _arrows(description: Description, actions: Integers) -> Iterator[str]:
    marks = [_ARROWS.get(name, name[:1]) for name in description.action_names]

    def mark(state: int, cell: str) -> str:
        if cell in FINAL_CELLS or actions[state] < 0:
            return cell
        return marks[actions[state]] if marks else str(actions[state])

    return _draw(description.grid, mark, 1)


def _numbers(grid: Sequence[str], values: Floats) -> Iterator[str]:
    texts = [_number(value) for value in values]
    return _draw(grid, lambda state, _: texts[state], max(map(len, texts)))


def _draw(grid: Sequence[str], text: Callable[[int, str], str], width: int) -> Iterator[str]:
    states = iter(range(sum(map(len, grid))))
    for row in grid:
        cells = ("#" if cell == "#" else text(next(states), cell) for cell in row)
        yield " ".join(cell.rjust(width) for cell in cells)
