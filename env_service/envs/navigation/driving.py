"""A car at a steady speed, which steers left, straight or right round a track."""

import math
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces
from pydantic import Field

from env_service.base import BatchedEnv, EnvFactory, RestartingCopies
from env_service.envs.navigation.floor import cast
from env_service.envs.navigation.tracks import Track, middles
from env_service.envs.rendering.trails import Trails
from stepwire.core.arrays import Array, Batch, Floats, Integers
from stepwire.core.description import Description
from stepwire.core.files import File
from stepwire.core.outcome import TERMINATED, TRUNCATED, Endings, Info, Outcome
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError
from stepwire.numerics.compiled import kernel, where

_BEAMS = np.radians([-80, -45, -20, 0, 20, 45, 80])
_BEAM_COSINES, _BEAM_SINES = np.cos(_BEAMS), np.sin(_BEAMS)
_REACH, _RADIUS = 15.0, 0.45  # strides
_X, _Y, _HEADING, _MARK, _DRIVEN, _AGE = range(6)
"""A car's place in cells, the centre-line point nearest to it, and its points and steps so far."""


class DrivingOptions(Fields):
    track: File | None = None
    """A centre line as CSV: x, y, and the widths right and left, in metres. Default: our own."""
    sensors: Literal["distances", "pose"] = "distances"
    """distances: seven beams, in metres. pose: x and y in metres, and the heading in radians."""
    stride: Annotated[float, Field(gt=0)] | None = None
    """Metres a step. Default: a fifth of the road's least width."""
    steering: Annotated[float, Field(gt=0, le=90)] = 15.0
    """Degrees that a step to the left or right turns."""


class Driving(EnvFactory):
    """Drive a lap of a race track. Progress pays, about 1 a step, and a crash ends it.

    A finished lap truncates the episode, since the road goes on.
    """

    Options = DrivingOptions

    def __init__(self, options: DrivingOptions) -> None:
        self.options = options
        track = Track.read(options.track) if options.track else Track.built_in()
        self.floor, self.origin = track.floor()
        usual, side = track.narrowest / 5, self.floor.resolution
        stride = options.stride or usual
        if not usual / 20 <= stride <= usual * 5:
            raise InvalidInputError(f"stride must be from {usual / 20:g} to {usual * 5:g} here")
        lengths = np.array([stride, _RADIUS * usual, _REACH * usual])
        self.stride, self.radius, self.reach = lengths / side
        marks = track.evenly(stride / 4)
        self.starts = (middles(marks) - self.origin - self.floor.corner) / side
        self.marks = (marks[:, :2] - self.origin - self.floor.corner) / side
        self.headings = np.arctan2(marks[:, 5], marks[:, 4])
        if options.sensors == "pose":
            low = self.origin + self.floor.corner
            high = low + np.array(self.floor.clearance.shape[::-1]) * side
            seen = spaces.Box(np.array([*low, 0], "f"), np.array([*high, math.tau], "f"))
        else:
            seen = spaces.Box(0, np.float32(self.reach * side * 1.0001), _BEAMS.shape)
        self.description = Description(
            seen,
            spaces.Discrete(3),
            discount=0.95,
            time_limit=len(marks) // 2,  # twice the steps that the centre line takes
            step_seconds=1e-6,
            action_names=("left", "straight", "right"),
            render_modes=["rgb_array"],
            independent_copies=True,
        )

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        return Cars(self, copies, with_info, render_mode)


