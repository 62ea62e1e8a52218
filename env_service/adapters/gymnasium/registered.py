"""The environments in Gymnasium's registry, as `gym:ID` and `gym:module:ID`."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import gymnasium
from gymnasium.envs.registration import load_env_creator

from stepwire.core import plugins
from stepwire.core.own import GYM
from stepwire.errors import NotFoundError, NotReadyError, unknown

_SAFE_TEXT = {"map_name": Literal["4x4", "8x8"]}
"""Text options that are known not to be paths."""
_REGISTERING_FILES = "*/__init__.py", "*/*regist*.py", "*/gym.py", "*/envs/__init__.py", "*.py"


def registered_creator(name: str) -> Callable[..., Any]:
    """A creator with the environment's own signature. This imports the module, if one is named."""
    module, _, env_id = name.removeprefix(GYM).rpartition(":")
    if module:
        _register(module, env_id)
    package, spec = _find(env_id, old_first=module == "gym")
    if not spec:
        raise NotFoundError(_unknown(name, module, env_id))
    try:
        entry_point: Any = spec.entry_point
        entry_point = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise NotReadyError(f"{name} needs a package that the service lacks: {error}") from None
    unchecked = {"disable_env_checker": True} if hasattr(spec, "disable_env_checker") else {}

    def creator(**options: Any) -> Any:
        return package.make(env_id, **unchecked, **options)

    parameters, defaults = [], getattr(spec, "kwargs", {})
    for key, own in inspect.signature(entry_point).parameters.items():
        if own.kind is own.VAR_KEYWORD:
            parameters.append(own)
        elif own.kind is not own.VAR_POSITIONAL:
            default, hint = defaults.get(key, own.default), _SAFE_TEXT.get(key, own.annotation)
            parameters.append(own.replace(kind=own.KEYWORD_ONLY, default=default, annotation=hint))
    vars(creator).update(__signature__=inspect.Signature(parameters), spec=spec)
    return creator


def ships_with_gymnasium(creator: object) -> bool:
    return str(getattr(getattr(creator, "spec", None), "entry_point", "")).startswith("gymnasium.")


def _register(module: str, env_id: str) -> None:
    """Import the module. Some register only when an entry point or a function is called."""
    loaded = plugins.load(f"{module}:")
    if not _find(env_id)[1] and hasattr(loaded, "register_envs"):
        loaded.register_envs()
    for group in () if _find(env_id)[1] else ("gymnasium.envs", "gym.envs"):
        for entry in metadata.entry_points(group=group):
            if f"{entry.module}.".startswith(f"{module}.") and not _find(env_id)[1]:
                found = plugins.load(f"{entry.module}:{entry.attr or ''}")
                if callable(found):
                    found()


def _find(env_id: str, old_first: bool = False) -> tuple[Any, Any]:
    """The package that has this id, and its spec. The old `gym` counts once it is imported."""
    old: Any = sys.modules.get("gym")
    if env_id in gymnasium.registry and not old_first:
        return gymnasium, gymnasium.registry[env_id]
    return old, _old_specs().get(env_id)


def _old_specs() -> dict[str, Any]:
    registry = getattr(sys.modules.get("gym.envs"), "registry", {})
    return getattr(registry, "env_specs", registry)


def _unknown(name: str, module: str, env_id: str) -> str:
    ids = [*gymnasium.registry, *_old_specs()]
    family = _family(env_id)
    if not module and family not in map(_family, ids):
        for found in _modules_that_register(family):
            return f"{name} is registered by importing {found}: use {GYM}{found}:{env_id}"
    message = unknown("environment", name, (name.removesuffix(env_id) + each for each in ids))
    return message if module else f"{message} If an import registers it, use {GYM}MODULE:{env_id}"


def _family(env_id: str) -> str:
    """What ids that are registered together start with: ALE for ALE/Pong-v5."""
    return re.split("[/-]", env_id)[0]


def _modules_that_register(family: str) -> Iterator[str]:
    """The modules that register such ids, found by reading their source and importing none."""
    quoted = rf"""["']{re.escape(family)}"""
    mention = re.compile(rf"(\b(id|namespace)\s*=|register\()\s*f?{quoted}\b|{quoted}/")
    for folder in map(Path, dict.fromkeys([str(Path.cwd()), *sys.path])):
        for path in (path for pattern in _REGISTERING_FILES for path in folder.glob(pattern)):
            module = path.relative_to(folder).parts[0].removesuffix(".py")
            with suppress(OSError):
                text = path.read_text(errors="replace")
                if "gym" in text and "register" in text and mention.search(text):
                    yield module
