"""Which runs this user made, and so may name code to import, an image or an address.

A run's folder may have come from anyone, so the record of that is kept outside it.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from stepwire.core.process import log
from stepwire.core.state import state_directory
from stepwire.errors import InvalidInputError


class UntrustedError(InvalidInputError):
    """A run names something that this user has not vouched for."""


def remember(run: Path, created: str, named: object) -> None:
    try:
        (marker := _marker(run, created, named)).parent.mkdir(0o700, parents=True, exist_ok=True)
        marker.touch()
    except OSError as error:
        log.warning("cannot note that %s is your own run: %s", run, error)


def is_remembered(run: Path, created: str, named: object) -> bool:
    return _marker(run, created, named).exists()


def _marker(run: Path, created: str, named: object) -> Path:
    facts = json.dumps([str(run.resolve()), created, named], sort_keys=True, default=_plain)
    return state_directory() / "own-runs" / hashlib.sha256(facts.encode()).hexdigest()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
