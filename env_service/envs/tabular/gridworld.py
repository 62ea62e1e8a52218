"""Gridworlds: a map and its rules, turned into a table of transitions."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from env_service.base import Probability, TimeLimit
from env_service.envs.rendering.canvas import AMBER, BLUE, DARK, GREEN, GREY, RED, WHITE, Canvas
from env_service.envs.tabular.finite import TabularFactory, check_size
from env_service.envs.tabular.layouts import LAYOUTS, Rules
from env_service.envs.tabular.maps import CLIFF, FREE, GOAL, HOLE, START, WALL, WATER, read_map
from stepwire.core.arrays import Array, Floats, Integers
from stepwire.core.files import File
from stepwire.core.model import Model, spread
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError

MOVES = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
_STAY = len(MOVES)
_MAX_RULED = 40  # cells along a side; larger maps are drawn with no grid lines
_COLOURS = {FREE: WHITE, START: GREY, WALL: DARK, GOAL: GREEN, WATER: BLUE, HOLE: RED, CLIFF: RED}


def _parse_position(value: Any) -> Any:
    parts = value.strip("() ").split(",") if isinstance(value, str) else value
    if np.shape(parts) != (2,):
        raise ValueError("should be X,Y")
    return tuple(parts)


Position = Annotated[tuple[int, int], BeforeValidator(_parse_position)]


class GridOptions(Fields):
    layout: Literal["water", "4x3", "cliff", "windy", "maze", "frozenlake8x8"] = "water"
    """water, 4x3, cliff, windy, maze or frozenlake8x8."""
    map: File | None = None
    """Your own map, as text (S start, G goal, # wall, . free, W water, H hole) or MovingAI."""
    start: Position | None = None
    """X,Y of the start, counted from 0 at the top left."""
    goal: Position | None = None
    """X,Y of the goal."""
    slip: Probability | None = None
    """The chance that a move veers, half of it to each side. On your map: 0."""
    stall: Probability | None = None
    """The chance that a move does nothing. On your map: 0."""
    step_reward: float | None = None
    """For a step that ends on a plain cell. On your map: -1."""
    goal_reward: float | None = None
    """For reaching the goal. On your map: the step reward."""
    water_reward: float | None = None
    """For a step that ends in water. On your map: -10."""
    hole_reward: float | None = None
    """For falling in a hole. On your map: far worse than any way round."""
    discount: Probability | None = None
    """The discount to declare. On your map: 1."""
    time_limit: TimeLimit | None = None
    """Steps after which an episode is cut short. Default: four a state, and at least 200."""
    random_starts: bool = False
    """Start each episode in any state that can be reached from the start."""

    @model_validator(mode="after")
    def _one_map(self) -> Self:
        if self.map and "layout" in self.model_fields_set:
            raise ValueError("give either layout or map, not both")
        return self


class Gridworld(TabularFactory):
    """Walk to the goal on a textbook grid, or on your own map."""

    def __init__(self, options: GridOptions) -> None:
        if options.map:
            cells, rules = read_map(options.map), Rules()
        else:
            rows, rules = LAYOUTS[options.layout]
            cells = np.array([list(row) for row in rows.split()])
        given = options.model_dump(include=set(asdict(rules)), exclude_none=True)
        rules = replace(rules, **given)
        _place(cells, START, "start", options.start)
        _place(cells, GOAL, "goal", options.goal)
        model = _model(cells, rules)
        _check_goal(cells, model)
        super().__init__(
            model,
            options.random_starts,
            discount=rules.discount,
            time_limit=rules.time_limit or max(200, 4 * model.states),
            action_names=list(MOVES),
            grid=cells.view(f"U{cells.shape[1]}").ravel().tolist(),
        )
        self._cells = cells

    def render_path(self, path: Sequence[int], mode: str) -> Array | str:
        cells = self._cells.copy()
        y, x = np.argwhere(cells != WALL)[list(path)].T
        if mode == "ansi":
            cells[y[-1], x[-1]] = "@"
            return "\n".join(map(" ".join, cells))
        canvas = Canvas(0, 0, *cells.shape[::-1])
        kinds = sum(kind * (cells == symbol) for kind, symbol in enumerate(_COLOURS))
        canvas.raster(list(_COLOURS.values()), np.asarray(kinds)[::-1])
        height, width = cells.shape
        for k in range(1, max(height, width)) if max(height, width) <= _MAX_RULED else ():
            canvas.line([(k, 0), (k, height)], GREY)
            canvas.line([(0, k), (width, k)], GREY)
        centres = np.column_stack([x + 0.5, height - y - 0.5])
        canvas.line(centres, AMBER, 0.12)
        canvas.disc(centres[-1], 0.3, AMBER, min_pixels=4)
        return canvas.pixels()


def _place(cells: Array, symbol: str, name: str, position: tuple[int, int] | None) -> None:
    if position:
        (x, y), (height, width) = position, cells.shape
        if not (0 <= x < width and 0 <= y < height):
            raise InvalidInputError(f"{name}={x},{y} is off the map, which is {width} by {height}")
        if cells[y, x] == WALL:
            raise InvalidInputError(f"{name}={x},{y} is in a wall")
        if symbol == GOAL and cells[y, x] == START and (cells == START).sum() == 1:
            raise InvalidInputError(f"the start and the goal are both at {x},{y}")
        cells[cells == symbol] = FREE
        cells[y, x] = symbol
    if symbol not in cells:
        raise InvalidInputError(f"the map has no {name}: mark one {symbol}, or set {name}=X,Y")


def _model(cells: Array, rules: Rules) -> Model:
    """Every state and action has the same few outcomes: as meant, to either side, or no move."""
    intended = 1 - rules.slip - rules.stall
    if intended < -1e-9:
        raise InvalidInputError(f"slip {rules.slip:g} and stall {rules.stall:g} add up to over 1")
    chances = np.array([intended, rules.slip / 2, rules.slip / 2, rules.stall])
    moves = np.array([[0, 2, 3, _STAY], [1, 2, 3, _STAY], [2, 0, 1, _STAY], [3, 0, 1, _STAY]])
    moves, chances = moves[:, chances > 1e-9], chances[chances > 1e-9]
    symbols = cells[cells != WALL]
    check_size(len(symbols) * moves.size)

    final = np.isin(symbols, [GOAL, HOLE])
    next_states = _next_states(cells, rules.wind)[:, moves]
    next_states[final] = np.flatnonzero(final)[:, None, None]
    rewards = _cell_rewards(symbols, rules)[next_states]
    rewards[final] = 0
    starts = symbols == START
    successors = np.arange(len(symbols), dtype=np.uint32)
    successors[symbols == CLIFF] = starts.argmax()
    return Model(
        actions=len(MOVES),
        starts=starts / starts.sum(),
        pairs=np.arange(len(symbols) * len(MOVES), dtype=np.uint32).repeat(len(chances)),
        successors=successors[next_states].ravel(),
        probabilities=np.tile(chances, len(symbols) * len(MOVES)),
        rewards=rewards.ravel(),
        terminal=final[next_states].ravel(),
    )


def _next_states(cells: Array, wind: tuple[int, ...]) -> Integers:
    """The next states, as [state, move]. The last move is standing still."""
    open_cells = cells != WALL
    states = open_cells.cumsum(dtype=np.int32).reshape(cells.shape) - 1
    y, x = np.nonzero(open_cells)
    lift = np.array(wind)[x] if wind else 0
    columns = []
    for dx, dy in (*MOVES.values(), (0, 0)):
        to = (y + dy - lift).clip(0, cells.shape[0] - 1), (x + dx).clip(0, cells.shape[1] - 1)
        columns.append(np.where(open_cells[to], states[to], states[y, x]))
    return np.stack(columns, axis=1)


def _cell_rewards(symbols: Array, rules: Rules) -> Floats:
    rewards = np.full(len(symbols), float(rules.step_reward))
    rewards[symbols == WATER] = rules.water_reward
    rewards[symbols == CLIFF] = rules.cliff_reward
    if rules.goal_reward is not None:
        rewards[symbols == GOAL] = rules.goal_reward
    # Twice the cost of crossing every cell, at the pace that slips and stalls allow.
    pace = max(1 - rules.slip - rules.stall, 0.01) ** 2
    worst = -2 * max(np.abs(rewards).sum(), 1) / pace
    rewards[symbols == HOLE] = worst if rules.hole_reward is None else rules.hole_reward
    return rewards


def _check_goal(cells: Array, model: Model) -> None:
    goals = cells[cells != WALL] == GOAL
    stranded = (spread(goals, model.successors, model.origins) < 0) & (model.starts > 0)
    if stranded.any():
        y, x = np.argwhere(cells != WALL)[stranded.argmax()]
        raise InvalidInputError(f"the goal is unreachable from the start at {x},{y}")
