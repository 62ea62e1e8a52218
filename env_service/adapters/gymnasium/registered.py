"""The environments in Gymnasium's registry, as `gym:ID`."""

import inspect
from typing import Any, Literal

import gymnasium
from gymnasium.envs.registration import load_env_creator

from env_service.adapters.gymnasium.factories import EnvCreator
from stepwire.errors import NotReadyError

PREFIX = "gym:"

_SAFE_TEXT = {"map_name": Literal["4x4", "8x8"]}
"""Text options that are known not to be paths."""


def registered_creator(name: str) -> EnvCreator:
    """A creator with the environment's own signature. Only a registered id is ever looked up."""
    spec = gymnasium.registry[name.removeprefix(PREFIX)]
    try:
        entry_point: Any = spec.entry_point
        entry_point = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise NotReadyError(f"{name} needs a package that the service lacks: {error}") from None

    def creator(**options: Any) -> gymnasium.Env[Any, Any]:
        return gymnasium.make(spec, disable_env_checker=True, **options)

    parameters = []
    for key, own in inspect.signature(entry_point).parameters.items():
        default, hint = spec.kwargs.get(key, own.default), _SAFE_TEXT.get(key, own.annotation)
        parameters.append(own.replace(kind=own.KEYWORD_ONLY, default=default, annotation=hint))
    vars(creator).update(__signature__=inspect.Signature(parameters), spec=spec)
    return creator
