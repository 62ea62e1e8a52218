from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

import agent_service
import stepwire
from agent_service.config.registry import ALGORITHMS
from env_service.registry import Registry
from stepwire.client.service import Service
from stepwire.core.files import File
from tests import reference

LINEAR = [name for name in ALGORITHMS if name not in ("dqn", "sac")]


def world(name, /, **options):
    with Service.connect(in_process=True) as service:
        return Registry({}).world(name, service.read_files(name, options))


def map_file(text, name="map.txt"):
    return File(name, text.encode())


def train(name, options=None, **settings):
    """In process, and without the closing episodes unless they are asked for."""
    where = {} if settings.keys() & {"at", "image", "await_device"} else {"in_process": True}
    return agent_service.train(
        name, options, **{"episodes": 0, "progress": False} | where | settings
    )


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
            observations, rewards, *ends, _ = envs.step(policy.batch(observations))
            wins += (going & (rewards == 1)).sum()
            going &= ~np.logical_or(*ends)
    return wins / episodes


def regret(options, *, steps, **settings):
    """The best advert's chance of a click less the shown one's, over the first `steps` users."""
    seen = []
    run = train(
        "ads", options, steps=steps, callbacks=[lambda _, step: seen.append(step)], **settings
    )
    users = np.concatenate([step.states.observations[0] for step in seen])[:steps]
    shown = np.concatenate([step.actions[0] for step in seen])[:steps]
    chances = reference.click_chances(users, run.options.get("world", 0))
    return np.mean(chances.max(axis=1) - chances[np.arange(steps), shown])


def write_log(path, rows, seed=0):
    """The reference click stream, as logged by a policy that favours some adverts threefold."""
    random = np.random.default_rng(seed)
    users, odds = random.normal(size=(rows, 16)).astype(np.float32), np.tile([1, 3], 10) / 40
    shown = random.choice(20, rows, p=odds)
    clicks = random.random(rows) < reference.click_chances(users)[np.arange(rows), shown]
    log = pl.DataFrame(users).with_columns(
        action=shown, reward=clicks.astype(np.int8), propensity=odds[shown]
    )
    (log.write_parquet if path.endswith(".parquet") else log.write_csv)(path)
    return path
