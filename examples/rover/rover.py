"""A real device is a `gymnasium.Env` that says what it needs.

python firmware.py                        prints a port, such as /dev/pts/3
ROVER_PORT=/dev/pts/3 stepwire serve rover=rover:Rover
stepwire train robot --set reward=travel --out simulated
stepwire train rover --at 127.0.0.1:50051 --from simulated --steps 1000
"""

import os
import queue

import gymnasium
import numpy as np
import serial.threaded
from gymnasium import spaces

REWARDS, BUMP = (1.0, -1.0, 0.2, 0.2), -5.0
EPISODE = 200


class Replies(serial.threaded.LineReader):
    """Sorts the port's lines on a thread of its own, so that no command waits for another's."""

    TERMINATOR = b"\n"

    def __init__(self):
        super().__init__()
        self.readings, self.stops = queue.SimpleQueue(), queue.SimpleQueue()

    def handle_line(self, line):
        (self.stops if line.strip() == "OK" else self.readings).put(line)


class Rover(gymnasium.Env):
    """A rover on a serial port, with the spaces of the built-in robot."""

    observation_space = spaces.MultiBinary(8)
    action_space = spaces.Discrete(4)

    def __init__(self):
        period = float(os.environ.get("ROVER_PERIOD", "0.02"))
        self.metadata = {"stepwire": {"control_period": period, "discount": 0.9}}
        port = serial.Serial(os.environ["ROVER_PORT"], 115200, exclusive=True)
        self.port = serial.threaded.ReaderThread(port, Replies)
        self.port.start()
        _, self.replies = self.port.connect()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        sensors, _ = self.ask("PLACE", self.replies.readings)
        return np.int8(list(sensors)), {}

    def step(self, action):
        self.age += 1
        sensors, bumper = self.ask(f"MOVE {action}", self.replies.readings)
        reward = BUMP if bumper == "1" else REWARDS[action]
        return np.int8(list(sensors)), reward, False, self.age >= EPISODE, {}

    def stop(self):  # this can be called while step() is waiting for its reply
        self.ask("STOP", self.replies.stops)

    def close(self):
        self.port.close()

    def ask(self, command, replies):
        while not replies.empty():
            replies.get()  # it came too late for an earlier command
        self.port.write(f"{command}\n".encode())
        try:
            line = replies.get(timeout=2)
        except queue.Empty:
            raise TimeoutError(f"the rover did not answer {command}") from None
        if not line.startswith("OK"):
            raise OSError(f"the rover answered {command} with {line!r}")
        return line.split()[1:]
