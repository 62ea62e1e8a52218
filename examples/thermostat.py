"""An environment of your own is an ordinary `gymnasium.Env`.

stepwire serve thermostat=thermostat:Thermostat
stepwire train thermostat --at 127.0.0.1:50051
"""

import gymnasium
import numpy as np
from gymnasium import spaces


class Thermostat(gymnasium.Env):
    """Keep a room within a degree of its target for 50 minutes, with a heater that is on or off."""

    observation_space = spaces.Box(0.0, 40.0, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, target: float = 20.0, outside: float = 10.0):  # clients can --set these
        self.target, self.outside = target, outside

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.degrees, self.minutes = self.np_random.uniform(17, 23), 0
        return np.float32([self.degrees]), {}

    def step(self, action):
        draught = self.np_random.normal(0, 0.1)
        self.degrees += 1.0 * action + 0.05 * (self.outside - self.degrees) + draught
        self.minutes += 1
        comfortable = abs(self.degrees - self.target) < 1
        return np.float32([self.degrees]), float(comfortable), False, self.minutes >= 50, {}
