"""Results as text for people."""

import math
from collections.abc import Callable, Iterator, Sequence

from agent_service.exact.solution import Solution
from agent_service.grids import FINAL_CELLS, every_state
from agent_service.policy import Policy
from agent_service.runs import Run
from agent_service.score_report import MEASURES, score_lines
from agent_service.settings import Plan
from stepwire.arrays import Floats, Integers
from stepwire.description import Description

_ARROWS = {"up": "^", "down": "v", "left": "<", "right": ">"}
_WIDEST_GRID, _WIDEST_NUMBERS, _LONGEST_LIST = 60, 14, 60


def quantity(number: float) -> str:
    """1234567 as 1.23M."""
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if number >= 0.9995 * size:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"


def describe_plan(settings: Plan) -> str:
    copies = f"{settings.copies:,} {'copy' if settings.copies == 1 else 'copies'}"
    goal = (
        f"discount {settings.gamma:g}" if settings.objective == "discounted" else settings.objective
    )
    return (
        f"{settings.algorithm} on {settings.features} features, {goal}: "
        f"{quantity(settings.steps)} steps with {copies}"
    )


def run_lines(run: Run) -> Iterator[str]:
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
    """For a grid: its arrows or, after prediction, its state values."""
    problem, grid = policy.problem, policy.problem.description.grid
    if not grid or max(len(grid), len(grid[0])) > _WIDEST_GRID:
        return
    values = every_state(policy)
    if policy.chances is None:
        yield from _arrows(problem.description, values.greedy())
    else:
        yield from _numbers(grid, values.best().array())
    yield ""


def solution_lines(solution: Solution) -> Iterator[str]:
    problem, description = solution.problem, solution.problem.description
    actions = solution.policy[:, -1] if problem.horizon else solution.policy
    grid = description.grid
    if grid and max(len(grid), len(grid[0])) <= _WIDEST_GRID:
        if len(grid[0]) <= _WIDEST_NUMBERS:
            yield from (*_numbers(grid, solution.values), "")
        yield from (*_arrows(description, actions), "")
    elif len(actions) <= _LONGEST_LIST:
        states = description.state_names or range(len(actions))
        names = description.action_names or range(problem.actions.count)
        width = max(len(str(state)) for state in states)
        for state, value, action in zip(states, solution.values, actions, strict=True):
            if action >= 0:
                yield f"{state!s:<{width}}  {value:10.4f}  {names[action]}"
        yield ""
    yield f"optimal {MEASURES[problem.objective]} from the start: {solution.start_value:.6g}"


def _arrows(description: Description, actions: Integers) -> Iterator[str]:
    marks = [_ARROWS.get(name, name[:1]) for name in description.action_names]

    def mark(state: int, cell: str) -> str:
        action = actions[state]
        return (
            cell if cell in FINAL_CELLS or action < 0 else marks[action] if marks else str(action)
        )

    return _draw(description.grid, mark, 1)


def _numbers(grid: Sequence[str], values: Floats) -> Iterator[str]:
    texts = ["." if math.isnan(value) else f"{value:.4f}" for value in values]
    return _draw(grid, lambda state, _: texts[state], max(map(len, texts)))


def _draw(grid: Sequence[str], text: Callable[[int, str], str], width: int) -> Iterator[str]:
    states = iter(range(sum(map(len, grid))))
    for row in grid:
        cells = ("#" if cell == "#" else text(next(states), cell) for cell in row)
        yield " ".join(cell.rjust(width) for cell in cells)
