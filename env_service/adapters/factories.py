"""A callable that makes a Gymnasium environment, as a world."""

import inspect
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_origin, get_type_hints

import gymnasium
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pydantic import create_model

from env_service.adapters.declared import Declared
from env_service.adapters.single import MASK_KEY, SingleCopies
from env_service.adapters.toy_text import has_table, read_table
from env_service.adapters.vector import VectorCopies
from env_service.world import Copies, TimeLimit, World
from stepwire.description import Description
from stepwire.errors import EnvironmentFailedError, InvalidInputError
from stepwire.validation import Fields

if TYPE_CHECKING:
    from stepwire.model import Model

Env = gymnasium.Env[Any, Any]
Factory = Callable[..., Env | VectorEnv[Any, Any, Any]]

MAX_COPIES = 4096


class FactoryOptions(Fields):
    time_limit: TimeLimit | None = None
    """Steps after which an episode is cut short. Default: the environment's own limit."""


def options_of(factory: Factory) -> type[FactoryOptions]:
    """The keywords that clients may set: flags, numbers and `Literal` choices, with defaults.

    Free text is never let through, since it could name a path, a module or an address.
    """
    hints: dict[str, Any] = {}
    with suppress(NameError, TypeError):
        hints = get_type_hints(factory.__init__ if inspect.isclass(factory) else factory)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        hint, default = hints.get(name, parameter.annotation), parameter.default
        private = name.startswith("_") or name == "render_mode" or hasattr(FactoryOptions, name)
        if private or default is parameter.empty:
            continue
        if get_origin(hint) is Literal or hint in (bool, int, float):
            fields[name] = hint, default
        elif isinstance(default, bool | int | float):
            fields[name] = type(default), default
    return create_model("Options", __base__=FactoryOptions, **fields)


class FactoryWorld(World):
    """One environment is made to be described. It is then closed, and sessions make their own."""

    def __init__(self, factory: Factory, nominal_seconds: float, options: FactoryOptions) -> None:
        self._factory, self._keywords = factory, options.model_dump(exclude_unset=True)
        parameters = inspect.signature(factory).parameters
        own_limit = "time_limit" in parameters
        self._time_limit = None if own_limit else self._keywords.pop("time_limit", None)
        with closing(self._make()) as env:
            declared = Declared.of(env)
            if isinstance(env, VectorEnv):
                facts = _vector_facts(env, declared)
            else:
                facts = _single_facts(env, declared)
            self._clamp = declared.clamp(facts["action_space"])
            modes = env.metadata.get("render_modes", ()) if "render_mode" in parameters else ()
        self.description = Description(
            **facts,
            discount=declared.discount,
            exclusive=declared.exclusive,
            device=declared.timing(),
            step_seconds=declared.step_seconds or declared.control_period or nominal_seconds,
            render_modes=[mode for mode in ("rgb_array", "ansi") if mode in modes],
        )
        self.description.observations, self.description.actions  # noqa: B018 - refuse them now

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> Copies:
        make = partial(self._make, **{"render_mode": render_mode} if render_mode else {})
        if self.description.fixed_copies:
            return VectorCopies(make(), self.description, with_info)
        return SingleCopies(make, copies, self.description, with_info, self._clamp)

    def model(self) -> "Model":
        if not self.description.has_model:
            return super().model()
        with closing(self._make()) as env:
            return read_table(env)

    def _make(self, **more: str) -> Any:
        env = self._factory(**self._keywords | more)
        if not isinstance(env, gymnasium.Env | VectorEnv):
            raise EnvironmentFailedError(
                f"the factory returned {type(env).__name__}, not a gymnasium.Env or VectorEnv"
            )
        if self._time_limit is None:
            return env
        if isinstance(env, VectorEnv):
            env.close()
            raise InvalidInputError("a vector environment keeps its own time limit")
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            env = env.env
        return gymnasium.wrappers.TimeLimit(env, self._time_limit)


def _single_facts(env: Env, declared: Declared) -> dict[str, Any]:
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
        "has_masks": isinstance(env.action_space, spaces.Discrete)
        and (env.has_wrapper_attr("action_masks") or _shows_masks(env, declared)),
        "has_model": has_table(env),
    }


def _vector_facts(env: VectorEnv[Any, Any, Any], declared: Declared) -> dict[str, Any]:
    return {
        "observation_space": env.single_observation_space,
        "action_space": env.single_action_space,
        "time_limit": (env.spec and env.spec.max_episode_steps) or 0,
        "max_copies": env.num_envs,
        "fixed_copies": True,
        "has_masks": isinstance(env.single_action_space, spaces.Discrete)
        and _shows_masks(env, declared),
    }


def _shows_masks(env: Env | VectorEnv[Any, Any, Any], declared: Declared) -> bool:
    """Only a reset can tell, and one that is exclusive may be real, so that one is left alone."""
    if declared.exclusive:
        return False
    result = env.reset()
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvironmentFailedError("reset must return (observation, info), as in Gymnasium")
    return MASK_KEY in result[1]
