"""`stepwire serve`."""

from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter, validators

from env_service.runtime.sessions import MAX_SESSIONS
from env_service.transport import server
from stepwire.core import plugins
from stepwire.core.options import parse_options
from stepwire.core.own import OwnEnvironment
from stepwire.errors import InvalidInputError, unknown


def serve(
    *environments: Annotated[str, Parameter(name="NAME=module:factory")],
    arguments: Annotated[
        tuple[str, ...], Parameter(name="--set", metavar="NAME.KEY=VALUE", show_default=False)
    ] = (),
    listen: Annotated[str | None, Parameter(metavar="HOST:PORT")] = None,
    dial: Annotated[str | None, Parameter(metavar="HOST:PORT")] = None,
    metrics: Annotated[str | None, Parameter(metavar="HOST:PORT")] = None,
    max_sessions: Annotated[int, Parameter(validator=validators.Number(gte=1))] = MAX_SESSIONS,
    text_options: Annotated[bool, Parameter(show_default=False)] = False,
) -> None:
    """Serve the built-in environments, Gymnasium's, and your own.

    Args:
        environments: A name, and a callable that returns a gymnasium.Env or VectorEnv.
            Or NAME=gym:module:ID, for an id that importing the module registers.
            Or NAME=dm_env_rpc://HOST:PORT?SETTING=VALUE, for a world on a dm_env_rpc server.
        arguments: Bind any argument of one of those, as JSON or text. Repeatable.
        listen: Where to listen. Port 0 picks a free port. Default: 127.0.0.1:50051.
        dial: Connect out to `stepwire train --await-device`. It then listens only if told where.
        metrics: Serve Prometheus metrics here.
        max_sessions: The most sessions open at once.
        text_options: Let clients put text, which could name a path, in the options of a reset.
    """
    served: dict[str, OwnEnvironment] = {}
    bound = _arguments_by_name(arguments)
    for assignment in environments:
        name, equals, target = assignment.partition("=")
        if not equals:
            raise InvalidInputError(f"{assignment!r} is not of the form NAME=module:factory")
        if name in served:
            raise InvalidInputError(f"two environments are named {name!r}")
        served[name] = OwnEnvironment(_target(target), bound.get(name, {}))
    for name in bound.keys() - served.keys():
        raise InvalidInputError(f"--set: {unknown('environment', name, served)}")
    server.serve(
        served, listen, max_sessions, dial=dial, metrics=metrics, text_options=text_options
    )


def _arguments_by_name(assignments: Sequence[str]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
        name = assignment.partition("=")[0].rpartition(".")[0]
        if not name or "=" not in assignment:
            raise InvalidInputError(f"--set takes NAME.KEY=VALUE here, not {assignment!r}")
        found.setdefault(name, {}).update(parse_options([assignment.removeprefix(f"{name}.")]))
    return found


def _target(target: str) -> Any:
    if not target.startswith("dm_env_rpc://"):
        return target
    plugins.need("dm_env_rpc", "dm-env-rpc")
    from env_service.adapters.dm_env_rpc.env import factory_at

    return factory_at(target.removeprefix("dm_env_rpc://"))
