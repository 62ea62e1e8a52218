"""A device that writes down what it is told, and when."""

import os
import threading
import time
from pathlib import Path

import gymnasium
from gymnasium import spaces

SERVED = "motor=tests.motor:Motor"


class Motor(gymnasium.Env):
    """It shows its last action, and pays for it. Action 9 raises, and 8 takes a second."""

    observation_space = spaces.Discrete(10)
    action_space = spaces.Discrete(10)

    def __init__(self, period=0.0, timeout=0.5, by_hand=False, top=7, length=10**6):
        self.length = length
        declared = {"control_period": period, "command_timeout": timeout, "manual_reset": by_hand}
        self.metadata = {"stepwire": declared | {"action_bounds": (0, top), "discount": 0.5}}
        self.note("made")

    def reset(self, *, seed=None, options=None):
        self.note("reset")
        self.age = 0
        return 0, {}

    def step(self, action):
        self.note(f"step {action}")
        if action == 9:
            raise RuntimeError("the motor burnt out")
        time.sleep(action == 8)
        self.age += 1
        return action, float(action), False, self.age >= self.length, {}

    def stop(self):
        self.note("stop")

    def close(self):
        self.note("close")

    def note(self, event):
        with Path(os.environ.get("MOTOR_LOG", "motor.log")).open("a") as log:
            print(time.monotonic(), event, file=log)


class Faulty(Motor):
    """Its step waits `pause` seconds. Once reset, its stop raises `raises` times, or `hangs`."""

    def __init__(self, pause=0.0, raises=0, hangs=False, timeout=0.5):
        super().__init__(timeout=timeout)
        self.pause, self.raises, self.hangs = pause, raises, hangs

    def step(self, action):
        outcome = super().step(action)
        time.sleep(self.pause)
        return outcome

    def stop(self):
        time.sleep(600 * self.hangs)
        if self.raises:
            self.raises -= 1
            raise OSError("serial write timed out")
        super().stop()


class Aborting(Motor):
    """A stop ends the move in progress, and with it the episode."""

    def step(self, action):
        self.aborted = threading.Event()
        return *super().step(action)[:2], self.aborted.wait(30), False, {}

    def stop(self):
        super().stop()
        self.aborted.set()


class Masked(Motor):
    """Its mask forbids 3 and 5."""

    def action_masks(self):
        return [action not in (3, 5) for action in range(10)]


def timeline():
    """(time, event), from the first reset on. The clock is the same in every process."""
    lines = Path("motor.log").read_text().splitlines() if Path("motor.log").exists() else []
    pairs = [(float(when), what) for when, what in (line.split(" ", 1) for line in lines)]
    return pairs[next((k for k, pair in enumerate(pairs) if pair[1] == "reset"), len(pairs)) :]


def events():
    return [what for _, what in timeline()]
