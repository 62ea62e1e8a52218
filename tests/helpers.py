from contextlib import closing
from pathlib import Path

import numpy as np

import agent_service
import stepwire
from agent_service.step import States
from env_service.registry import Registry
from stepwire.files import File
from tests import reference


def world(name, /, **options):
    return Registry({}).world(name, options)


def map_file(text, name="map.txt"):
    return File(name, text.encode())


def train(name, options=None, **settings):
    """In process, and without the closing episodes unless they are asked for."""
    where = {} if "at" in settings else {"in_process": True}
    return agent_service.train(name, options, **{"episodes": 0} | where | settings)


def table_of(policy, states):
    return np.array([policy(state) for state in range(states)])


def learned_values(run, **options):
    """The exact values of a run's policy, by the tests' own solver."""
    model = world(run.environment, **run.options | options).model()
    return reference.values_of(model, table_of(run.policy, model.states), run.problem.discount)


def write_random_map(side, path="random.txt", seed=0):
    """A tenth of it is walls. The start and the goal are in opposite corners."""
    cells = np.where(np.random.default_rng(seed).random((side, side)) < 0.1, "#", ".")
    cells[:2, :2] = cells[-2:, -2:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    Path(path).write_text("\n".join(map("".join, cells)))
    return path


def wins_on_the_plane(policy, episodes=2000):
    """The share of episodes that end at the +1."""
    going, wins = np.ones(episodes, bool), 0
    with closing(stepwire.make_vec("plane", episodes)) as envs:
        observations, _ = envs.reset(seed=1)
        while going.any():
            observations, rewards, *ends, _ = envs.step(policy.select(States([observations])))
            wins += (going & (rewards == 1)).sum()
            going &= ~np.logical_or(*ends)
    return wins / episodes
