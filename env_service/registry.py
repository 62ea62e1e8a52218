"""The environments that a service offers, by name."""

import inspect
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, get_type_hints

import gymnasium

from env_service.adapters.gymnasium.factories import EnvCreator, GymnasiumFactory, options_of
from env_service.adapters.gymnasium.registered import PREFIX, registered_creator
from env_service.base import EnvFactory
from stepwire.core import plugins
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError, NotFoundError, NotReadyError, unknown

BUILT_IN = {
    "gridworld": "env_service.envs.tabular.gridworld:Gridworld",
    "mdp": "env_service.envs.tabular.mdp:Mdp",
    "plane": "env_service.envs.navigation.plane:Plane",
    "ads": "env_service.envs.bandits.ads:Ads",
    "robot": "env_service.envs.navigation.robot:Robot",
    "driving": "env_service.envs.navigation.driving:Driving",
    "pancake": "env_service.envs.arms.pancake:Pancake",
    "throw": "env_service.envs.arms.throw:Throw",
}
"""A line here gets a world listed, described, served and tested. It is imported when first used."""

_GAME_PREFIX = "game:"
_CACHE_SIZE = 4
_CUSTOM_CACHE_SIZE = 256  # these hold only a description, which a device in use cannot give again


@dataclass(frozen=True)
class Entry:
    """A registered environment: its summary, its model of options, and how to build it."""

    summary: str
    options: type[Fields]
    build: Callable[[Any], EnvFactory]


class Registry:
    """Finds environments by name: built-in, Gymnasium's, OpenSpiel's and the service owner's."""

    def __init__(
        self, custom: Mapping[str, EnvCreator], check_free: Callable[[str], None] = lambda _: None
    ) -> None:
        """`check_free` raises if making a second instance of an environment would be unsafe."""
        for name, creator in custom.items():
            if not name or name in BUILT_IN or ":" in name:
                raise InvalidInputError(f"{name!r} cannot name your environment; choose another")
            if not callable(creator):
                raise InvalidInputError(f"{name} needs a callable that makes the environment")
        self.custom = dict(custom)
        self._entries: dict[str, Entry] = {}
        self._building: dict[str, threading.Lock] = {}
        self._check_free = check_free
        self._cached = lru_cache(_CACHE_SIZE)(self._build)
        self._cached_custom = lru_cache(_CUSTOM_CACHE_SIZE)(self._build)

    def names(self) -> list[str]:
        games = [_GAME_PREFIX + name for name in _games().games()] if find_spec("pyspiel") else []
        return [*self.custom, *BUILT_IN, *games, *(PREFIX + name for name in gymnasium.registry)]

    def summary(self, name: str) -> str:
        if name.startswith(PREFIX):  # without importing it, since it may need an extra
            return f"Gymnasium's {name.removeprefix(PREFIX)}"
        try:
            return self.entry(name).summary
        except NotReadyError as missing:
            return str(missing)

    def entry(self, name: str) -> Entry:
        if name not in self._entries:
            self._entries.setdefault(name, self._find(name))
        return self._entries[name]

    def world(self, name: str, options: Mapping[str, Any]) -> EnvFactory:
        """The named environment with these options. It is cached, as a large map builds slowly."""
        parsed = self.entry(name).options.parse(options, f"{name} option")
        with self._building.setdefault(name, threading.Lock()):
            return (self._cached_custom if name in self.custom else self._cached)(name, parsed)

    def _build(self, name: str, options: Fields) -> EnvFactory:
        self._check_free(name)
        return self.entry(name).build(options)

    def _find(self, name: str) -> Entry:
        if name in BUILT_IN:
            kind = resolve_name(BUILT_IN[name])
            return Entry(_first_line(kind), get_type_hints(kind.__init__)["options"], kind)
        short = name.removeprefix(_GAME_PREFIX)
        if short != name and short in (games := _games()).games():
            summary = f"OpenSpiel's {games.games()[short].long_name}"
            return Entry(summary, games.options_of(short), partial(games.build, short))
        if name in self.custom:
            creator, default_step_seconds = self.custom[name], 1e-4
        elif name.startswith(PREFIX) and name.removeprefix(PREFIX) in gymnasium.registry:
            creator, default_step_seconds = registered_creator(name), 1e-5
        else:
            raise NotFoundError(unknown("environment", name, self.names()))
        build = partial(GymnasiumFactory, creator, default_step_seconds)
        return Entry(_first_line(creator), options_of(creator), build)


def _games() -> Any:
    plugins.need("pyspiel", "open-spiel")
    return import_module("env_service.adapters.open_spiel.games")


def _first_line(documented: object) -> str:
    return inspect.cleandoc(documented.__doc__ or "").partition("\n")[0]
