"""Flags that several of the learner's commands share."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from pydantic import Field

from stepwire.client.service import RECONNECT_SECONDS
from stepwire.client.session import TIMEOUT_SECONDS
from stepwire.core.validation import Fields

RunDir = Annotated[Path, Parameter(help="The folder that `train` saved.")]
Env = Annotated[
    str, Parameter(help="A name that `stepwire list` shows, module:factory, or gym:module:ID.")
]
Address = Annotated[str | None, Parameter(metavar="HOST:PORT")]
Repeatable = Annotated[tuple[str, ...], Parameter(show_default=False)]
AgentFlag = Annotated[
    Address, Parameter(help="Have this agent service do it. Runs are then named, not paths.")
]
TrustFlag = Annotated[
    Repeatable, Parameter(metavar="MODULE", help="Let a run that you did not make import this.")
]
OutDir = Annotated[Path | None, Parameter(metavar="DIR")]


class Where(Fields):
    at: Annotated[Repeatable, Parameter(metavar="HOST:PORT")] = ()
    """The environment service. Repeat it, or give a name with several addresses, for replicas.
    Default: a private one."""
    in_process: Annotated[bool, Parameter(show_default=False)] = False
    """Run the environment here, with no wire."""
    image: Annotated[str | None, Parameter(metavar="IMAGE")] = None
    """Start the service from this container image, and remove it afterwards."""
    await_device: Address = None
    """Listen here for devices that run `stepwire serve --dial`."""
    timeout: Annotated[float, Field(gt=0)] = TIMEOUT_SECONDS
    """Seconds to wait for any one step."""
    patience: Annotated[float, Field(ge=0)] = RECONNECT_SECONDS
    """Seconds to spend mending a cut connection."""


WhereFlags = Annotated[Where | None, Parameter(name="*", group="Where the environment is")]


def given(fields: Fields | None) -> dict[str, Any]:
    return fields.model_dump(exclude_unset=True) if fields else {}
