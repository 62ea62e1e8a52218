"""The 4x3 world made continuous."""

import math

import numpy as np
from gymnasium import spaces

from env_service.base import BatchedEnv, EnvFactory, RestartingCopies, TimeLimit
from env_service.envs.rendering.canvas import GREEN, INK, PAPER, RED, Canvas
from env_service.envs.rendering.trails import Trails
from stepwire.core.arrays import Array, Batch, Integers
from stepwire.core.description import Description
from stepwire.core.outcome import TERMINATED, TRUNCATED, Endings, Info, Outcome
from stepwire.core.validation import Fields
from stepwire.numerics.compiled import inlined, kernel, where
from stepwire.numerics.randomness import RngState, new_rng, uniform

STRIDE, SHARPEST_TURN, WOBBLE = 0.25, 90.0, 20.0  # cells, degrees, and degrees either way

_BEARINGS = 90.0, 270.0, 180.0, 0.0  # up, down, left, right
_FREE, _WIN, _LOSS, _WALL = range(4)
_REWARDS = -0.04 * STRIDE, 1.0, -1.0
_CELLS = np.array([[_FREE] * 4, [_FREE, _WALL, _FREE, _LOSS], [_FREE] * 3 + [_WIN]], np.uint8)


class PlaneOptions(Fields):
    time_limit: TimeLimit = 200
    """Steps after which an episode is cut short."""
    random_starts: bool = False
    """Start anywhere that is free, and not only in the bottom left cell."""


class Plane(EnvFactory):
    """Steer a point to the +1 of the 4x3 world, by its x, y and heading.

    Each step turns up to 90° towards the chosen direction, wobbles, and goes a quarter of a cell.
    """

    Options = PlaneOptions

    def __init__(self, options: PlaneOptions) -> None:
        self._options = options
        self.description = Description(
            spaces.Box(np.zeros(3, np.float32), np.array([4, 3, 360], np.float32)),
            spaces.Discrete(len(_BEARINGS)),
            discount=1.0,
            time_limit=options.time_limit,
            step_seconds=1e-7,
            reward_levels=_REWARDS,
            action_names=("up", "down", "left", "right"),
            render_modes=["rgb_array"],
            independent_copies=True,
        )

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        return PlaneBatch(self._options, copies, render_mode)


class PlaneBatch(RestartingCopies):
    def __init__(self, options: PlaneOptions, count: int, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._trails = Trails(count) if render_mode else None
        self._options, self._rng = options, new_rng(None)
        self._poses, self._ages = np.zeros((count, 3), np.float32), np.zeros(count, np.int64)

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._rng = new_rng(seed)
        self._restart(copies)
        return Outcome([self._poses])

    def step(self, actions: Batch) -> Outcome:
        limit = self._options.time_limit
        levels, reasons = _move(self._poses, self._ages, limit, actions[0], self._rng)
        outcome = Outcome([self._poses], levels)
        if len(ended := where(reasons)):
            outcome.endings = Endings(ended, reasons[ended], [self._poses.take(ended, axis=0)])
        if self._trails:
            self._trails.add(self._poses)
            self.keep_final_frame(ended)
        self._restart(ended)
        return outcome

    def render(self) -> Array:
        assert self._trails
        canvas = Canvas(0, 0, *_CELLS.shape[::-1])
        canvas.raster([PAPER, GREEN, RED, INK], _CELLS)
        canvas.walkers(self._trails.places, np.radians(self._poses[:, 2]), 0.07)
        return canvas.pixels()

    def _restart(self, copies: Integers) -> None:
        self._ages[copies] = 0
        _place(self._poses, copies, self._options.random_starts, self._rng)
        if self._trails:
            self._trails.restart(self._poses, copies)


@inlined
def _cell(x: float, y: float) -> int:
    inside = 0 <= x < _CELLS.shape[1] and 0 <= y < _CELLS.shape[0]
    return _CELLS[int(y), int(x)] if inside else _WALL


@kernel
def _place(poses: Array, copies: Integers, anywhere: bool, rng: RngState) -> None:
    height, width = _CELLS.shape if anywhere else (1, 1)
    for i in copies:
        poses[i, 0], poses[i, 2] = -1, 360 * uniform(rng)
        while _cell(poses[i, 0], poses[i, 1]) != _FREE:
            poses[i, 0], poses[i, 1] = width * uniform(rng), height * uniform(rng)


@kernel
def _move(
    poses: Array, ages: Integers, limit: int, actions: Integers, rng: RngState
) -> tuple[Integers, Integers]:
    levels, reasons = np.empty(len(poses), np.uint8), np.empty(len(poses), np.uint8)
    for i in range(len(poses)):
        turn = _BEARINGS[actions[i]] - poses[i, 2]
        turn = min(max(turn - 360 * np.rint(turn / 360), -SHARPEST_TURN), SHARPEST_TURN)
        heading = poses[i, 2] + turn + WOBBLE * (2 * uniform(rng) - 1)
        poses[i, 2] = heading - 360 * np.floor(heading / 360)
        angle = np.float32(math.radians(heading))
        x = float(np.float32(poses[i, 0] + STRIDE * math.cos(angle)))
        y = float(np.float32(poses[i, 1] + STRIDE * math.sin(angle)))
        levels[i] = _FREE
        if _cell(x, y) != _WALL:
            poses[i, 0], poses[i, 1], levels[i] = x, y, _cell(x, y)
        ages[i] += 1
        reasons[i] = TERMINATED * (levels[i] != _FREE) | TRUNCATED * (ages[i] >= limit)
    return levels, reasons
