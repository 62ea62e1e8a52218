"""A car at a steady speed, which steers left, straight or right round a track."""

import math
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces
from pydantic import Field

from env_service.base import AutoresetBatch, BatchedEnv, EnvFactory, describe_built_in
from env_service.envs.navigation.floor import cast_ray
from env_service.envs.navigation.tracks import Track, road_centres
from env_service.envs.rendering.trails import Trails
from stepwire.core.arrays import Array, Batch, Floats, Integers
from stepwire.core.files import File
from stepwire.core.outcome import TERMINATED, TRUNCATED, Endings, Info, Outcome
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError
from stepwire.numerics.compiled import kernel, where

_BEAMS = np.radians([-80, -45, -20, 0, 20, 45, 80])
_BEAM_COSINES, _BEAM_SINES = np.cos(_BEAMS), np.sin(_BEAMS)
_REACH, _RADIUS = 15.0, 0.45  # strides
_X, _Y, _HEADING, _WAYPOINT, _DRIVEN, _ELAPSED = range(6)
"""A car's state: its pose in cells, its nearest waypoint, and its waypoints and steps so far."""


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

    def __init__(self, options: DrivingOptions) -> None:
        self.options = options
        track = Track.read(options.track) if options.track else Track.built_in()
        self.floor, self.origin = track.floor()
        unit, side = track.narrowest / 5, self.floor.resolution  # unit: the default stride
        stride = options.stride or unit
        if not unit / 20 <= stride <= unit * 5:
            raise InvalidInputError(f"stride must be from {unit / 20:g} to {unit * 5:g} here")
        lengths = np.array([stride, _RADIUS * unit, _REACH * unit])
        self.stride, self.radius, self.reach = lengths / side
        waypoints = track.waypoints(stride / 4)
        self.starts = (road_centres(waypoints) - self.origin - self.floor.corner) / side
        self.waypoints = (waypoints[:, :2] - self.origin - self.floor.corner) / side
        self.headings = np.arctan2(waypoints[:, 5], waypoints[:, 4])
        if options.sensors == "pose":
            low = self.origin + self.floor.corner
            high = low + np.array(self.floor.clearance.shape[::-1]) * side
            observed = spaces.Box(np.array([*low, 0], "f"), np.array([*high, math.tau], "f"))
        else:
            observed = spaces.Box(0, np.float32(self.reach * side * 1.0001), _BEAMS.shape)
        self.description = describe_built_in(
            observed,
            spaces.Discrete(3),
            discount=0.95,
            time_limit=len(waypoints) // 2,  # twice the steps that the centre line takes
            step_seconds=1e-6,
            action_names=("left", "straight", "right"),
        )

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        return DrivingBatch(self, copies, with_info, render_mode)


class DrivingBatch(AutoresetBatch):
    """One car a copy. An episode's last info says whether it `crashed`, and its `laps`."""

    def __init__(self, driving: Driving, count: int, with_info: bool, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._driving, self._with_info = driving, with_info
        self._cars, self._random = np.zeros((count, _ELAPSED + 1)), np.random.default_rng()
        self._trails = Trails(self._cars)

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        # Anywhere round the track, near the middle of the road, and pointing roughly along it.
        driving, cars = self._driving, self._cars
        if len(copies):
            waypoints = self._random.integers(len(driving.waypoints), size=len(copies))
            poses = np.column_stack([driving.starts[waypoints], driving.headings[waypoints]])
            spread = driving.radius, driving.radius, 0.15
            poses += self._random.uniform(-1, 1, poses.shape) * spread
            cars[copies] = 0
            cars[copies, :_WAYPOINT], cars[copies, _WAYPOINT] = poses, waypoints
        if self.render_mode:
            self._trails.restart(copies)
        return Outcome([self._sense(cars)])

    def step(self, actions: Batch) -> Outcome:
        driving, cars = self._driving, self._cars
        car = driving.radius, driving.stride, math.radians(driving.options.steering)
        road = driving.floor.clearance, driving.waypoints, driving.description.time_limit
        rewards, reasons = _drive(*road, *car, cars, actions[0])
        endings = None
        if len(ended := where(reasons)):
            endings = Endings(ended, reasons[ended], [self._sense(cars[ended])])
            for copy in ended.tolist() if self._with_info else ():
                laps = cars[copy, _DRIVEN].item() / len(driving.waypoints)
                endings.infos[copy] = {"crashed": bool(reasons[copy] & TERMINATED), "laps": laps}
        if self.render_mode:
            self._trails.add()
            self.keep_final_frame(ended)
        outcome = self.restart(ended, None, {})
        outcome.rewards, outcome.endings = rewards, endings
        return outcome

    def render(self) -> Array:
        canvas = self._driving.floor.canvas()
        return self._trails.draw(canvas, self._cars[:, _HEADING], self._driving.radius)

    def _sense(self, cars: Floats) -> Array:
        driving = self._driving
        if driving.options.sensors == "distances":
            return _beams(driving.floor.clearance, driving.reach, driving.floor.resolution, cars)
        positions = driving.floor.metres(cars[:, :2]) + driving.origin
        return np.column_stack([positions, cars[:, _HEADING] % math.tau]).astype(np.float32)


@kernel
def _drive(
    clearance: Array, waypoints: Floats, limit: int, radius: float, stride: float, steering: float,
    cars: Floats, actions: Integers,
) -> tuple[Array, Integers]:  # fmt: skip
    """Move each car. Progress goes waypoint by waypoint, so a crossing is no short cut."""
    rewards, reasons = np.zeros(len(cars), np.float32), np.zeros(len(cars), np.uint8)
    for i, car in enumerate(cars):
        car[_HEADING] += steering * (1 - np.int64(actions[i]))
        dx, dy = math.cos(car[_HEADING]), math.sin(car[_HEADING])
        if cast_ray(clearance, car[_X], car[_Y], dx, dy, radius, stride) < stride:
            reasons[i] = TERMINATED
            continue
        car[_X], car[_Y] = car[_X] + stride * dx, car[_Y] + stride * dy
        gained, nearest = 0, np.inf
        for ahead in range(-12, 13):
            waypoint = (int(car[_WAYPOINT]) + ahead) % len(waypoints)
            gap = (waypoints[waypoint, 0] - car[_X]) ** 2 + (waypoints[waypoint, 1] - car[_Y]) ** 2
            if gap < nearest:
                gained, nearest = ahead, gap
        car[_WAYPOINT] += gained
        car[_DRIVEN] += gained
        car[_ELAPSED] += 1
        rewards[i] = gained / 4
        reasons[i] = TRUNCATED * (car[_DRIVEN] >= len(waypoints) or car[_ELAPSED] >= limit)
    return rewards, reasons


@kernel
def _beams(clearance: Array, reach: float, side: float, cars: Floats) -> Array:
    metres = np.empty((len(cars), len(_BEAMS)), np.float32)
    for i in range(len(cars)):
        cosine, sine = math.cos(cars[i, _HEADING]), math.sin(cars[i, _HEADING])
        for k in range(len(_BEAMS)):
            dx = cosine * _BEAM_COSINES[k] - sine * _BEAM_SINES[k]
            dy = sine * _BEAM_COSINES[k] + cosine * _BEAM_SINES[k]
            metres[i, k] = side * cast_ray(clearance, cars[i, _X], cars[i, _Y], dx, dy, 0.0, reach)
    return metres
