"""`stepwire serve`."""

from typing import Annotated

from cyclopts import Parameter, validators

from env_service import server
from env_service.sessions import MAX_SESSIONS
from stepwire import plugins
from stepwire.errors import InvalidInputError


def serve(
    *environments: Annotated[str, Parameter(name="NAME=module:factory")],
    listen: Annotated[str, Parameter(metavar="HOST:PORT")] = server.DEFAULT_ADDRESS,
    max_sessions: Annotated[int, Parameter(validator=validators.Number(gte=1))] = MAX_SESSIONS,
) -> None:
    """Serve the built-in environments, Gymnasium's, and your own.

    Args:
        environments: A name, and a callable that returns a gymnasium.Env or VectorEnv.
        listen: Where to listen. Port 0 picks a free port.
        max_sessions: The most sessions open at once.
    """
    factories = {}
    for assignment in environments:
        name, equals, target = assignment.partition("=")
        if not equals:
            raise InvalidInputError(f"{assignment!r} is not of the form NAME=module:factory")
        if name in factories:
            raise InvalidInputError(f"two environments are named {name!r}")
        factories[name] = plugins.load(target)
    server.serve(factories, listen, max_sessions)
