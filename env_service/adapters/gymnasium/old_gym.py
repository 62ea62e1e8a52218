"""Environments written for the old `gym` package, or in its style, as Gymnasium's."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium import spaces

from stepwire.core.outcome import Info

_NEEDED = "reset", "step", "observation_space", "action_space"


def resembles_env(candidate: object) -> bool:
    """Whether it is an environment of either kind, and not a class of them."""
    return not inspect.isclass(candidate) and all(hasattr(candidate, name) for name in _NEEDED)


def is_old(env: Any, *, may_reset: bool) -> bool:
    """Whether it needs `OldGymEnv`."""
    if not (isinstance(env, gymnasium.Env) and _takes(env.unwrapped.reset, "seed")):
        return True
    return may_reset and not _has_info(env.reset())


class OldGymEnv(gymnasium.Env[Any, Any]):
    """Takes a `reset` with no seed or no info, and a `step` with four values or five."""

    def __init__(self, env: Any, render_mode: str | None) -> None:
        self._env, self._inner = env, getattr(env, "unwrapped", env)
        self.observation_space = _converted(env.observation_space)
        self.action_space = _converted(env.action_space)
        self.metadata = dict(getattr(env, "metadata", {}))
        self.metadata.setdefault("render_modes", self.metadata.get("render.modes", []))
        self.render_mode = render_mode or getattr(env, "render_mode", None)
        self._reset_takes = {key for key in ("seed", "options") if _takes(self._inner.reset, key)}
        for name in "stop", "action_masks":
            if hasattr(env, name):
                setattr(self, name, getattr(env, name))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if seed is not None and "seed" not in self._reset_takes:
            if hasattr(self._env, "seed"):
                self._env.seed(seed % 2**32)  # NumPy's old generators take no more
            elif hasattr(self._inner, "np_random"):
                self._inner.np_random = gymnasium.utils.seeding.np_random(seed)[0]
        given = {"seed": seed, "options": options}
        result = self._env.reset(**{k: given[k] for k in self._reset_takes if given[k] is not None})
        return result if _has_info(result) else (result, {})

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        if len(result := self._env.step(action)) != 4:
            return result
        observation, reward, done, info = result
        truncated = bool(done and info and info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not truncated, truncated, info or {}

    def render(self) -> Any:
        by_mode = "mode" in inspect.signature(self._inner.render).parameters
        return self._env.render(mode=self.render_mode) if by_mode else self._env.render()

    def close(self) -> None:
        if hasattr(self._env, "close"):
            self._env.close()


def _takes(method: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(method).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _has_info(result: object) -> bool:
    return isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)


def _converted(space: Any) -> spaces.Space[Any]:
    """Gymnasium's space for one of the old package's, whose classes have the same names."""
    for kind in () if isinstance(space, spaces.Space) else type(space).__mro__:
        match kind.__name__:
            case "Discrete":
                return spaces.Discrete(space.n, start=getattr(space, "start", 0))
            case "Box":
                return spaces.Box(space.low, space.high, space.shape, space.dtype)
            case "MultiDiscrete":
                return spaces.MultiDiscrete(space.nvec, space.dtype)
            case "MultiBinary":
                return spaces.MultiBinary(space.n)
            case "Text":
                return spaces.Text(space.max_length, min_length=space.min_length)
            case "Tuple":
                return spaces.Tuple(map(_converted, space.spaces))
            case "Dict":
                return spaces.Dict([(key, _converted(x)) for key, x in space.spaces.items()])
    return space
