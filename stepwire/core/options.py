"""Parsing of the command line's KEY=VALUE options."""

import json
from collections.abc import Sequence
from typing import Any

from stepwire.errors import InvalidInputError


def parse_options(assignments: Sequence[str]) -> dict[str, Any]:
    options = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InvalidInputError(f"--set takes KEY=VALUE, not {assignment!r}")
        options[key.strip().replace("-", "_")] = parse_value(text)
    return options


def parse_value(text: str) -> Any:
    """JSON if it can be, and text otherwise."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
