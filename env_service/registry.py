"""The environments that a service offers, by name."""

import inspect
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, get_type_hints

import gymnasium

from env_service.adapters.gymnasium.examination import examine
from env_service.adapters.gymnasium.factories import GymnasiumFactory
from env_service.adapters.gymnasium.recipe import Recipe
from env_service.base import EnvFactory
from stepwire.core import plugins
from stepwire.core.own import GAME, GYM, SERVED_MODULES, OwnEnvironment, module_of
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError, NotFoundError, NotReadyError, unknown
from stepwire.wire.values import encode_map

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

_CACHE_SIZE = 4
_CUSTOM_CACHE_SIZE = 256  # these hold only a description, which a device in use cannot give again


Environments = Mapping[str, Any]
"""By name: an `OwnEnvironment`, or its target alone."""


@dataclass(frozen=True)
class Entry:
    """A registered environment: its summary, its model of options, and how to build it."""

    summary: str
    options: type[Fields]
    build: Callable[[Any], EnvFactory]


@dataclass(frozen=True)
class _Arguments:
    """An owner's options, which no model checks. Their encoding stands for them in a cache."""

    encoded: bytes
    values: Mapping[str, Any] = field(compare=False)


class Registry:
    """Finds environments by name: built-in, Gymnasium's, OpenSpiel's and the service owner's.

    Only those in `custom` are imported. If the one client is their owner, as in a `private`
    service, they take any options.
    """

    def __init__(
        self,
        custom: Environments,
        check_free: Callable[[str], None] = lambda _: None,
        host: Callable[[str, Recipe], EnvFactory] = lambda _, it: GymnasiumFactory(examine(it)),
        *,
        private: bool = False,
    ) -> None:
        """`check_free` raises if making a second instance of an environment would be unsafe.
        `host` examines a Gymnasium environment where it is to run.
        """
        self._check_free, self._host, self._private = check_free, host, private
        self.custom = {
            name: self._recipe(name, given)
            for name, given in custom.items()
            if not (private and _is_game(name))
        }
        self._entries: dict[str, Entry] = {}
        self._building: dict[str, threading.Lock] = {}
        self._cached = lru_cache(_CACHE_SIZE)(self._build)
        self._cached_custom = lru_cache(_CUSTOM_CACHE_SIZE)(self._build)

    def names(self) -> list[str]:
        games = [GAME + name for name in _games().games()] if find_spec("pyspiel") else []
        return [*self.custom, *BUILT_IN, *games, *(GYM + name for name in gymnasium.registry)]

    def summary(self, name: str) -> str:
        if name.startswith(GYM):  # without importing it, since it may need an extra
            return f"Gymnasium's {name.removeprefix(GYM)}"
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
        parsed: Hashable
        if self._private and name in self.custom:
            recipe = self.custom[name].given(options)
            recipe.keywords.check(name, recipe.arguments)
            parsed = _Arguments(encode_map(options).SerializeToString(deterministic=True), options)
        else:
            parsed = self.entry(name).options.parse(options, f"{name} option")
        with self._building.setdefault(name, threading.Lock()):
            return (self._cached_custom if name in self.custom else self._cached)(name, parsed)

    def _recipe(self, name: str, given: Any) -> Recipe:
        if not self._private and (not name or name in BUILT_IN or ":" in name):
            raise InvalidInputError(f"{name!r} cannot name your environment; choose another")
        own = given if isinstance(given, OwnEnvironment) else OwnEnvironment(given)
        recipe = replace(Recipe.of(own), is_isolated=isinstance(own.target, str))
        if not self._private:
            recipe.keywords.check(name, recipe.arguments, f"--set {name}.")
        return recipe

    def _build(self, name: str, options: Hashable) -> EnvFactory:
        self._check_free(name)
        return self.entry(name).build(options)

    def _find(self, name: str) -> Entry:
        if name in BUILT_IN:
            kind = resolve_name(BUILT_IN[name])
            return Entry(_first_line(kind), get_type_hints(kind.__init__)["options"], kind)
        short = name.removeprefix(GAME)
        if name not in self.custom and short != name and short in (games := _games()).games():
            summary = f"OpenSpiel's {games.games()[short].long_name}"
            return Entry(summary, games.options_of(short), partial(games.build, short))
        if name in self.custom:
            recipe = self.custom[name]
        elif name.startswith(GYM) and name.removeprefix(GYM) in gymnasium.registry:
            recipe = Recipe.of(OwnEnvironment(name))
            recipe = recipe if recipe.trusted_seconds else replace(recipe, import_name="")
        else:
            raise NotFoundError(self._unknown(name))
        is_open = self._private and name in self.custom
        model = recipe.keywords.for_owner if is_open else recipe.keywords.for_clients
        build = partial(self._build_recipe, name, recipe)
        return Entry(_first_line(recipe.creator), model(recipe.arguments), build)

    def _build_recipe(self, name: str, recipe: Recipe, options: Fields | _Arguments) -> EnvFactory:
        if isinstance(options, _Arguments):
            return self._host(name, recipe.given(options.values))
        return self._host(name, recipe.given(options.model_dump(exclude_unset=True)))

    def _unknown(self, name: str) -> str:
        if self._private and "." in name and ":" not in name:
            return f"unknown environment {name[:200]!r}; name your own as module:factory"
        if module_of(name) in SERVED_MODULES:
            return unknown("environment", name, self.names())
        return (
            f"unknown environment {name[:200]!r}; a service imports nothing that a client names, "
            "so its owner must add it, as in `stepwire serve NAME=module:factory`"
        )


def _is_game(name: str) -> bool:
    """Whether it is OpenSpiel's to look up. A user's module may be called `game` too."""
    if not name.startswith(GAME):
        return False
    is_openspiel = find_spec("pyspiel") and name.removeprefix(GAME) in _games().games()
    return bool(is_openspiel or not plugins.exists("game"))


def _games() -> Any:
    plugins.need("pyspiel", "open-spiel")
    return import_module("env_service.adapters.open_spiel.games")


def _first_line(documented: object) -> str:
    return inspect.cleandoc(documented.__doc__ or "").partition("\n")[0]
