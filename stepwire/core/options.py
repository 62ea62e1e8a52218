"""Flags that several commands share."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from stepwire.errors import InvalidInputError

SetFlag = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        metavar="KEY=VALUE",
        show_default=False,
        help="An option of the environment; `stepwire list ENV` shows them. Repeatable.",
    ),
]
AtFlag = Annotated[
    str | None,
    Parameter(metavar="HOST:PORT", help="The environment service. Default: a private one."),
]
JsonFlag = Annotated[
    bool, Parameter(name="--json", show_default=False, help="Print one JSON object.")
]


def parse_options(assignments: Sequence[str]) -> dict[str, Any]:
    """Read KEY=VALUE pairs."""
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
