"""Flags that several commands share."""

from typing import Annotated

from cyclopts import Parameter

SetFlag = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        metavar="KEY=VALUE",
        show_default=False,
        help="An option of the environment, as JSON or text; see `stepwire list ENV`. Repeatable.",
    ),
]
AtFlag = Annotated[
    str | None,
    Parameter(metavar="HOST:PORT", help="The environment service. Default: a private one."),
]
JsonFlag = Annotated[
    bool, Parameter(name="--json", show_default=False, help="Print one JSON object.")
]
