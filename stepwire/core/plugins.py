"""Loads code that may be absent: an extra, or what a user names on their own command line."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from stepwire.core.tracebacks import with_users_traceback
from stepwire.errors import InvalidInputError, NotReadyError


def load(target: str) -> Any:
    """The object at `module:name`, or the module at `module:`, from the working directory too."""
    if ":" not in target:
        raise InvalidInputError(f"{target!r} is not of the form module:name")
    module, _, name = target.partition(":")
    if module.endswith(".py") and Path(module).is_file():
        raise InvalidInputError(
            f"{module} is a file, and a module's name is needed: "
            f"use {Path(module).stem}:{name} in the folder that holds it"
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        return resolve_name(target)
    except (Exception, SystemExit) as error:
        cause = f"cannot load {target.rstrip(':')}: {type(error).__name__}: {error}"
        raise with_users_traceback(InvalidInputError(cause), error) from None


def exists(module: str) -> bool:
    """Whether `load` would find this top-level module."""
    return bool(PathFinder.find_spec(module, [str(Path.cwd()), *sys.path]))


def need(module: str, extra: str) -> None:
    if not find_spec(module):
        raise NotReadyError(f"this needs {module}: run pip install 'stepwire[{extra}]'")
