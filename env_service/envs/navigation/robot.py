"""A round robot with eight obstacle sensors and four moves."""

import math
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces
from pydantic import Field

from env_service.base import AutoresetBatch, EnvFactory, Probability, TimeLimit, describe_built_in
from env_service.envs.navigation.floor import Floor, cast_ray
from env_service.envs.navigation.floor_plans import FloorPlan, read_plan
from env_service.envs.navigation.room import furnished_room
from env_service.envs.navigation.sonar import SECTORS, Sonar
from env_service.envs.rendering.trails import Trails
from stepwire.core.arrays import Array, Batch, Floats, Integers
from stepwire.core.files import File
from stepwire.core.outcome import TRUNCATED, Endings, Info, Outcome, patched
from stepwire.core.validation import Fields
from stepwire.numerics.compiled import kernel

_ACTIONS = "forward", "back", "left", "right"
_TURNS = 0.0, 0.0, math.pi / 4, -math.pi / 4
_COSINES, _SINES = np.cos(_TURNS), np.sin(_TURNS)
_DIRECTIONS = 1.0, -1.0, 1.0, 1.0
_HIT = len(_ACTIONS)
_REWARDS = {  # for each action, and then for a hit
    "avoid": (1.0, 1.0, 1.0, 1.0, 0.0),
    "travel": (1.0, -1.0, 0.2, 0.2, -5.0),
}


class RobotOptions(Fields):
    reward: Literal["avoid", "travel"] = "avoid"
    """avoid: 1 for a move that hits nothing. travel: forward 1, a turn 0.2, back -1, a hit -5."""
    map: File | None = None
    """A ROS map_server YAML file, a bare PGM or PNG, or a text map. Default: a furnished room."""
    image: File | None = None
    """The YAML file's image. Default: the one that it names."""
    resolution: Annotated[float, Field(gt=0)] | None = None
    """Metres a cell. Default: the YAML file's, 0.05 for a bare image, and 0.5 for text."""
    radius: Annotated[float, Field(ge=0.01, le=5)] = 0.15
    """The robot's radius, in metres."""
    stride: Annotated[float, Field(ge=0.01, le=5)] = 0.20
    """Metres a move."""
    reach: Annotated[float, Field(ge=0.01, le=30)] = 0.50
    """How far from the rim the sensors see, in metres."""
    ranges: bool = False
    """Each sensor gives the distance from the rim, in metres, and not only a yes or a no."""
    sensor_noise: Probability = 0.0
    """The chance that a reading is wrong or, with ranges, its standard deviation in metres."""
    slip: Probability = 0.0
    """The standard deviation of a move's length, as a share, and of its direction, in radians."""
    time_limit: TimeLimit = 200
    """Steps in an episode."""
    telemetry: bool = False
    """Put the pose (x and y in metres, heading in radians) and whether it hit into the info."""


class Robot(EnvFactory):
    """Drive round a room or a real floor plan by eight sensors, without hitting anything."""

    def __init__(self, options: RobotOptions, plan: FloorPlan | None = None) -> None:
        if options.map:
            plan = read_plan(options.map, options.image, options.resolution)
        self.options, plan = options, plan or furnished_room()
        self.origin = plan.origin
        # With three cells to a radius, no wall is thin enough to slip through.
        self.floor = Floor.of(plan.blocked(), plan.resolution, options.radius / 3)
        lengths = np.array([options.radius, options.stride, options.reach])
        self.radius, self.stride, reach = (lengths / self.floor.resolution).tolist()
        self.starts = self.floor.open_cells(self.radius, self.stride)
        self.sonar = Sonar(self.floor, self.radius + reach)
        distances = spaces.Box(0, options.reach, (SECTORS,))
        self.description = describe_built_in(
            distances if options.ranges else spaces.MultiBinary(SECTORS),
            spaces.Discrete(len(_ACTIONS)),
            discount=0.9,
            time_limit=options.time_limit,
            step_seconds=1e-6 if options.ranges else 1e-7,
            reward_levels=_REWARDS[options.reward],
            action_names=_ACTIONS,
        )

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> "RobotBatch":
        return RobotBatch(self, copies, with_info and self.options.telemetry, render_mode)

    def in_map_frame(self, poses: Floats) -> Floats:
        left, bottom, turn = self.origin
        on_the_floor = self.floor.metres(poses[:, :2]) @ [1, 1j]
        positions = on_the_floor * np.exp(1j * turn) + complex(left, bottom)
        return np.column_stack([positions.real, positions.imag, (poses[:, 2] + turn) % math.tau])


