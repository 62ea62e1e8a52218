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
    return (
        hasattr(env, "P")
        and hasattr(env, "initial_state_distrib")
        and not getattr(env, "fickle_passenger", False)  # Taxi changes its goal outside `P`
        and all(
            isinstance(space, spaces.Discrete) and space.start == 0
            for space in (env.observation_space, env.action_space)
        )
    )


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
    return Model(
        actions,
        np.asarray(env.initial_state_distrib, float),
        pairs.astype(np.uint32),
        successors.astype(np.uint32),
        probabilities,
        rewards,
        terminal.astype(bool),
    )
