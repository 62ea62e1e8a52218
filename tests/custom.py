"""Environments as users write them, habits and faults included."""

import os
import sys
import time
from typing import Literal

import gymnasium
import numpy as np
from gymnasium import spaces

NAMES = [
    "Busy", "Corridor", "Counter", "Faulty", "Nested", "Masked", "Needle", "Steady",
    "Wide", "Camera", "next_step", "same_step", "no_autoreset", "not_an_env",
]  # fmt: skip


class Corridor(gymnasium.Env):
    """Walk right. It reuses its buffer, pays in one-element arrays, and counts actions from -1."""

    def __init__(self, length=5, label="/etc/passwd", side: Literal["near", "far"] = "far"):
        self.length = length
        self.observation_space = spaces.MultiDiscrete([length + 1], start=[10])
        self.action_space = spaces.Discrete(3, start=-1)
        self.place = np.zeros(1, int)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place[0] = 10
        return self.place, {}

    def step(self, action):
        self.place[0] = max(10, self.place[0] + action)
        return self.place, np.array([-1.0]), self.place[0] == 10 + self.length, False, {}


class Ladder(gymnasium.Env):
    """Four rungs that pay 1 each, and no choice: so any wrong link shows in the values."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.rung = 0
        return 0, {}

    def step(self, action):
        self.rung += 1
        return self.rung, 1.0, self.rung == 4, False, {}


class Counter(gymnasium.Env):
    """Shows how many actions it has run, and their sum. A first action of 9 takes `pause` s."""

    observation_space = spaces.Box(0, 10**9, (2,), np.int64)
    action_space = spaces.Discrete(10)

    def __init__(self, pause=0.0):
        self.pause = pause

    def reset(self, *, seed=None, options=None):
        self.seen = np.zeros(2, np.int64)
        return self.seen, {}

    def step(self, action):
        time.sleep(self.pause * (action == 9 and not self.seen[0]))
        self.seen += 1, action
        return self.seen, 1.0, False, False, {}


class Faulty(gymnasium.Env):
    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def __init__(self, after=3, fault: Literal["raise", "nan", "pair", "stray", "exit"] = "raise"):
        self.left, self.fault = after, fault

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.left -= 1
        if self.left >= 0:
            return 0, float(action), True, False, {}
        if self.fault in ("raise", "exit"):
            raise {"raise": RuntimeError, "exit": SystemExit}[self.fault]("the motor burnt out")
        reward = {"nan": np.nan, "pair": np.ones(2), "stray": 0}[self.fault]
        return 7 * (self.fault == "stray"), reward, False, False, {}


class Nested(gymnasium.Env):
    """Every kind of space, and nested info. Its observations are random and its episodes short."""

    def __init__(self, dial=70_000):
        self.observation_space = spaces.Dict(
            arm=spaces.Tuple([spaces.Box(-np.inf, np.inf, (2, 2)), spaces.Discrete(300, start=-5)]),
            bumpers=spaces.MultiBinary([2, 3]),
            dials=spaces.MultiDiscrete([3, dial]),
            far=spaces.Box(-3.4e38, 3.4e38, (1,), np.float64),
        )
        self.action_space = spaces.Dict(push=spaces.Box(-1, 1, (2,)), grip=spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.look(), {"start": {"attempt": int(self.np_random.integers(9))}}

    def step(self, action):
        terminated, truncated = self.np_random.random(2) < 0.2 * (self.age > 0)
        self.age += 1
        info = {"motor": {"heat": np.float32(action["push"][0]), "load": action["push"] * 2}}
        return self.look(), action["grip"] / 3, terminated, truncated, info | {"mode": "auto"}

    def look(self):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample() | {"far": self.np_random.normal(size=1)}


class Steady(Nested):
    """Its episodes never end, and its action has two dimensions."""

    def __init__(self):
        super().__init__()
        self.action_space["push"] = spaces.Box(-1, 1, (2, 2))

    def step(self, action):
        return self.look(), 0.0, False, False, {}


class Masked(gymnasium.Env):
    """Three steps that each cost something. Action 2 is never allowed, and raises."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {"action_mask": [1, 1, 0]}

    def step(self, action):
        assert action != 2
        self.place += 1
        mask = [1, 1, 0] if self.place < 3 else [0, 0, 0]
        return self.place, -2.0 + action, self.place == 3, False, {"action_mask": mask}


class Needle(gymnasium.Env):
    """Nothing pays until the environment has been stepped `after` times."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, after=0):
        self.left = after

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, float(self.left < 0), False, False, {}


class Busy(Nested):
    """It computes for a millisecond a step. Its info says in which process."""

    def __init__(self, fails=False):
        super().__init__(9)
        self.fails = fails and "worker_process" in sys.argv[0]

    def step(self, action):
        until = time.thread_time() + 1e-3
        while time.thread_time() < until:
            pass
        assert not self.fails, "a worker's copy failed"
        *rest, info = super().step(action)
        return *rest, info | {"process": os.getpid()}


class Wide(gymnasium.Env):
    """Large numbers, on which a linear learner with a large step size blows up."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return self.np_random.normal(0, 100, 4), float(action), False, False, {}


class Camera(gymnasium.Env):
    observation_space = spaces.Box(0, 255, (1024, 1024), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        return np.full((1024, 1024), action + 1, np.uint8), 0.0, False, False, {}


def _vector(mode):
    corridor = lambda: gymnasium.wrappers.TransformReward(Corridor(), np.ndarray.item)  # noqa: E731
    return gymnasium.vector.SyncVectorEnv([corridor] * 4, autoreset_mode=mode)


def next_step():
    return _vector("NextStep")


def same_step():
    lake = lambda: gymnasium.make("FrozenLake-v1")  # noqa: E731
    return gymnasium.vector.SyncVectorEnv([lake] * 4, autoreset_mode="SameStep")


def no_autoreset():
    return _vector("Disabled")


def not_an_env():
    return 42
