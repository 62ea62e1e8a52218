"""The transition table that Gymnasium's toy-text environments keep as `P`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from stepwire.core.model import Model

_HARMLESS = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker


def has_table(env: gymnasium.Env[Any, Any]) -> bool:
    """Whether there is a table, and it tells the whole truth about this environment."""
    while isinstance(env, _HARMLESS):
        env = env.env
    if not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        return False
    if getattr(env, "fickle_passenger", False):  # Taxi changes its goal outside `P`
        return False
    both = env.observation_space, env.action_space
    return all(isinstance(space, spaces.Discrete) and space.start == 0 for space in both)


def read_table(env: Any) -> Model:
    env, actions = env.unwrapped, int(env.action_space.n)
    rows = [
        (state * actions + action, *transition)
        for state in range(env.observation_space.n)
        for action in range(actions)
        for transition in env.P[state][action]
        if transition[0] > 0
    ]
    pairs, probabilities, successors, rewards, terminal = np.array(rows, float).T
    starts = np.asarray(env.initial_state_distrib, float)
    pairs, successors = pairs.astype(np.uint32), successors.astype(np.uint32)
    return Model(actions, starts, pairs, successors, probabilities, rewards, terminal.astype(bool))
