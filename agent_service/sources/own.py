"""Decides whether a private service may import an environment, and gives it what it needs."""

from dataclasses import replace
from typing import Any, NamedTuple

from agent_service.runs.run import Run
from agent_service.runs.trust import UntrustedError
from stepwire.client.replicas import Endpoint
from stepwire.client.service import Options
from stepwire.core.own import (
    SERVED_MODULES,
    OwnEnvironment,
    is_local,
    is_plain,
    module_of,
    to_trust,
)
from stepwire.errors import InvalidInputError


class Choice(NamedTuple):
    """An environment's name and options, and where it is served."""

    name: str
    options: Options
    endpoint: Endpoint


def named_by_user(env: Any, options: Options, endpoint: Endpoint) -> Choice:
    """`env` is a name, a class, a factory or an instance, which this user has just given.

    Options that JSON cannot hold are bound to it, and it then stays in this process.
    """
    if isinstance(env, str) and not (endpoint.is_private and module_of(env)):
        return Choice(env, options, endpoint)
    if not endpoint.is_private:
        raise InvalidInputError("a service elsewhere takes an environment's name, not an object")
    own = env if isinstance(env, OwnEnvironment) else OwnEnvironment(env)
    bound = {key: value for key, value in options.items() if not is_plain(value)}
    own = replace(own, arguments={**own.arguments, **bound})
    plain = {key: value for key, value in options.items() if key not in bound}
    return Choice(own.name, plain, replace(endpoint, own=own))


def named_by_run(
    run: Run, endpoint: Endpoint, env: Any = None, changes: Options | None = None
) -> Choice:
    """The run's own environment, or `env` as that. The run may have come from anyone."""
    name, options = run.environment, {**run.options, **(changes or {})}
    if env is None and endpoint.is_private and run.given:
        return named_by_user(run.given, options, endpoint)
    if env is None and is_local(name):
        raise InvalidInputError(
            f"{run.path} learned on {name}, an object that only its own program had. Name it as "
            "module:factory with `evaluate --env`, or in Python pass it again as `env`"
        )
    if not endpoint.is_private or run.trusts_environment() or (env is not None and not run.options):
        return named_by_user(name if env is None else env, options, endpoint)
    if not is_local(name) and module_of(name) in SERVED_MODULES and env in (None, name):
        return Choice(name, options, endpoint)  # with only those options that any client may set
    given = f" with the options {run.options!r:.300}" if run.options else ""
    raise UntrustedError(
        f"{run.path} runs {name}{given}, and there is no record that you made this run. "
        f"If you trust that, add --trust {to_trust(name)}"
    )
