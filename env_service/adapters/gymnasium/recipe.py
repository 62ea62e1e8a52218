"""How to make one instance of an environment, in this process or in another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit

from env_service.adapters.gymnasium.old_gym import OldGymEnv, resembles_env
from env_service.adapters.gymnasium.options import TIME_LIMIT, Keywords
from env_service.adapters.gymnasium.registered import registered_creator, ships_with_gymnasium
from stepwire.core import plugins
from stepwire.core.own import GYM, OwnEnvironment, is_plain
from stepwire.errors import EnvironmentFailedError, InvalidInputError

_GYMNASIUM_SECONDS = 1e-5


@dataclass(frozen=True)
class Recipe:
    """A factory and its arguments. `time_limit` is among them, whether or not it takes that."""

    creator: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    import_name: str = ""
    trusted_seconds: float = 0.0
    """For ours and Gymnasium's, whose copies are known to be independent: the time of a step."""
    is_isolated: bool = False
    """Its owner gave it by name, so it holds nothing of theirs and can run in a worker."""
    is_old: bool = False
    is_borrowed: bool = False
    """The factory always gives the caller's one instance, which is theirs to close."""

    @classmethod
    def of(cls, own: OwnEnvironment) -> Self:
        """This imports the module that `own` names."""
        found = own.target
        if isinstance(found, str):
            found = registered_creator(found) if found.startswith(GYM) else plugins.load(found)
        if resembles_env(found):
            return cls(lambda: found, own.arguments, is_borrowed=True)
        if not callable(found):
            raise InvalidInputError(f"{own.name} is no environment, nor a callable that makes one")
        seconds = _GYMNASIUM_SECONDS if ships_with_gymnasium(found) else 0.0
        return cls(found, own.arguments, own.import_name, seconds)

    @cached_property
    def keywords(self) -> Keywords:
        return Keywords(self.creator)

    @property
    def is_portable(self) -> bool:
        """Whether another process can follow it."""
        return bool(self.import_name) and is_plain(dict(self.arguments))

    @property
    def takes_render_mode(self) -> bool:
        return "render_mode" in self.keywords.named or (self.keywords.takes_any and not self.is_old)

    def given(self, options: Mapping[str, Any]) -> Self:
        return replace(self, arguments={**self.arguments, **options})

    def make(self, render_mode: str = "") -> Any:
        return self.adapt(self.create(render_mode), render_mode)

    def create(self, render_mode: str = "") -> Any:
        """What the factory itself returns."""
        arguments = _containers_copied(dict(self.arguments))
        if TIME_LIMIT not in self.keywords.named:
            arguments.pop(TIME_LIMIT, None)
        if render_mode and self.takes_render_mode:
            arguments["render_mode"] = render_mode
        env = self.creator(**self.keywords.converted(arguments))
        if not (isinstance(env, gymnasium.Env | VectorEnv) or resembles_env(env)):
            wanted = "a gymnasium.Env or VectorEnv"
            raise EnvironmentFailedError(f"the factory returned {type(env).__name__}, not {wanted}")
        return env

    def adapt(self, env: Any, render_mode: str = "") -> Any:
        """That instance with Gymnasium's interface, and with its time limit."""
        limit = None if TIME_LIMIT in self.keywords.named else self.arguments.get(TIME_LIMIT)
        if isinstance(env, VectorEnv):
            if limit:
                raise InvalidInputError("a vector environment keeps its own time limit")
            return BorrowedVectorEnv(env) if self.is_borrowed else env
        if self.is_old:
            limit = limit or getattr(getattr(env, "spec", None), "max_episode_steps", None)
            env = OldGymEnv(env, render_mode or None)
        if limit:
            env = TimeLimit(env.env if isinstance(env, TimeLimit) else env, int(limit))
        return BorrowedEnv(env) if self.is_borrowed else env


def _containers_copied(value: Any) -> Any:
    """A factory may change the lists and dicts that it is given, as with `config.pop`."""
    if type(value) is dict:
        return {key: _containers_copied(each) for key, each in value.items()}
    return list(map(_containers_copied, value)) if type(value) is list else value


class BorrowedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        pass


class BorrowedVectorEnv(VectorWrapper):
    def close(self, **_: Any) -> None:
        pass
