"""A round robot with eight obstacle sensors and four moves."""

import math
from typing import Literal

import numpy as np
from gymnasium import spaces

from env_service.envs.floor import Floor, cast
from env_service.envs.room import furnished_room
from env_service.envs.sonar import SECTORS, Sonar
from env_service.world import Copies, TimeLimit, World
from stepwire.arrays import Array, Batch, Floats, Integers
from stepwire.compiled import kernel
from stepwire.description import Description
from stepwire.outcome import TRUNCATED, Endings, Info, Outcome
from stepwire.validation import Fields

RADIUS, STRIDE, RANGE = 0.15, 0.20, 0.50  # metres; the range is measured from the rim

_ACTIONS = "forward", "back", "left", "right"
_TURNS = 0.0, 0.0, math.pi / 4, -math.pi / 4
_GEARS = 1.0, -1.0, 1.0, 1.0
_HIT = len(_ACTIONS)
_REWARDS = {  # for each action, and then for a hit
    "avoid": (1.0, 1.0, 1.0, 1.0, 0.0),
    "travel": (1.0, -1.0, 0.2, 0.2, -5.0),
}


class RobotOptions(Fields):
    reward: Literal["avoid", "travel"] = "avoid"
    """avoid: 1 for a move that hits nothing. travel: forward 1, a turn 0.2, back -1, a hit -5."""
    time_limit: TimeLimit = 200
    """Steps in an episode."""
    telemetry: bool = False
    """Put the pose (x and y in metres, heading in radians) and whether it hit into the info."""


class Robot(World):
    """Drive round a furnished room by eight obstacle sensors, without hitting anything."""

    Options = RobotOptions

    def __init__(self, options: RobotOptions, floor: Floor | None = None) -> None:
        self.options, self.floor = options, floor or furnished_room()
        self.radius, self.stride = RADIUS / self.floor.resolution, STRIDE / self.floor.resolution
        self.starts = self.floor.open_cells(self.radius, self.stride)
        self.sonar = Sonar(self.floor, self.radius + RANGE / self.floor.resolution)
        self.description = Description(
            spaces.MultiBinary(SECTORS),
            spaces.Discrete(len(_ACTIONS)),
            discount=0.9,
            time_limit=options.time_limit,
            step_seconds=1e-7,
            reward_levels=_REWARDS[options.reward],
            action_names=_ACTIONS,
        )

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> Copies:
        return RobotCopies(self, copies, with_info and self.options.telemetry)


class RobotCopies(Copies):
    """Nothing but the time limit ends an episode, so all copies restart together."""

    def __init__(self, robot: Robot, count: int, telemetry: bool) -> None:
        self._robot, self._count, self._telemetry = robot, count, telemetry
        self._random = np.random.default_rng()

    def reset(self, seed: int | None, options: Info) -> Outcome:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        y, x = self._random.choice(self._robot.starts, self._count).T + 0.5
        heading = self._random.uniform(0, math.tau, self._count)
        self._poses = np.column_stack([x, y, heading, np.cos(heading), np.sin(heading)])
        self._age = 0
        return self._view(None)

    def step(self, actions: Batch) -> Outcome:
        robot = self._robot
        levels = _move(robot.floor.clearance, robot.radius, robot.stride, self._poses, actions[0])
        outcome = self._view(levels)
        self._age += 1
        if self._age == robot.description.time_limit:
            last, outcome = outcome, self.reset(None, {})
            reasons = np.full(self._count, TRUNCATED)
            outcome.endings = Endings(
                np.arange(self._count), reasons, last.observations, infos=last.infos
            )
        outcome.rewards = levels
        return outcome

    def _view(self, levels: Integers | None) -> Outcome:
        outcome = Outcome([self._robot.sonar.sense(self._poses)])
        if self._telemetry:
            poses = self._poses[:, :3].copy()
            poses[:, :2] = (poses[:, :2] - 1) * self._robot.floor.resolution
            for copy, pose in enumerate(poses):
                hit = levels is not None and bool(levels[copy] == _HIT)
                outcome.infos[copy] = {"pose": pose, "hit": hit}
        return outcome


_COSINES, _SINES = np.cos(_TURNS), np.sin(_TURNS)


@kernel
def _move(
    clearance: Array, radius: float, stride: float, poses: Floats, actions: Integers
) -> Integers:
    """Move each robot unless it would hit something, and give its reward's level.

    A pose is x, y, the heading, and the heading's cosine and sine.
    """
    levels = np.empty(len(poses), np.uint8)
    for i in range(len(poses)):
        x, y, action = poses[i, 0], poses[i, 1], actions[i]
        cosine = poses[i, 3] * _COSINES[action] - poses[i, 4] * _SINES[action]
        sine = poses[i, 4] * _COSINES[action] + poses[i, 3] * _SINES[action]
        dx, dy = _GEARS[action] * cosine, _GEARS[action] * sine
        if cast(clearance, x, y, dx, dy, radius, stride) < stride:
            levels[i] = _HIT
            continue
        heading = poses[i, 2] + _TURNS[action]
        poses[i, 0], poses[i, 1] = x + stride * dx, y + stride * dy
        poses[i, 2] = heading - math.tau * np.floor(heading / math.tau)
        poses[i, 3], poses[i, 4] = cosine, sine
        levels[i] = action
    return levels
