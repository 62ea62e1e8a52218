"""A world on someone's dm_env_rpc server, as a `gymnasium.Env`."""

import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Annotated, Any
from urllib.parse import parse_qsl

import gymnasium
import numpy as np
from dm_env_rpc.v1 import dm_env_adaptor, dm_env_rpc_pb2
from gymnasium import spaces
from pydantic import Field

from env_service.adapters.dm_env_rpc.connection import Connection, Endpoint
from env_service.adapters.dm_env_rpc.specs import space_of
from stepwire.core.files import File
from stepwire.core.options import parse_value
from stepwire.core.outcome import MASK_KEY, Info
from stepwire.core.validation import Fields
from stepwire.errors import EnvironmentFailedError, InvalidInputError
from stepwire.net.channels import split_address
from stepwire.net.security import Security


class RpcSettings(Fields):
    token_file: str = ""
    """Holds the bearer token that is meant for this server."""
    timeout: Annotated[float, Field(gt=0)] = 15.0
    """Seconds for each request."""


def factory_at(target: str) -> Callable[[], "DmEnvRpcEnv"]:
    """From HOST:PORT?SETTING=VALUE&...

    A setting is CreateWorld's, unless it starts with "join." (JoinWorld's) or "rpc." (ours).
    """
    address, _, query = target.partition("?")
    host, _ = split_address(address)
    create = {key: parse_value(value) for key, value in parse_qsl(query)}
    join, rpc = _take(create, "join."), RpcSettings.parse(_take(create, "rpc."), "rpc setting")
    endpoint = Endpoint(address, rpc.timeout, rpc.token_file and _token(rpc.token_file, host))

    def factory() -> DmEnvRpcEnv:
        """A world on a dm_env_rpc server."""
        return DmEnvRpcEnv(endpoint, create, join)

    return factory


def _take(settings: Info, prefix: str) -> Info:
    keys = [key for key in settings if key.startswith(prefix)]
    return {key.removeprefix(prefix): settings.pop(key) for key in keys}


def _token(path: str, host: str) -> str:
    security, token = Security.from_environment(), File.read(path).text().strip()
    if not re.fullmatch("[!-~]+", token):
        raise InvalidInputError(f"{path} must hold a token: ASCII characters, and no spaces")
    if not (security.tls_ca or security.is_private(host)):
        raise InvalidInputError(
            f"the token would reach {host} in clear: set STEPWIRE_TLS_CA or, on a private "
            f"network, STEPWIRE_TRUSTED_HOSTS={host}"
        )
    return token


class DmEnvRpcEnv(gymnasium.Env[Any, Any]):
    """Both spaces are Dicts by tensor name, or the one tensor itself where there is only one.

    An episode that ends with a discount of 0 has terminated; any other ending is a truncation.
    """

    def __init__(self, endpoint: Endpoint, create: Info, join: Info) -> None:
        with ExitStack() as stack:
            self._link = link = Connection(endpoint)
            stack.callback(link.close)
            world = dm_env_adaptor.create_world(link, create)
            stack.callback(self._tidy, dm_env_rpc_pb2.DestroyWorldRequest(world_name=world))
            self._env = dm_env_adaptor.join_world(link, world, join, nested_tensors=False)
            stack.callback(self._tidy, dm_env_rpc_pb2.LeaveWorldRequest())
            self._actions = dict(sorted(self._env.action_spec().items()))
            seen = {k: spec for k, spec in self._env.observation_spec().items() if k != MASK_KEY}
            self.observation_space, self.action_space = _space(seen), _space(self._actions)
            self._resources = stack.pop_all()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        return self._view(self._env.reset().observation)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        named = action if len(self._actions) > 1 else dict.fromkeys(self._actions, action)
        tensors = {key: np.asarray(named[key], it.dtype) for key, it in self._actions.items()}
        result = self._env.step(tensors)
        observation, info = self._view(result.observation)
        terminated = bool(result.last() and not result.discount)
        truncated = result.last() and not terminated
        return observation, float(result.reward or 0), terminated, truncated, info

    def close(self) -> None:
        self._resources.close()

    def _tidy(self, request: Any) -> None:
        """One timeout may be a full server. After two, the other copies do not each wait too."""
        if not self._link.failure and self._link.endpoint.timeouts < 2:
            with suppress(EnvironmentFailedError):
                self._link.send(request)

    def _view(self, tensors: Info) -> tuple[Any, Info]:
        info = {MASK_KEY: tensors.pop(MASK_KEY)} if MASK_KEY in tensors else {}
        return tensors if len(tensors) > 1 else next(iter(tensors.values())), info


def _space(specs: Info) -> spaces.Space[Any]:
    parts = {name: space_of(spec) for name, spec in sorted(specs.items())}
    return next(iter(parts.values())) if len(parts) == 1 else spaces.Dict(parts)
