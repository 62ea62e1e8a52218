"""Environments that take and give whatever Gymnasium lets them, and a strict comparison."""

import time
from collections.abc import KeysView

import gymnasium
import numpy as np
from gymnasium import spaces


class Words(spaces.Space):
    """A space of the environment's own, as MiniGrid's missions are."""

    def contains(self, x):
        return isinstance(x, str)

    def __eq__(self, other):
        return isinstance(other, Words)


class Echo(gymnasium.Env):
    """Its info shows what it was given, and how often it was reset. It has every kind of sensor."""

    metadata = {"render_modes": ["ansi"], "render_fps": 24, "author": ("A", 1)}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (4, 4, 3), np.uint8),
        lidar=spaces.Box(0, np.inf, (3,)),
        mission=Words(),
        radio=spaces.Tuple([spaces.Text(9), spaces.Discrete(4, start=-1)]),
        sightings=spaces.Sequence(spaces.Discrete(5)),
    )

    def __init__(self, render_mode=None, busy=False):
        self.render_mode, self.busy, self.resets = render_mode, busy, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        return self.look(), {"given": (options,), "seed": str(seed), "resets": self.resets}

    def step(self, action):
        until = time.thread_time() + 1e-3 * self.busy
        while time.thread_time() < until:
            pass
        terminated, truncated = (self.np_random.random(2) < 0.15).tolist()
        info = {"action": action, "keys": {"b": 1, "a": 2}.keys(), "cells": {(0, 1): {2}}}
        return self.look(), float(action.sum()), terminated, truncated, info

    def render(self):
        return f"reset {self.resets} times, with seed {self.np_random_seed}"

    def look(self):
        random = self.np_random
        return {
            "camera": random.integers(256, size=(4, 4, 3), dtype=np.uint8),
            "lidar": np.array([random.random(), np.inf, np.nan]),  # float64, in a float32 space
            "mission": f"go to the {random.choice(['red', 'grün'])} door",
            "radio": ("ok" * int(random.integers(1, 4)), int(random.integers(-1, 3))),
            "sightings": tuple(range(random.integers(3))),
        }


def difference(ours, theirs, path="result"):
    """Where two values first differ in type, order or content, or None. A scalar's type, and the
    library of an array, do not count.
    """
    ours, theirs = (np.asarray(x) if hasattr(x, "__array__") else x for x in (ours, theirs))
    if isinstance(theirs, np.ndarray) and not theirs.dtype.hasobject:
        ours = np.asarray(ours)
        same_type = ours.dtype == theirs.dtype or not theirs.ndim
        same = same_type and np.array_equal(ours, theirs, equal_nan=True)
    elif isinstance(theirs, dict | tuple | list | KeysView | np.ndarray):
        kind = next((x for x in (tuple, dict) if isinstance(theirs, x)), type(theirs))
        same = isinstance(ours, kind) and len(ours) == len(theirs)
        if same and isinstance(theirs, dict):
            found = (difference(ours.get(k, ...), theirs[k], f"{path}[{k!r}]") for k in theirs)
            return next(filter(None, found), None)
        if same:
            pairs = enumerate(zip(ours, theirs, strict=True))
            return next(filter(None, (difference(*x, f"{path}[{at}]") for at, x in pairs)), None)
    else:
        same = ours == theirs
    return None if same else f"{path} is {ours!r:.200}, not {theirs!r:.200}"


def assert_same(ours, theirs):
    assert difference(ours, theirs) is None, difference(ours, theirs)


def assert_same_episodes(ours, theirs, steps, options=None):
    """Step both with the same seed and actions. They are reset at each ending, and half way."""
    assert ours.action_space == theirs.action_space
    theirs.action_space.seed(0)
    assert_same(ours.reset(seed=3), theirs.reset(seed=3))
    for step in range(steps):
        action = theirs.action_space.sample()
        assert_same(ours.step(action), result := theirs.step(action))
        if result[2] or result[3] or step == steps // 2:
            assert_same(ours.reset(options=options), theirs.reset(options=options))
