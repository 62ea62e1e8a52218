"""Environments that run in a plain Gymnasium loop, but need something of whoever runs them."""

import asyncio
import os
import signal
import socket
import sqlite3
import threading
import time
from enum import Enum
from pathlib import Path
from typing import Literal

import gymnasium
import numpy as np

from tests.quirks import Corridor

DATABASE = sqlite3.connect(":memory:")


class InstallsSignal(Corridor):
    def __init__(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)


class TakesEventLoop(Corridor):
    def __init__(self):
        self.loop = asyncio.get_event_loop()


class OpenedAtImport(Corridor):
    def seen(self):
        return DATABASE.execute("select ?", (self.cell,)).fetchone()[0]


class NeedsTheMainThread(OpenedAtImport):
    def __init__(self):
        InstallsSignal.__init__(self), TakesEventLoop.__init__(self)


class Traced(Corridor):
    """Each instance writes a file of its calls, with the process and the thread of each."""

    def __init__(self):
        self.log = Path(f"{time.monotonic_ns()}-{os.getpid()}.calls")
        self.note("make")

    def info(self):
        self.note("move")
        return {}

    def close(self):
        self.note("close")

    def note(self, call):
        thread = threading.current_thread()
        where = "main" if thread is threading.main_thread() else thread.native_id
        with self.log.open("a") as log:
            print(call, os.getpid(), where, file=log)


class TracedDevice(Traced):
    metadata = {"stepwire": {"command_timeout": 30}}  # noqa: RUF012


def traced_places():
    """Each `Traced` instance's process and thread, where it must have stayed until closed."""
    places = []
    for log in sorted(Path().glob("*.calls")):
        calls = [line.split() for line in log.read_text().splitlines()]
        ((process, thread),) = {(process, thread) for _, process, thread in calls}
        assert (calls[0][0], calls[-1][0]) == ("make", "close")
        places.append((int(process), thread))
    return places


class Configured(Corridor):
    def __init__(self, config, name: str, cost: int | None = None, bonus=1):
        self.given = config.pop("size"), name, cost, bonus

    def info(self):
        return {"given": self.given}

    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward * self.given[3], *rest


class Side(Enum):
    LEFT = "left"


class Typed(Corridor):
    def __init__(
        self, shape=(1, 1), side: Side | None = None, folder=Path(), label: str = "",
        count: int = 0, goal=np.zeros(2, np.float32), mode: Literal["a", "b"] = "a",  # noqa: B008
    ):  # fmt: skip
        self.given = dict(locals())

    def info(self):
        return {key: repr(value) for key, value in self.given.items()}


class FourValues(Corridor):
    def reset(self):
        return super().reset()[0]

    def step(self, action):
        seen, reward, terminated, truncated, _ = super().step(action)
        return seen, reward, terminated or truncated, {"TimeLimit.truncated": truncated}


class NoBaseClass:
    """In the old package's style, with its own `seed` and a `render` that takes the mode."""

    metadata = {"render.modes": ["ansi"]}  # noqa: RUF012
    observation_space = action_space = gymnasium.spaces.Discrete(100)
    first = 0

    def seed(self, seed):
        self.first = seed % 100

    def reset(self):
        return self.first

    def step(self, action):
        return action, 1.0, action == 99, None

    def render(self, mode="human"):
        return f"drawn as {mode}"


class OnePerProcess(Corridor):
    """Its simulator cannot be started again, even after it has been closed."""

    started = False

    def __init__(self):
        assert not OnePerProcess.started, "the simulator has already been started"
        OnePerProcess.started = True

    def info(self):
        return {"process": os.getpid()}


class OnePerMachine(Corridor):
    def __init__(self, port: int, closing=0.0):
        self.listener, self.closing = socket.create_server(("127.0.0.1", port)), closing

    def close(self):
        time.sleep(self.closing)
        self.listener.close()


class Fails(Corridor):
    """It fails when it is made or, if given `after`, once it has taken that many steps."""

    def __init__(self, after=0, crash=False):
        self.left, self.crash = after, crash
        self.count_down()

    def step(self, action):
        self.count_down()
        return super().step(action)

    def count_down(self):
        if not self.left and self.crash:
            os.kill(os.getpid(), signal.SIGKILL)
        self.left -= self.left // self.left


class FailsWhenTold(Corridor):
    def step(self, action):
        if Path("crash").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)
