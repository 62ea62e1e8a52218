"""A callable that makes a Gymnasium environment, as a world."""

import inspect
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, get_origin, get_type_hints

import gymnasium
from gymnasium.vector import VectorEnv
from pydantic import create_model

from env_service.adapters.gymnasium import cartpole, workers
from env_service.adapters.gymnasium.description import single_facts, vector_facts
from env_service.adapters.gymnasium.masking import check_maskable
from env_service.adapters.gymnasium.metadata import Declared
from env_service.adapters.gymnasium.probe import random_steps, shares_state
from env_service.adapters.gymnasium.single import Env, SingleEnvBatch
from env_service.adapters.gymnasium.toy_text import read_table
from env_service.adapters.gymnasium.vector import VectorEnvBatch
from env_service.base import BatchedEnv, EnvFactory, TimeLimit
from stepwire.core.description import Description
from stepwire.core.process import log
from stepwire.core.validation import Fields
from stepwire.errors import EnvironmentFailedError, InvalidInputError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.values import encode_map

if TYPE_CHECKING:
    from stepwire.core.model import Model

Factory = Callable[..., Env | VectorEnv[Any, Any, Any]]

_WORTH_A_HELPER = 3e-4  # seconds of computing a step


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


class GymnasiumFactory(EnvFactory):
    """One environment is made to be described, and perhaps a second to see whether they share
    state. They are then closed, and sessions make their own.
    """

    def __init__(
        self, factory: Factory, nominal_seconds: float, options: FactoryOptions, *,
        independent: bool = False,
    ) -> None:  # fmt: skip
        self._factory, self._keywords = factory, options.model_dump(exclude_unset=True)
        self._options = options
        parameters = inspect.signature(factory).parameters
        own_limit = "time_limit" in parameters
        self._time_limit = None if own_limit else self._keywords.pop("time_limit", None)
        with ExitStack() as stack:
            env = stack.enter_context(closing(self._make()))
            declared = Declared.of(env)
            if isinstance(env, VectorEnv):
                facts = vector_facts(env, declared)
            else:
                facts = single_facts(env, declared)
            self.action_bounds = declared.clamp(facts["action_space"])
            modes = env.metadata.get("render_modes", ()) if "render_mode" in parameters else ()
            self.description = it = Description(
                **facts,
                discount=declared.discount,
                exclusive=declared.exclusive,
                device=declared.timing(),
                step_seconds=declared.step_seconds or declared.control_period or nominal_seconds,
                render_modes=[mode for mode in ("rgb_array", "ansi") if mode in modes],
                independent_copies=independent or _is_gymnasiums(factory),
            )
            it.observations, it.actions  # noqa: B018 - refuse them now
            if it.has_masks:
                check_maskable(it)
            if not (it.exclusive or it.independent_copies or it.fixed_copies):
                stack.pop_all()
                if shares_state(env, self._make, it):
                    log.info("copies of %s share state, so it is given one", env.unwrapped)
                    self.description = replace(it, max_copies=1, exclusive=True)
        # Its table is read now, since no spare can be made for that while a session holds it.
        self._model = read_table(env) if it.has_model and self.description.exclusive else None

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        make = partial(self._make, **{"render_mode": render_mode} if render_mode else {})
        if self.description.fixed_copies:
            return VectorEnvBatch(make(), self.description, with_info, render_mode)
        if render_mode or copies == 1:
            return SingleEnvBatch(make, copies, self.description, with_info, render_mode)
        return self._open_many(copies, with_info)

    def _open_many(self, count: int, with_info: bool) -> BatchedEnv:
        spec = getattr(self._factory, "spec", None)
        if spec and spec.vector_entry_point == cartpole.ENTRY_POINT:
            limit = {"max_episode_steps": self.description.time_limit}
            return cartpole.CartPoles(spec.id, count, self._keywords | limit)
        here = partial(
            SingleEnvBatch, self._make, description=self.description, with_info=with_info
        )
        if workers.CORES == 1 or not (name := _helper_name(self._factory)) or not self._is_slow:
            return here(count)
        options = encode_map(self._options.model_dump(exclude_unset=True))
        choice = pb.Choice(name=name[0], options=options)
        request = pb.Open(environment=choice, copies=count, with_info=with_info)
        return workers.ShardedBatch(here, name[1], request, self.description)

    @cached_property
    def _is_slow(self) -> bool:
        """By a few steps of a spare copy. This decides only where copies run, never a result."""
        times = []
        with suppress(Exception), closing(self._make()) as spare:
            steps = random_steps(spare, self.description, 0)
            next(steps)
            for _ in range(3):
                start = time.thread_time()
                next(steps)
                times.append(time.thread_time() - start)
        return min(times, default=0) > _WORTH_A_HELPER

    def model(self) -> "Model":
        if not self.description.has_model:
            return super().model()
        if self._model:
            return self._model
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


def _is_gymnasiums(factory: Factory) -> bool:
    spec = getattr(factory, "spec", None)
    return bool(spec and str(spec.entry_point).startswith("gymnasium."))


def _helper_name(factory: Factory) -> tuple[str, str] | None:
    """The name by which another process finds this environment, and what it must import."""
    if spec := getattr(factory, "spec", None):
        return (f"gym:{spec.id}", "") if _is_gymnasiums(factory) else None
    module, name = getattr(factory, "__module__", "__main__"), getattr(factory, "__name__", "")
    importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is factory
    return (workers.NAME, f"{module}:{name}") if importable else None
