"""A real device is a `gymnasium.Env` that says what it needs.

python firmware.py                        prints a port, such as /dev/pts/3
ROVER_PORT=/dev/pts/3 stepwire serve rover=rover:Rover
stepwire train robot --set reward=travel --out simulated
stepwire train rover --at 127.0.0.1:50051 --from simulated --steps 1000
"""

import os
import threading

import gymnasium
import numpy as np
import serial
from gymnasium import spaces

REWARDS, BUMP = (1.0, -1.0, 0.2, 0.2), -5.0
EPISODE = 200


class Rover(gymnasium.Env):
    """A rover on a serial port, with the spaces of the built-in robot."""

    observation_space = spaces.MultiBinary(8)
    action_space = spaces.Discrete(4)

    def __init__(self):
        period = float(os.environ.get("ROVER_PERIOD", "0.02"))
        self.metadata = {"stepwire": {"control_period": period, "discount": 0.9}}
        self.port = serial.Serial(os.environ["ROVER_PORT"], 115200, timeout=2, exclusive=True)
        self.lock = threading.Lock()  # stop() can be called while step() is running

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        sensors, _ = self.ask("PLACE")
        return np.int8(list(sensors)), {}

    def step(self, action):
        self.age += 1
        sensors, bumper = self.ask(f"MOVE {action}")
        reward = BUMP if bumper == "1" else REWARDS[action]
        return np.int8(list(sensors)), reward, False, self.age >= EPISODE, {}

    def stop(self):
        self.ask("STOP")

    def close(self):
        self.port.close()

    def ask(self, command):
        with self.lock:
            self.port.write(f"{command}\n".encode())
            line = self.port.readline().decode()
        if not line.startswith("OK"):
            raise OSError(f"the rover answered {command} with {line!r}")
        return line.split()[1:]
