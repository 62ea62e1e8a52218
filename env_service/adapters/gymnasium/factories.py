"""An `EnvFactory` from any callable that makes a Gymnasium environment."""

import inspect
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, get_origin, get_type_hints

import gymnasium
from gymnasium.vector import VectorEnv
from pydantic import create_model

from env_service.adapters.gymnasium import workers
from env_service.adapters.gymnasium.masking import check_maskable
from env_service.adapters.gymnasium.metadata import EnvMetadata, describe
from env_service.adapters.gymnasium.probe import random_steps, shares_state
from env_service.adapters.gymnasium.single import Env, SingleEnvBatch
from env_service.adapters.gymnasium.toy_text import read_table
from env_service.adapters.gymnasium.vector import VectorEnvBatch
from env_service.base import BatchedEnv, EnvFactory, TimeLimit
from stepwire.core.model import Model
from stepwire.core.process import log
from stepwire.core.validation import Fields
from stepwire.errors import EnvironmentFailedError, InvalidInputError
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.values import encode_map

EnvCreator = Callable[..., Env | VectorEnv[Any, Any, Any]]

_MIN_WORKER_SECONDS = 3e-4  # of CPU time a step; quicker ones gain nothing from workers


class FactoryOptions(Fields):
    """The options that every Gymnasium environment takes."""

    time_limit: TimeLimit | None = None
    """Steps after which an episode is cut short. Default: the environment's own limit."""


def options_of(creator: EnvCreator) -> type[FactoryOptions]:
    """The keywords that clients may set: flags, numbers and `Literal` choices, with defaults.

    Free text is never let through, since it could name a path, a module or an address.
    """
    hints: dict[str, Any] = {}
    with suppress(NameError, TypeError):
        hints = get_type_hints(creator.__init__ if inspect.isclass(creator) else creator)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(creator).parameters.items():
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
    """Opens batches of a Gymnasium environment.

    It makes one instance to describe, and perhaps a second to see whether the two share state.
    Both are then closed, and sessions make their own.
    """

    def __init__(
        self, creator: EnvCreator, default_step_seconds: float, options: FactoryOptions, *,
        independent: bool = False,
    ) -> None:  # fmt: skip
        self._creator, self._options = creator, options.model_dump(exclude_unset=True)
        self._keywords = self._options.copy()
        parameters = inspect.signature(creator).parameters
        own_limit = "time_limit" in parameters
        self._time_limit = None if own_limit else self._keywords.pop("time_limit", None)
        with ExitStack() as stack:
            env = stack.enter_context(closing(self._make()))
            metadata = EnvMetadata.of(env)
            described = describe(env, metadata)
            self.action_bounds = metadata.bounds_in(described.action_space)
            modes = env.metadata.get("render_modes", ()) if "render_mode" in parameters else ()
            self.description = described = replace(
                described,
                step_seconds=described.step_seconds or default_step_seconds,
                render_modes=[mode for mode in ("rgb_array", "ansi") if mode in modes],
                independent_copies=independent or _ships_with_gymnasium(creator),
            )
            described.observations, described.actions  # noqa: B018 - raises for a bad space
            if described.has_masks:
                check_maskable(described)
            if not (described.exclusive or described.independent_copies or described.fixed_copies):
                stack.pop_all()
                if shares_state(env, self._make, described):
                    log.info("copies of %s share state, so it is given one", env.unwrapped)
                    self.description = replace(described, max_copies=1, exclusive=True)
        # An exclusive one's table is read now: no spare can be made while a session holds it.
        read_now = described.has_model and self.description.exclusive
        self._model = read_table(env) if read_now else None

    def open(self, copies: int, with_info: bool, render_mode: str = "") -> BatchedEnv:
        make = partial(self._make, **{"render_mode": render_mode} if render_mode else {})
        if self.description.fixed_copies:
            return VectorEnvBatch(make(), self.description, with_info, render_mode)
        local = partial(SingleEnvBatch, make, self.description, with_info, render_mode)
        if render_mode or copies == 1 or not self._worker_target:
            return local(copies)
        choice = pb.Choice(name=workers.NAME, options=encode_map(self._options))
        request = pb.Open(environment=choice, copies=copies, with_info=with_info)
        return workers.MultiprocessBatch(local, self._worker_target, request, self.description)

    @cached_property
    def _worker_target(self) -> str:
        """What worker processes import, or "" if the copies are best stepped in this process.

        It times a few steps of a spare instance, which decides where copies run but no result.
        """
        if workers.CORES == 1 or not (target := _import_name(self._creator)):
            return ""
        times = []
        with suppress(Exception), closing(self._make()) as spare:
            steps = random_steps(spare, self.description, 0)
            next(steps)
            for _ in range(3):
                start = time.thread_time()
                next(steps)
                times.append(time.thread_time() - start)
        return target if min(times, default=0) > _MIN_WORKER_SECONDS else ""

    def model(self) -> Model:
        if not self.description.has_model:
            return super().model()
        if self._model:
            return self._model
        with closing(self._make()) as env:
            return read_table(env)

    def _make(self, **more: str) -> Any:
        env = self._creator(**self._keywords | more)
        if not isinstance(env, gymnasium.Env | VectorEnv):
            wanted = "a gymnasium.Env or VectorEnv"
            raise EnvironmentFailedError(f"the factory returned {type(env).__name__}, not {wanted}")
        if self._time_limit is None:
            return env
        if isinstance(env, VectorEnv):
            env.close()
            raise InvalidInputError("a vector environment keeps its own time limit")
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            env = env.env
        return gymnasium.wrappers.TimeLimit(env, self._time_limit)


def _ships_with_gymnasium(creator: EnvCreator) -> bool:
    spec = getattr(creator, "spec", None)
    return bool(spec and str(spec.entry_point).startswith("gymnasium."))


def _import_name(creator: EnvCreator) -> str:
    """The `gym:ID` or `module:name` by which another process can find it, or else ""."""
    if spec := getattr(creator, "spec", None):
        return f"gym:{spec.id}" if _ships_with_gymnasium(creator) else ""
    module, name = getattr(creator, "__module__", "__main__"), getattr(creator, "__name__", "")
    importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is creator
    return f"{module}:{name}" if importable else ""
