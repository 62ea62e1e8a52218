"""The custom environments that benchmarks serve."""

import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Plain(gymnasium.Env):
    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        return 0, float(action), False, False, {}


class Waiting(Plain):
    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


class Computing(Plain):
    def step(self, action):
        until = time.thread_time() + 1e-3
        while time.thread_time() < until:
            pass
        return super().step(action)


class Camera(Plain):
    observation_space = spaces.Box(0, 255, (1024, 1024), np.uint8)
    frame = np.random.default_rng(0).integers(256, size=(1024, 1024), dtype=np.uint8)

    def step(self, action):
        return self.frame, 0.0, False, False, {}


def breakout():
    from minatar.gym import BaseEnv

    return BaseEnv("breakout", use_minimal_action_set=True)
