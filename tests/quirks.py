"""Environments that share state, or that show their masks in other ways."""

import os
import socket
import sys
import time

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete


class Corridor(gymnasium.Env):
    """Six cells. Action 1 goes right. The best return is -5."""

    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012
    observation_space, action_space = Discrete(6), Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.age = 0
        return self.seen(), self.info()

    def step(self, action):
        self.cell = min(5, max(0, self.cell + (1 if np.ravel(action)[0] == 1 else -1)))
        self.age += 1
        return self.seen(), -1.0, self.cell == 5, self.age >= 30, self.info()

    def render(self):
        return f"cell {self.cell}"

    def seen(self):
        return self.cell

    def info(self):
        return {}


SIMULATOR, ONE_OBJECT = {"cell": 0}, Corridor()


class SharedSimulator(Corridor):
    cell = property(lambda _: SIMULATOR["cell"], lambda _, to: SIMULATOR.update(cell=to))


class SlowSimulator(SharedSimulator):
    def step(self, action):
        time.sleep(0.03)
        return super().step(action)


class Noisy(Corridor):
    """Its second reading ignores the seed, and is usually 0."""

    observation_space = MultiDiscrete([6, 2])

    def seen(self):
        return [self.cell, int(np.random.default_rng().random() < 0.05)]


class NoisySimulator(Noisy, SharedSimulator):
    pass


class SeedsTheProcess(Noisy):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)
        return super().reset()

    def seen(self):
        return [self.cell, np.random.randint(2)]


class WearsOut(Corridor):
    steps = 0

    def step(self, action):
        self.steps += 1
        assert self.steps < 20
        return super().step(action)


def one_object():
    return ONE_OBJECT


def one_wrapped_object():
    return gymnasium.wrappers.TimeLimit(ONE_OBJECT, 30)


def one_port(*, at_reset=False):
    """A class whose instances all listen on the port that the first one was given."""
    port = 0

    def listen():
        nonlocal port
        listener = socket.create_server(("127.0.0.1", port))
        port = listener.getsockname()[1]
        return listener

    class OnePort(Corridor):
        def __init__(self):
            self.listener = None if at_reset else listen()

        def reset(self, **keywords):
            self.listener = self.listener or listen()
            return super().reset(**keywords)

        def close(self):
            if self.listener:
                self.listener.close()

    return OnePort


def masked(mask, source="info", actions=Discrete(3), after=0):  # noqa: B008
    """A corridor that shows `mask` from the step `after` of each episode."""

    class Masked(Corridor):
        action_space = actions
        if source == "observation":
            observation_space = Dict(cell=Discrete(6), action_mask=Box(0, 1, (len(mask),), np.int8))
        if source == "method":

            def action_masks(self):
                return mask if self.age >= after else None

        def seen(self):
            return (
                {"cell": self.cell, "action_mask": mask} if source == "observation" else self.cell
            )

        def info(self):
            return {"action_mask": mask} if source == "info" and self.age >= after else {}

    return Masked


class SlowAndMaskedLate(Corridor):
    """It computes for long enough to be given to workers, and has a mask only in cell 1."""

    action_space = Discrete(3)

    def step(self, action):
        until = time.thread_time() + 1e-3
        while time.thread_time() < until:
            pass
        return super().step(action)

    def info(self):
        return {"action_mask": np.int8([1, 1, 0])} if self.cell == 1 else {}


class DiesInAWorker(SlowAndMaskedLate):
    """In a worker process, it prints at each reset, and one with options ends the process."""

    def reset(self, *, seed=None, options=None):
        if "worker_process" in sys.argv[0]:
            print("resetting", flush=True)
            if options:
                os._exit(3)
        return super().reset(seed=seed)
