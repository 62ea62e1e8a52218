"""The fields of a description, as a Gymnasium environment shows them."""

from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from env_service.adapters.gymnasium.masking import MASK_METHOD
from env_service.adapters.gymnasium.metadata import Declared
from env_service.adapters.gymnasium.single import Env
from env_service.adapters.gymnasium.toy_text import has_table
from env_service.adapters.gymnasium.vector import mask_method
from stepwire.core.masks import observation_mask_leaves
from stepwire.core.outcome import MASK_KEY
from stepwire.core.spaces import Layout, Space
from stepwire.errors import EnvironmentFailedError

MAX_COPIES = 4096


def single_facts(env: Env, declared: Declared) -> dict[str, Any]:
    limits, layer = [], env
    while isinstance(layer, gymnasium.Wrapper):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
        layer = layer.env
    return {
        "observation_space": env.observation_space,
        "action_space": env.action_space,
        "time_limit": min(limits, default=0),
        "max_copies": 1 if declared.exclusive else MAX_COPIES,
        "has_masks": env.has_wrapper_attr(MASK_METHOD)
        or _shows_masks(env, env.observation_space, declared),
        "has_model": has_table(env),
    }


def vector_facts(env: VectorEnv[Any, Any, Any], declared: Declared) -> dict[str, Any]:
    return {
        "observation_space": env.single_observation_space,
        "action_space": env.single_action_space,
        "time_limit": (env.spec and env.spec.max_episode_steps) or 0,
        "max_copies": env.num_envs,
        "fixed_copies": True,
        "has_masks": bool(mask_method(env))
        or _shows_masks(env, env.single_observation_space, declared),
    }


def _shows_masks(env: Env | VectorEnv[Any, Any, Any], seen: Space, declared: Declared) -> bool:
    """Only a reset shows its info, and one that is exclusive may be real, so it is left alone."""
    if observation_mask_leaves(Layout(seen, "observation")):
        return True
    if declared.exclusive:
        return False
    result = env.reset()
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvironmentFailedError("reset must return (observation, info), as in Gymnasium")
    return result[1].get(MASK_KEY) is not None