class Cars(RestartingCopies):
    """An episode's last info says whether it `crashed`, and how many `laps` it drove."""

    def __init__(self, world: Driving, count: int, with_info: bool, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._world, self._with_info = world, with_info
        self._cars, self._random = np.zeros((count, _AGE + 1)), np.random.default_rng()
        self._trails = Trails(count) if render_mode else None

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        return self._restart(copies)

    def step(self, actions: Batch) -> Outcome:
        world, cars = self._world, self._cars
        car = world.radius, world.stride, math.radians(world.options.steering)
        road = world.floor.clearance, world.marks, world.description.time_limit
        rewards, reasons = _drive(*road, *car, cars, actions[0])
        endings = None
        if len(ended := where(reasons)):
            endings = Endings(ended, reasons[ended], [self._sense(cars[ended])])
            for copy in ended.tolist() if self._with_info else ():
                laps = cars[copy, _DRIVEN].item() / len(world.marks)
                endings.infos[copy] = {"crashed": bool(reasons[copy] & TERMINATED), "laps": laps}
        if self._trails:
            self._trails.add(cars)
            self.keep_final_frame(ended)
        outcome = self._restart(ended)
        outcome.rewards, outcome.endings = rewards, endings
        return outcome

    def render(self) -> Array:
        assert self._trails
        canvas = self._world.floor.canvas()
        canvas.walkers(self._trails.places, self._cars[:, _HEADING], self._world.radius)
        return canvas.pixels()

    def _restart(self, copies: Integers) -> Outcome:
        """Anywhere round the track, near the middle of the road, and pointing roughly along it."""
        world, cars = self._world, self._cars
        if len(copies):
            marks = self._random.integers(len(world.marks), size=len(copies))
            poses = np.column_stack([world.starts[marks], world.headings[marks]])
            poses += self._random.uniform(-1, 1, poses.shape) * [world.radius, world.radius, 0.15]
            cars[copies] = 0
            cars[copies, :_MARK], cars[copies, _MARK] = poses, marks
        if self._trails:
            self._trails.restart(cars, copies)
        return Outcome([self._sense(cars)])

    def _sense(self, cars: Floats) -> Array:
        world = self._world
        if world.options.sensors == "distances":
            return _beams(world.floor.clearance, world.reach, world.floor.resolution, cars)
        places = world.floor.metres(cars[:, :2]) + world.origin
        return np.column_stack([places, cars[:, _HEADING] % math.tau]).astype(np.float32)


@kernel
def _drive(
    clearance: Array, marks: Floats, limit: int, radius: float, stride: float, steering: float,
    cars: Floats, actions: Integers,
) -> tuple[Array, Integers]:  # fmt: skip
    """Progress follows the centre line point by point, so where the road meets itself there is
    no short cut.
    """
    rewards, reasons = np.zeros(len(cars), np.float32), np.zeros(len(cars), np.uint8)
    for i, car in enumerate(cars):
        car[_HEADING] += steering * (1 - np.int64(actions[i]))
        dx, dy = math.cos(car[_HEADING]), math.sin(car[_HEADING])
        if cast(clearance, car[_X], car[_Y], dx, dy, radius, stride) < stride:
            reasons[i] = TERMINATED
            continue
        car[_X], car[_Y] = car[_X] + stride * dx, car[_Y] + stride * dy
        gained, nearest = 0, np.inf
        for ahead in range(-12, 13):
            mark = (int(car[_MARK]) + ahead) % len(marks)
            gap = (marks[mark, 0] - car[_X]) ** 2 + (marks[mark, 1] - car[_Y]) ** 2
            if gap < nearest:
                gained, nearest = ahead, gap
        car[_MARK] += gained
        car[_DRIVEN] += gained
        car[_AGE] += 1
        rewards[i] = gained / 4
        reasons[i] = TRUNCATED * (car[_DRIVEN] >= len(marks) or car[_AGE] >= limit)
    return rewards, reasons


@kernel
def _beams(clearance: Array, reach: float, side: float, cars: Floats) -> Array:
    metres = np.empty((len(cars), len(_BEAMS)), np.float32)
    for i in range(len(cars)):
        cosine, sine = math.cos(cars[i, _HEADING]), math.sin(cars[i, _HEADING])
        for k in range(len(_BEAMS)):
            dx = cosine * _BEAM_COSINES[k] - sine * _BEAM_SINES[k]
            dy = sine * _BEAM_COSINES[k] + cosine * _BEAM_SINES[k]
            metres[i, k] = side * cast(clearance, cars[i, _X], cars[i, _Y], dx, dy, 0.0, reach)
    return metres
