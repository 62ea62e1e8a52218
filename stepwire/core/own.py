"""A user's own environment, as its owner gives it, and the names that it goes by."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import NoneType
from typing import Any

import numpy as np

from stepwire.core import limits

GYM, GAME = "gym:", "game:"
SERVED_MODULES = "", "gymnasium", "game"
"""What `module_of` gives for the names that every service offers."""

_SCALARS = NoneType, bool, int, float, str


@dataclass(frozen=True)
class OwnEnvironment:
    """What a service's owner gave it to serve."""

    target: Any
    """`module:name`, `gym:ID` or `gym:module:ID`; or a class, a factory or an instance."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Keywords that are bound to it, which no client can change."""

    @property
    def import_name(self) -> str:
        """The name by which another process finds the target, or "" if none can."""
        if isinstance(self.target, str):
            return self.target
        module = getattr(self.target, "__module__", None) or "__main__"
        name = getattr(self.target, "__name__", "")
        loaded = sys.modules.get(module)
        found = getattr(loaded, "__file__", None) and getattr(loaded, name, None) is self.target
        return f"{module}:{name}" if found and module != "__main__" else ""

    @property
    def is_local(self) -> bool:
        """Whether a private service cannot be told of it by name alone."""
        return bool(self.arguments) or not self.import_name

    @property
    def name(self) -> str:
        """What a run calls it. One that is local has angle brackets, as in `<MyEnv>`."""
        if not self.is_local:
            return self.import_name
        inner = getattr(self.target, "func", self.target)
        label = inner if isinstance(inner, str) else getattr(inner, "__name__", "")
        label = label or type(getattr(inner, "unwrapped", inner)).__name__
        return f"<{label.strip('<>')}>"


def module_of(name: str) -> str:
    """The module whose code an environment's name would run, or "" if it names none."""
    if name.startswith(GYM):
        return name.removeprefix(GYM).rpartition(":")[0] or "gymnasium"
    return name.partition(":")[0] if ":" in name and not is_local(name) else ""


def to_trust(name: str) -> str:
    """What `--trust` must give for a run to use this environment: usually its module.

    A name with a dot after its colon, as in `mine:os.system`, may reach beyond that module.
    """
    is_dotted = "." in name.partition(":")[2] and not name.startswith(GYM)
    return name if is_dotted else module_of(name) or name


def is_local(name: str) -> bool:
    """Whether it is the name of an `OwnEnvironment` that is local."""
    return name.startswith("<")


def own_by_name(name: str) -> OwnEnvironment | None:
    """For a name that this user has just given."""
    return OwnEnvironment(name) if module_of(name) else None


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether JSON holds it as it is, as it must for a run's folder or another process."""
    if depth <= limits.NESTING and type(value) is list:
        return all(is_plain(each, depth + 1) for each in value)
    if depth <= limits.NESTING and type(value) is dict:
        return all(type(key) is str and is_plain(x, depth + 1) for key, x in value.items())
    return type(value) in _SCALARS or isinstance(value, np.bool_ | np.integer | np.floating)
