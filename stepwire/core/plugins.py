"""Loads code that may be absent: an extra, or what a user names on their own command line."""

import sys
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from stepwire.errors import InvalidInputError, NotReadyError


def load(target: str) -> Any:
    """The object at `module:name`, where the module is importable from the working directory."""
    if ":" not in target:
        raise InvalidInputError(f"{target!r} is not of the form module:name")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        return resolve_name(target)
    except Exception as error:
        raise InvalidInputError(f"cannot load {target}: {type(error).__name__}: {error}") from None


def need(module: str, extra: str) -> None:
    if not find_spec(module):
        raise NotReadyError(f"this needs {module}: run pip install 'stepwire[{extra}]'")
