"""Reads a `Description` off a Gymnasium environment."""

from collections.abc import Iterator
from copy import copy
from types import SimpleNamespace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from env_service.adapters.gymnasium.masking import MASK_METHOD
from env_service.adapters.gymnasium.metadata import EnvMetadata
from env_service.adapters.gymnasium.single import Env
from env_service.adapters.gymnasium.toy_text import has_table
from env_service.adapters.gymnasium.vector import mask_method
from stepwire.core.description import Description
from stepwire.core.masks import observation_mask_leaves
from stepwire.core.outcome import MASK_KEY
from stepwire.core.spaces import Layout, Space
from stepwire.errors import EnvironmentFailedError

MAX_COPIES = 4096


def describe(env: Env | VectorEnv[Any, Any, Any], metadata: EnvMetadata) -> Description:
    """The spaces, limits and masks of an environment, and whether it has a transition table."""
    if isinstance(env, VectorEnv):
        return Description(
            env.single_observation_space,
            env.single_action_space,
            time_limit=(env.spec and env.spec.max_episode_steps) or 0,
            max_copies=env.num_envs,
            fixed_copies=True,
            has_masks=bool(mask_method(env))
            or _gives_masks(env, env.single_observation_space, metadata),
        )
    return Description(
        env.observation_space,
        env.action_space,
        time_limit=min(_time_limits(env), default=0),
        max_copies=1 if metadata.exclusive else MAX_COPIES,
        has_masks=env.has_wrapper_attr(MASK_METHOD)
        or _gives_masks(env, env.observation_space, metadata),
        has_model=has_table(env),
    )


def _time_limits(env: Env) -> Iterator[int]:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            # Only its spec shows its limit, and it has no spec unless what it wraps has one.
            wrapper: Any = copy(env)
            wrapper.env = SimpleNamespace(spec=EnvSpec("Wrapped-v0"))
            yield wrapper.spec.max_episode_steps
        env = env.env


def _gives_masks(env: Env | VectorEnv[Any, Any, Any], space: Space, metadata: EnvMetadata) -> bool:
    if observation_mask_leaves(Layout(space, "observation")):
        return True
    if metadata.exclusive:  # it may be real, so it is not reset just to see its info
        return False
    result = env.reset()
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvironmentFailedError("reset must return (observation, info), as in Gymnasium")
    return result[1].get(MASK_KEY) is not None
