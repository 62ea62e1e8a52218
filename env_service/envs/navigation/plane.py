"""Russell and Norvig's 4x3 gridworld, made continuous."""

import math

import numpy as np
from gymnasium import spaces

from env_service.base import AutoresetBatch, BatchedEnv, EnvFactory, TimeLimit, describe_built_in
from env_service.envs.rendering.canvas import DARK, GREEN, RED, WHITE, Canvas
from env_service.envs.rendering.trails import Trails
from stepwire.core.arrays import Array, Batch, Integers
from stepwire.core.outcome import TERMINATED, TRUNCATED, Endings, Info, Outcome
from stepwire.core.validation import Fields
from stepwire.numerics.compiled import inlined, kernel, where
from stepwire.numerics.randomness import RngState, new_rng, uniform

STRIDE, SHARPEST_TURN, HEADING_NOISE = 0.25, 90.0, 20.0  # cells, degrees, and degrees either way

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

    def __init__(self, options: PlaneOptions) -> None:
        self._options = options
        self.description = describe_built_in(
            spaces.Box(np.zeros(3, np.float32), np.array([4, 3, 360], np.float32)),
            spaces.Discrete(len(_BEARINGS)),
            discount=1.0,
            time_limit=options.time_limit,
            step_seconds=1e-7,
            reward_levels=_REWARDS,
            action_names=("up", "down", "left", "right"),
        )

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        return PlaneBatch(self._options, copies, render_mode)


class PlaneBatch(AutoresetBatch):
    """One point a copy. A pose is x, y, and the heading in degrees."""

    def __init__(self, options: PlaneOptions, count: int, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._options, self._rng = options, new_rng(None)
        self._poses, self._elapsed = np.zeros((count, 3), np.float32), np.zeros(count, np.int64)
        self._trails = Trails(self._poses)

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._rng = new_rng(seed)
        self._elapsed[copies] = 0
        _place(self._poses, copies, self._options.random_starts, self._rng)
        if self.render_mode:
            self._trails.restart(copies)
        return Outcome([self._poses])

    def step(self, actions: Batch) -> Outcome:
        limit = self._options.time_limit
        levels, reasons = _move(self._poses, self._elapsed, limit, actions[0], self._rng)
        outcome = Outcome([self._poses], levels)
        ended = where(reasons)
        if self.render_mode:
            self._trails.add()
            self.keep_final_frame(ended)
        if len(ended):
            outcome.endings = Endings(ended, reasons[ended], [self._poses.take(ended, axis=0)])
            self.restart(ended, None, {})
        return outcome

    def render(self) -> Array:
        canvas = Canvas(0, 0, *_CELLS.shape[::-1])
        canvas.raster([WHITE, GREEN, RED, DARK], _CELLS)
        return self._trails.draw(canvas, np.radians(self._poses[:, 2]), 0.07)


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
    poses: Array, elapsed: Integers, limit: int, actions: Integers, rng: RngState
) -> tuple[Integers, Integers]:
    levels, reasons = np.empty(len(poses), np.uint8), np.empty(len(poses), np.uint8)
    for i in range(len(poses)):
        turn = _BEARINGS[actions[i]] - poses[i, 2]
        turn = min(max(turn - 360 * np.rint(turn / 360), -SHARPEST_TURN), SHARPEST_TURN)
        heading = poses[i, 2] + turn + HEADING_NOISE * (2 * uniform(rng) - 1)
        poses[i, 2] = heading - 360 * np.floor(heading / 360)
        angle = np.float32(math.radians(heading))
        x = float(np.float32(poses[i, 0] + STRIDE * math.cos(angle)))
        y = float(np.float32(poses[i, 1] + STRIDE * math.sin(angle)))
        levels[i] = _FREE
        if _cell(x, y) != _WALL:
            poses[i, 0], poses[i, 1], levels[i] = x, y, _cell(x, y)
        elapsed[i] += 1
        reasons[i] = TERMINATED * (levels[i] != _FREE) | TRUNCATED * (elapsed[i] >= limit)
    return levels, reasons
