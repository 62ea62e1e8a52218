"""`stepwire operate`."""

import json
from typing import Annotated, Literal

from cyclopts import Parameter

from stepwire.cli.flags import JsonFlag
from stepwire.client.service import Service
from stepwire.core.options import parse_value
from stepwire.errors import EnvironmentFailedError, InvalidInputError
from stepwire.v1 import environment_pb2 as pb

CONTROLS = {"status": "", "stop": "stopped", "override": "overridden", "release": "released"}


def operate(
    env: str,
    order: Literal["status", "stop", "override", "release"] = "status",
    action: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    at: Annotated[str, Parameter(metavar="HOST:PORT")] = "127.0.0.1:50051",
    as_json: JsonFlag = False,
) -> None:
    """Stop a real device, run an action of your own in place of the learner's, or release it.

    Args:
        env: The device's name on its service.
        order: A stop lasts until release, even across a restart; an override, until either.
        action: For override: the action, as JSON such as 2 or [0.5, 0].
        at: The device's service.
    """
    if (order == "override") != (action is not None):
        raise InvalidInputError("override takes an action, and the other orders take none")
    with Service.connect(at) as service:
        state = device_state(service.operate(env, CONTROLS[order], action and parse_value(action)))
    doing = "moving" if state["moving"] else "at rest" if state["in_use"] else "not in use"
    if as_json:
        print(json.dumps(state))
    if failure := state.get("failure"):
        raise EnvironmentFailedError(f"{env} is {state['control']}, but not safely: {failure}")
    if not as_json:
        print(f"{env} is {state['control']} and {doing}")


def device_state(response: pb.OperateResponse) -> dict[str, str | bool]:
    control = pb.Control.Name(response.control).removeprefix("CONTROL_").lower()
    failure = {"failure": response.failure} if response.failure else {}
    return {"control": control, "in_use": response.in_use, "moving": response.moving, **failure}
