"""Which of a factory's keywords can be set: a few by any client, and all by its owner."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from inspect import Parameter
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError, create_model

from env_service.base import TimeLimit
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError, unknown

TIME_LIMIT = "time_limit"

_NUMBERS = bool, int, float


class FactoryOptions(Fields):
    """The options that every Gymnasium environment takes."""

    time_limit: TimeLimit | None = None
    """Steps after which an episode is cut short. Default: the environment's own limit."""


class Keywords:
    """The keywords that a factory takes."""

    def __init__(self, creator: Callable[..., Any]) -> None:
        parameters = inspect.signature(creator).parameters.values()
        hints: dict[str, Any] = {}
        with suppress(NameError, TypeError, AttributeError):
            hints = get_type_hints(creator.__init__ if inspect.isclass(creator) else creator)
        self.takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self.named = {
            each.name: each.replace(annotation=hints.get(each.name, each.annotation))
            for each in parameters
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        }

    def for_clients(self, bound: Mapping[str, Any]) -> type[Fields]:
        """Flags, numbers and `Literal` choices that have defaults, and are not `bound`.

        Free text is never let through, since it could name a path, a module or an address.
        """
        fields: dict[str, Any] = {
            name: (kind, each.default)
            for name, each in self._listed(bound).items()
            if each.default is not each.empty and (kind := _safe_type(each))
        }
        base = Fields if TIME_LIMIT in bound else FactoryOptions
        return create_model("Options", __base__=base, **fields)

    def for_owner(self, bound: Mapping[str, Any]) -> type[Fields]:
        """A model that only lists the keywords. `check` decides what is taken."""
        required = Field(None, description="Required.")
        fields: dict[str, Any] = {
            name: (Any, required if each.default is each.empty else each.default)
            for name, each in self._listed(bound).items()
        }
        return create_model("Options", __base__=FactoryOptions, **fields)

    def check(self, name: str, arguments: Mapping[str, Any], flag: str = "--set ") -> None:
        """Refuse an owner's arguments if the factory could not be called with them."""
        known = dict.fromkeys([*self.named, TIME_LIMIT])
        for key in arguments:
            if key not in known and not self.takes_any:
                raise InvalidInputError(unknown(f"{name} option", key, known))
        for key, each in self.named.items():
            if each.default is each.empty and key not in arguments:
                raise InvalidInputError(f"{name} needs its argument {key}: add {flag}{key}=VALUE")
        if TIME_LIMIT not in self.named:
            FactoryOptions.parse({TIME_LIMIT: arguments.get(TIME_LIMIT)}, f"{name} option")
        self.converted(arguments, name)

    def converted(self, arguments: Mapping[str, Any], name: str = "the") -> dict[str, Any]:
        """Each value as its parameter's type, where JSON cannot say that: a tuple, say."""
        found = dict(arguments)
        for key in arguments.keys() & self.named.keys():
            try:
                found[key] = _converted(arguments[key], self.named[key])
            except ValueError as error:
                cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
                given, cause = f"{key}={arguments[key]!r:.100}", str(cause).removeprefix("Input ")
                raise InvalidInputError(f"{name} option {given}: {cause}") from None
        return found

    def _listed(self, bound: Mapping[str, Any]) -> dict[str, Parameter]:
        hidden = {"render_mode", *bound, *FactoryOptions.model_fields, *dir(FactoryOptions)}
        return {k: each for k, each in self.named.items() if k[0] != "_" and k not in hidden}


def _choices(hint: Any) -> list[Any]:
    """The members of a union, without None."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return [each for each in members if each is not NoneType]


def _safe_type(parameter: Parameter) -> Any:
    """The type of a keyword that can hold no free text, or else None."""
    hint, default = parameter.annotation, parameter.default
    if all(each in _NUMBERS or get_origin(each) is Literal for each in _choices(hint)):
        return hint
    if type(default) is int:  # with no annotation, 1 may well stand for any number
        return int | float
    return next((kind for kind in _NUMBERS if isinstance(default, kind)), None)


def _converted(value: Any, parameter: Parameter) -> Any:
    hint, default = parameter.annotation, parameter.default
    if hint is parameter.empty and isinstance(default, bool | tuple | np.ndarray | Enum | PurePath):
        hint = type(default)
    if len(choices := _choices(hint)) != 1:
        return value
    kind = get_origin(choices[0]) or choices[0]
    is_enum_or_path = inspect.isclass(kind) and issubclass(kind, Enum | PurePath)
    match value:
        case list() if kind is tuple:
            return tuple(value)
        case list() if kind is np.ndarray:
            return np.array(value, getattr(default, "dtype", None))
        case bool() | float() if kind is str:  # its spelling is lost: 1.10 has become 1.1
            raise ValueError("should be text, so put it in double quotes")
        case int() if kind is str:
            return str(value)
        case float() if kind is int and value.is_integer():
            return int(value)
        case str() if kind in (*_NUMBERS, Literal):
            return TypeAdapter(choices[0]).validate_python(value)
        case str() | int() if is_enum_or_path:
            return TypeAdapter(choices[0]).validate_python(value)
    return value
