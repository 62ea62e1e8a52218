"""The environments that the stored runs were trained on."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Dial(gymnasium.Env):
    """Format 1 took bounds this wide for none, so its bins and its actions lie near 0."""

    observation_space, action_space = Box(-1e6, 1e6, (1,)), Box(0, 1e6, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.uniform(-2, 2)
        return np.float32([self.shown]), {}

    def step(self, action):
        return np.float32([0]), -abs(float(action[0]) - 1 - self.shown / 2), True, False, {}


class Fan(gymnasium.Env):
    metadata = {"stepwire": {"device": True, "command_timeout": 60}}  # noqa: RUF012
    observation_space = action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return 0, {}

    def step(self, speed):
        self.age += 1
        return speed, -abs(speed - 1.0), False, self.age == 10, {}
