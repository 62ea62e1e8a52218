"""`stepwire serve`."""

from typing import Annotated, Any

from cyclopts import Parameter, validators

from env_service.runtime.sessions import MAX_SESSIONS
from env_service.transport import server
from stepwire.core import plugins
from stepwire.errors import InvalidInputError


def serve(
    *environments: Annotated[str, Parameter(name="NAME=module:factory")],
    listen: Annotated[str | None, Parameter(metavar="HOST:PORT")] = None,
    dial: Annotated[str | None, Parameter(metavar="HOST:PORT")] = None,
    metrics: Annotated[str | None, Parameter(metavar="HOST:PORT")] = None,
    max_sessions: Annotated[int, Parameter(validator=validators.Number(gte=1))] = MAX_SESSIONS,
) -> None:
    """Serve the built-in environments, Gymnasium's, and your own.

    Args:
        environments: A name, and a callable that returns a gymnasium.Env or VectorEnv.
            Or NAME=dm_env_rpc://HOST:PORT?SETTING=VALUE, for a world on a dm_env_rpc server.
        listen: Where to listen. Port 0 picks a free port. Default: 127.0.0.1:50051.
        dial: Connect out to `stepwire train --await-device`. It then listens only if told where.
        metrics: Serve Prometheus metrics here.
        max_sessions: The most sessions open at once.
    """
    factories = {}
    for assignment in environments:
        name, equals, target = assignment.partition("=")
        if not equals:
            raise InvalidInputError(f"{assignment!r} is not of the form NAME=module:factory")
        if name in factories:
            raise InvalidInputError(f"two environments are named {name!r}")
        factories[name] = _factory(target)
    server.serve(factories, listen, max_sessions, dial=dial, metrics=metrics)


def _factory(target: str) -> Any:
    if not target.startswith("dm_env_rpc://"):
        return plugins.load(target)
    plugins.need("dm_env_rpc", "dm-env-rpc")
    from env_service.adapters.dm_env_rpc.env import factory_at

    return factory_at(target.removeprefix("dm_env_rpc://"))
