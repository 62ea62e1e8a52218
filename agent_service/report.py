"""Results as text for people."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from agent_service.exact.solution import Solution
from agent_service.grids import FINAL_CELLS, every_state
from agent_service.policy import Policy
from agent_service.runs import Run
from agent_service.settings import Plan
from stepwire.arrays import Floats, Integers
from stepwire.description import Description

_ARROWS = {"up": "^", "down": "v", "left": "<", "right": ">"}
_WIDEST_GRID, _WIDEST_NUMBERS, _LONGEST_LIST = 60, 14, 60
_MEASURES = {
    "discounted": "discounted return",
    "total": "return",
    "finite-horizon": "return within the horizon",
    "average": "reward a step",
}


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


def score_lines(score: Mapping[str, Any]) -> Iterator[str]:
    if "estimates" in score:
        yield from _log_lines(score)
    elif "episodes" in score:
        mean = _estimate(score["mean_return"], score["interval"])
        yield f"score    mean return {mean} over {score['episodes']:,} episodes"
        if "score" in score and not math.isclose(score["score"], score["mean_return"]):
            own = _estimate(score["score"], score["score_interval"])
            yield f"         {_MEASURES[score['objective']]} {own}"
        if score.get("cut_short"):
            yield f"         {score['cut_short']:,} had not ended, and were cut short"
    if held := score.get("baseline"):
        mean = _estimate(held["mean_return"], held["interval"])
        yield f"baseline mean return {mean} over {held['episodes']:,} episodes"
    if "optimal_value" in score:
        value, best = score["exact_value"], score["optimal_value"]
        if value is None:
            yield f"exact    this policy may never finish; the optimum is {best:.6g}"
        else:
            share = f" ({score['gap'] / abs(best):.2%})" if best else ""
            yield f"exact    value {value:.6g}, optimum {best:.6g}, gap {score['gap']:.2g}{share}"


def _log_lines(score: Mapping[str, Any]) -> Iterator[str]:
    logged = _estimate(score["logged"]["value"], score["logged"]["interval"])
    yield f"logged   {logged}: the logging policy's own rate over {score['rows']:,} held-out rows"
    for policy, estimates in score["estimates"].items():
        yield f"{policy:9}effective sample size {estimates['effective_sample_size']:,.0f}"
        for name in "inverse_propensity", "self_normalised", "doubly_robust":
            found = estimates[name]
            text = _estimate(found["value"], found["interval"]) if found else "unknown"
            yield f"         {name.replace('_', ' '):20}{text}"
    yield f"verdict  {score['verdict']}"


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
    yield f"optimal {_MEASURES[problem.objective]} from the start: {solution.start_value:.6g}"


def _estimate(mean: float, interval: Sequence[float] | None) -> str:
    return f"{mean:.5g}" + (f" (95%: {interval[0]:.5g} to {interval[1]:.5g})" if interval else "")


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
