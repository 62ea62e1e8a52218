"""The environments in Gymnasium's registry, as `gym:ID`."""

import inspect
from typing import Any, Literal

import gymnasium
from gymnasium.envs.registration import load_env_creator

from env_service.adapters.gymnasium.factories import Factory
from stepwire.errors import NotReadyError

PREFIX = "gym:"

_SAFE_TEXT = {"map_name": Literal["4x4", "8x8"]}
"""Text options that are known not to be paths."""


def registered_factory(name: str) -> Factory:
    """A factory with the environment's own signature. Only a registered id is ever looked up."""
    spec = gymnasium.registry[name.removeprefix(PREFIX)]
    try:
        creator: Any = spec.entry_point
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise NotReadyError(f"{name} needs a package that the service lacks: {error}") from None

    def factory(**options: Any) -> gymnasium.Env[Any, Any]:
        return gymnasium.make(spec, disable_env_checker=True, **options)

    parameters = [
        inspect.Parameter(
            key,
            inspect.Parameter.KEYWORD_ONLY,
            default=spec.kwargs.get(key, parameter.default),
            annotation=_SAFE_TEXT.get(key, parameter.annotation),
        )
        for key, parameter in inspect.signature(creator).parameters.items()
    ]
    vars(factory).update(__signature__=inspect.Signature(parameters), spec=spec)
    return factory
