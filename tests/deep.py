"""Small environments for the networks, each with a best return that can be worked out by hand."""

import time

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple


class Episodic(gymnasium.Env):
    length = 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        self.start()
        return self.seen(), self.info()

    def step(self, action):
        reward, terminated = self.act(action)
        self.age += 1
        return self.seen(), float(reward), bool(terminated), self.age >= self.length, self.info()

    def info(self):
        return {}


class Aim(Episodic):
    """Earns 1 - (a - x)^2 at each step, for a new x, until a time limit. The best action is x, and
    its value is 1 / (1 - discount).
    """

    observation_space, action_space, length = Box(-1, 1, (1,)), Box(-2, 4, (1,)), 5

    def start(self):
        self.x = self.np_random.uniform(-1, 1)

    def seen(self):
        return np.float32([self.x])

    def act(self, action):
        reward = 1 - (action[0] - self.x) ** 2
        self.start()
        return reward, False


class AimingDevice(Aim):
    """The same, in real time."""

    metadata = {"stepwire": {"control_period": 0.004}}  # noqa: RUF012

    def stop(self):
        pass


class Switches(Episodic):
    """Twelve three-way switches, so 531,441 actions. Each should copy its lamp, unless that setting
    is masked, which the first one's always is. The best return is 11.
    """

    observation_space, action_space = MultiDiscrete([3] * 12), MultiDiscrete([3] * 12)

    def start(self):
        self.lamps = self.np_random.integers(3, size=12)

    def seen(self):
        return self.lamps

    def info(self):
        return {"action_mask": np.arange(36) != self.lamps[0]}

    def act(self, action):
        assert action[0] != self.lamps[0]
        return (action == self.lamps).sum(), True


class Nested(Episodic):
    """The right action is the parity of a lit corner, a flag, and whether a lidar has an echo."""

    observation_space = Dict(
        camera=Box(0, 255, (6, 6, 3), np.uint8),
        body=Tuple([MultiBinary(1), Box(0, np.inf, (1,))]),
        mission=Text(8),
    )
    action_space = Discrete(2, start=5)

    def start(self):
        self.bits = self.np_random.integers(2, size=3)

    def seen(self):
        camera = np.zeros((6, 6, 3), np.uint8)
        camera[1, 1 + 3 * self.bits[0], 2] = 200
        echo = np.inf if self.bits[2] else self.np_random.uniform(1000, 3000)
        body = np.int8(self.bits[1:2]), np.float32([echo])
        return {"camera": camera, "body": body, "mission": "parity"}

    def act(self, action):
        return action - 5 == self.bits.sum() % 2, True


class Drift(Episodic):
    """A raw screen, on which a bar drifts either way. Naming the way earns 1, and takes two frames.
    The best mean return is 5.5, and with one frame it is 3.
    """

    observation_space, action_space, length = Box(0, 255, (96, 120, 3), np.uint8), Discrete(2), 6

    def start(self):
        self.x, self.way = 12 * self.np_random.integers(10), self.np_random.integers(2)

    def seen(self):
        screen = np.full((96, 120, 3), 30, np.uint8)
        screen[:, self.x : self.x + 12, 0] = 255
        return screen

    def act(self, action):
        self.x = (self.x + 24 * self.way - 12) % 120
        return action == self.way, False


class Noise(Episodic):
    """A stack of four 84 x 84 frames, of which each step brings a new one."""

    observation_space, action_space, length = Box(0, 255, (84, 84, 4), np.uint8), Discrete(2), 100

    def start(self):
        self.stack = np.repeat(self.frame(), 4, axis=2)

    def frame(self):
        return self.np_random.integers(256, size=(84, 84, 1), dtype=np.uint8)

    def seen(self):
        return self.stack

    def act(self, action):
        self.stack = np.concatenate([self.stack[..., 1:], self.frame()], axis=2)
        return action, False


class Reach(Episodic):
    """A point must come within 0.05 of a goal in a cube, and each step before that costs 1."""

    observation_space = Dict(
        {name: Box(-1, 1, (3,)) for name in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space, length = Box(-1, 1, (3,)), 30

    def start(self):
        self.at, self.goal = np.float32(self.np_random.uniform(-0.5, 0.5, (2, 3)))

    def seen(self):
        return {"observation": self.at, "achieved_goal": self.at, "desired_goal": self.goal}

    def act(self, action):
        self.at = np.float32(np.clip(self.at + 0.1 * action, -1, 1))
        return -float(np.linalg.norm(self.at - self.goal) > 0.05), False


class Lidar(Episodic):
    """A corridor of six cells, whose far end has no echo at first. The best return is -5."""

    observation_space, action_space, length = Box(0, np.inf, (2,)), Discrete(2), 30

    def start(self):
        self.cell = 0

    def seen(self):
        return np.float32([self.cell, np.inf if self.cell < 3 else 5 - self.cell])

    def act(self, action):
        self.cell = max(self.cell + 2 * action - 1, 0)
        return -1, self.cell == 5


class Mission(Lidar):
    observation_space = Dict(cell=Discrete(6), mission=Text(20))

    def seen(self):
        return {"cell": self.cell, "mission": "right"}


class Slow(Lidar):
    """A step takes 50 ms, and nothing says so."""

    def act(self, action):
        time.sleep(0.05)
        return super().act(action)