class RobotBatch(AutoresetBatch):
    """One robot a copy. Only the time limit ends an episode, so its last step is known early."""

    def __init__(self, robot: Robot, count: int, telemetry: bool, render_mode: str) -> None:
        super().__init__(count, render_mode)
        self._robot, self._telemetry = robot, telemetry
        self._random = np.random.default_rng()
        self._poses, self._last_steps = np.zeros((count, 5)), np.zeros(count, np.int64)
        self._steps = self._next_ending = 0
        self._trails = Trails(self._poses)

    def restart(self, copies: Integers, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        y, x = self._random.choice(self._robot.starts, len(copies)).T + 0.5
        heading = self._random.uniform(0, math.tau, len(copies))
        self._poses[copies] = np.column_stack([x, y, heading, np.cos(heading), np.sin(heading)])
        self._last_steps[copies] = self._steps + self._robot.description.time_limit
        self._next_ending = int(self._last_steps.min())
        if self.render_mode:
            self._trails.restart(copies)
        readings = self._readings()
        if len(copies) < self.count:  # the others keep theirs, noise and all
            readings = patched(self._observed, copies, readings[copies])
        self._observed: Array = readings
        return Outcome([readings], infos=self._infos(copies, None) if self._telemetry else {})

    def step(self, actions: Batch) -> Outcome:
        robot, slip = self._robot, self._robot.options.slip
        slips = self._random.normal(0, slip, (self.count, 2)) if slip else None
        body = robot.floor.clearance, robot.radius, robot.stride
        levels = _move(*body, self._poses, actions[0], slips)
        self._observed = self._readings()
        outcome = Outcome([self._observed], levels)
        if self._telemetry:
            outcome.infos = self._infos(range(self.count), levels)
        self._steps += 1
        if self.render_mode:
            self._trails.add()
            self.keep_final_frame(np.flatnonzero(self._last_steps == self._steps))
        if self._steps == self._next_ending:
            ended = np.flatnonzero(self._last_steps == self._steps)
            finals = [self._observed[ended]]
            infos = {copy: outcome.infos[copy] for copy in ended.tolist() if self._telemetry}
            outcome.endings = Endings(ended, np.full(len(ended), TRUNCATED), finals, infos=infos)
            restarted = self.restart(ended, None, {})
            outcome.observations = restarted.observations
            outcome.infos |= restarted.infos
        return outcome

    def render(self) -> Array:
        return self._trails.draw(self._robot.floor.canvas(), self._poses[:, 2], self._robot.radius)

    def _infos(self, copies: range | Integers, levels: Integers | None) -> dict[int, Info]:
        poses = self._robot.in_map_frame(self._poses)
        hits = np.zeros(self.count, bool) if levels is None else levels == _HIT
        return {int(copy): {"pose": poses[copy], "hit": bool(hits[copy])} for copy in copies}

    def _readings(self) -> Array:
        robot, noise = self._robot, self._robot.options.sensor_noise
        if not robot.options.ranges:
            bits = robot.sonar.sense(self._poses)
            return bits ^ (self._random.random(bits.shape, np.float32) < noise) if noise else bits
        metres = (robot.sonar.measure(self._poses) - robot.radius) * robot.floor.resolution
        if noise:
            metres += self._random.normal(0, noise, metres.shape)
        return metres.clip(0, robot.options.reach)


@kernel
def _move(
    clearance: Array, radius: float, stride: float,
    poses: Floats, actions: Integers, slips: Floats | None,
) -> Integers:  # fmt: skip
    """Move each robot unless it would hit something, and give its reward's level.

    A pose is x, y, the heading, and the heading's cosine and sine.
    """
    levels = np.empty(len(poses), np.uint8)
    for i in range(len(poses)):
        x, y, action = poses[i, 0], poses[i, 1], actions[i]
        heading, length = poses[i, 2] + _TURNS[action], stride
        if slips is None:
            cosine = poses[i, 3] * _COSINES[action] - poses[i, 4] * _SINES[action]
            sine = poses[i, 4] * _COSINES[action] + poses[i, 3] * _SINES[action]
        else:
            heading, length = heading + slips[i, 0], stride * max(1 + slips[i, 1], 0.01)
            cosine, sine = math.cos(heading), math.sin(heading)
        dx, dy = _DIRECTIONS[action] * cosine, _DIRECTIONS[action] * sine
        if cast_ray(clearance, x, y, dx, dy, radius, length) < length:
            levels[i] = _HIT
            continue
        poses[i, 0], poses[i, 1] = x + length * dx, y + length * dy
        poses[i, 2] = heading - math.tau * np.floor(heading / math.tau)
        poses[i, 3], poses[i, 4] = cosine, sine
        levels[i] = action
    return levels
