"""A served environment as Gymnasium's `Env` and `VectorEnv`."""

from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from stepwire.client.service import Options, Service
from stepwire.core.description import Description, Spec
from stepwire.core.own import own_by_name
from stepwire.errors import InvalidInputError, unknown
from stepwire.gymnasium_env.single import ServedEnv
from stepwire.gymnasium_env.vector import ServedVectorEnv

__all__ = ["ServedEnv", "ServedVectorEnv", "make", "make_vec"]


def make(
    name: str, /, at: str | None = None, *, render_mode: str | None = None, **options: Any
) -> gymnasium.Env[Any, Any]:
    """One copy of the environment `name`, from the service `at` HOST:PORT or a private one.

    As in `gymnasium.make`, the render modes "human" and "..._list" add a wrapper.
    """
    served = "rgb_array" if render_mode == "human" else render_mode
    env = ServedEnv(
        Service.connect(at, own=own_by_name(name)),
        name,
        options,
        served and served.removesuffix("_list"),
    )
    env.spec = _spec(env.description, name, at, options)
    if render_mode == "human":
        return gymnasium.wrappers.HumanRendering(env)
    return env if render_mode == env.render_mode else gymnasium.wrappers.RenderCollection(env)


def make_vec(
    name: str,
    /,
    copies: int,
    at: str | None = None,
    *,
    render_mode: str | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    **options: Any,
) -> ServedVectorEnv:
    """Many copies, stepped with one message. By default an ended copy restarts in the same step."""
    try:
        mode = AutoresetMode(autoreset_mode)
    except ValueError:
        known = [mode.value for mode in AutoresetMode]
        raise InvalidInputError(unknown("autoreset mode", str(autoreset_mode), known)) from None
    envs = ServedVectorEnv(
        Service.connect(at, own=own_by_name(name)), name, options, copies, render_mode, mode
    )
    envs.spec = _spec(envs.description, name, at, options)
    return envs


def _spec(description: Description, name: str, at: str | None, options: Options) -> EnvSpec | None:
    """The environment's own spec, if it has one, changed so that it makes another served copy."""
    built_in = description.independent_copies and not description.autoreset_modes
    if spec := description.spec or (built_in and Spec(name)):
        with suppress(gymnasium.error.Error):  # the name is not one that Gymnasium allows
            remake, limit = partial(make, name, at), description.time_limit or None
            return EnvSpec(
                entry_point=remake, max_episode_steps=limit, kwargs=dict(options), **vars(spec)
            )
    return None
