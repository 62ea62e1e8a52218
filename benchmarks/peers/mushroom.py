"""MushroomRL's learners, in steps a second. Prints one JSON line.

The worlds are a few lines of plain Python, so that nearly all the time is MushroomRL's own.
"""

import json
import math
import random
import time

import numpy as np
from mushroom_rl.algorithms import value
from mushroom_rl.approximators.parametric import LinearApproximator
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.basis import PolynomialBasis
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete

LAKE = "S..................H.........H.....H.....HH...H..H..H.H....H...G"
MOVES = (0, -1), (1, 0), (0, 1), (-1, 0)
CORNER = np.array([4.0, 3.0, 360.0])
TILINGS, STEPS = 8, 20_000


class Lake(Environment):
    def __init__(self):
        super().__init__(MDPInfo(Discrete(64), Discrete(4), 0.99, 200))

    def reset(self, state=None):
        self.x = self.y = 0
        return np.array([0])

    def step(self, action):
        dx, dy = MOVES[(int(action[0]) + random.randint(-1, 1)) % 4]
        self.x, self.y = min(max(self.x + dx, 0), 7), min(max(self.y + dy, 0), 7)
        cell = 8 * self.y + self.x
        return np.array([cell]), float(LAKE[cell] == "G"), LAKE[cell] in "GH", {}


class Plane(Environment):
    def __init__(self):
        super().__init__(MDPInfo(Box(np.zeros(3), CORNER), Discrete(4), 0.99, 200))

    def reset(self, state=None):
        self.x = self.y = 0.5
        return np.array([self.x, self.y, 0.0])

    def step(self, action):
        heading = (90 * int(action[0]) + random.uniform(-20, 20)) % 360
        self.x = min(max(self.x + math.cos(math.radians(heading)) / 4, 0), 3.99)
        self.y = min(max(self.y + math.sin(math.radians(heading)) / 4, 0), 2.99)
        won = self.x > 3 and self.y > 2
        return np.array([self.x, self.y, heading]), 1.0 if won else -0.01, won, {}


def rate(world, agent):
    core, start = Core(agent, world), time.perf_counter()
    core.learn(n_steps=STEPS, n_steps_per_fit=1, quiet=True)
    return STEPS / (time.perf_counter() - start)


def tabular(name, *decay):
    world = Lake()
    kind = getattr(value, name)
    return rate(world, kind(world.info, EpsGreedy(Parameter(0.2)), Parameter(0.1), *decay))


def approximate(features):
    """The faster of its two learners for linear features."""
    world, policy, alpha = Plane(), EpsGreedy(Parameter(0.2)), Parameter(1e-7)
    shape = {"input_shape": (features.size,), "output_shape": (4,), "n_actions": 4}
    rest = alpha, 0.8, features, shape
    return max(
        rate(world, value.TrueOnlineSARSALambda(world.info, policy, *rest)),
        rate(world, value.SARSALambdaContinuous(world.info, policy, LinearApproximator, *rest)),
    )


rates = {name: tabular(name) for name in ("QLearning", "SARSA", "ExpectedSARSA", "DoubleQLearning")}
rates |= {name: tabular(name, 0.8) for name in ("QLambda", "SARSALambda")}
rates["linear"] = approximate(Features(basis_list=PolynomialBasis.generate(1, 3)))
tilings = Tiles.generate(TILINGS, [5, 5, 5], np.zeros(3), CORNER)
rates["tiles"] = approximate(Features(tilings=tilings))
print(json.dumps(rates))
