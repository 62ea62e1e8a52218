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
from env_service.adapters.gymnasium.vector import AnyVectorEnv, mask_method
from stepwire.core.description import Description
from stepwire.core.masks import observation_mask_leaves
from stepwire.core.outcome import MASK_KEY
from stepwire.core.spaces import Layout, Space
from stepwire.errors import EnvironmentFailedError

MAX_COPIES = 4096


def describe(env: Env | AnyVectorEnv, metadata: EnvMetadata) -> Description:
    """What an environment shows and declares about itself."""
    if isinstance(env, VectorEnv):
        spaces = env.single_observation_space, env.single_action_space
        time_limit = (env.spec and env.spec.max_episode_steps) or 0
        max_copies, has_method = env.num_envs, bool(mask_method(env))
    else:
        spaces = env.observation_space, env.action_space
        time_limit = min(_time_limits(env), default=0)
        max_copies = 1 if metadata.exclusive else MAX_COPIES
        has_method = env.has_wrapper_attr(MASK_METHOD)
    return Description(
        *spaces,
        discount=metadata.discount,
        time_limit=time_limit,
        max_copies=max_copies,
        fixed_copies=isinstance(env, VectorEnv),
        exclusive=metadata.exclusive,
        step_seconds=metadata.step_seconds or metadata.control_period,
        has_masks=has_method or _gives_masks(env, spaces[0], metadata),
        has_model=not isinstance(env, VectorEnv) and has_table(env),
        device=metadata.timing(),
    )


def _time_limits(env: Env) -> Iterator[int]:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            # Only its spec shows its limit, and it has no spec unless what it wraps has one.
            wrapper: Any = copy(env)
            wrapper.env = SimpleNamespace(spec=EnvSpec("Wrapped-v0"))
            yield wrapper.spec.max_episode_steps
        env = env.env


def _gives_masks(env: Env | AnyVectorEnv, space: Space, metadata: EnvMetadata) -> bool:
    if observation_mask_leaves(Layout(space, "observation")):
        return True
    if metadata.exclusive:  # it may be real, so it is not reset just to see its info
        return False
    result = env.reset()
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvironmentFailedError("reset must return (observation, info), as in Gymnasium")
    return result[1].get(MASK_KEY) is not None
