"""A world on someone's dm_env_rpc server, as a `gymnasium.Env`."""

import math
import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Annotated, Any
from urllib.parse import parse_qsl

import grpc
import gymnasium
import numpy as np
from dm_env_rpc.v1 import dm_env_adaptor, dm_env_rpc_pb2, dm_env_rpc_pb2_grpc, message_utils
from gymnasium import spaces
from pydantic import Field

from env_service.adapters.dm_env_rpc.specs import space_of
from stepwire.core.files import File
from stepwire.core.options import parse_value
from stepwire.core.outcome import MASK_KEY, Info
from stepwire.core.validation import Fields
from stepwire.errors import EnvironmentFailedError, InvalidInputError
from stepwire.net.channels import Channel, split_address
from stepwire.net.security import Security

_WATCH_SECONDS = 0.1


class RpcSettings(Fields):
    """The settings that start with "rpc.", which the server never sees."""

    token_file: str = ""
    """Holds the bearer token that is meant for this server."""
    timeout: Annotated[float, Field(gt=0)] = 15.0
    """Seconds for each request."""


def factory_at(target: str) -> Callable[[], "DmEnvRpcEnv"]:
    """A callable that makes the environment at HOST:PORT?SETTING=VALUE&...

    A setting is CreateWorld's, unless it starts with "join." (JoinWorld's) or "rpc." (ours).
    """
    address, _, query = target.partition("?")
    host, _ = split_address(address)
    create = {key: parse_value(value) for key, value in parse_qsl(query)}
    join = _pop_prefixed(create, "join.")
    rpc = RpcSettings.parse(_pop_prefixed(create, "rpc."), "rpc setting")
    endpoint = Endpoint(address, rpc.timeout, rpc.token_file and _token(rpc.token_file, host))

    def factory() -> DmEnvRpcEnv:
        """A world on a dm_env_rpc server."""
        return DmEnvRpcEnv(endpoint, create, join)

    return factory


def _pop_prefixed(settings: Info, prefix: str) -> Info:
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


@dataclass
class Endpoint:
    """A server's address and settings, shared by all the connections to it."""

    address: str
    timeout: float
    token: str = ""
    timeouts: int = 0
    """Requests in a row that it has not answered in time."""


class Connection:
    """A connection for `dm_env_adaptor`. After one failure, every request fails at once."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.failure = endpoint, ""
        security = replace(Security.from_environment(), token="", token_file="")
        self._channel = Channel(endpoint.address, security, foreign=True)
        self._requests = SimpleQueue[Any]()
        metadata = [("authorization", f"Bearer {endpoint.token}")] if endpoint.token else []
        stub = dm_env_rpc_pb2_grpc.EnvironmentStub(self._channel.grpc)
        self._call = stub.Process(iter(self._requests.get, None), metadata=metadata)
        self._deadline, self._closed = math.inf, threading.Event()
        threading.Thread(target=self._watch, name="deadline", daemon=True).start()

    def send(self, request: Any) -> Any:
        message, kind = message_utils.pack_environment_request(request)
        if not self.failure and (response := self._exchange(message, kind)) is not None:
            return message_utils.unpack_environment_response(response, kind)
        address = self.endpoint.address
        raise EnvironmentFailedError(f"the dm_env_rpc server at {address} {self.failure}")

    def close(self) -> None:
        self._closed.set()
        self._requests.put(None)
        self._channel.close()

    def _exchange(self, message: Any, kind: str) -> Any:
        self._deadline = deadline = time.monotonic() + self.endpoint.timeout
        self._requests.put(message)
        try:
            response, self.endpoint.timeouts = next(self._call), 0
            return response
        except StopIteration:
            self.failure = "ended the connection"
        except grpc.RpcError as error:
            self.failure = f"failed with {error.code().name}: {error.details()}"
            if time.monotonic() >= deadline:
                self.endpoint.timeouts += 1
                self.failure = (
                    f"did not answer {kind} within {self.endpoint.timeout:g} s: it is stuck, has "
                    "no thread for another copy, or needs a longer rpc.timeout"
                )
        finally:
            self._deadline = math.inf
        return None

    def _watch(self) -> None:
        """A stream has no deadline for one message, so cancel it when a response is overdue."""
        while not self._closed.wait(_WATCH_SECONDS):
            if time.monotonic() >= self._deadline:
                self._call.cancel()


class DmEnvRpcEnv(gymnasium.Env[Any, Any]):
    """A world on a dm_env_rpc server. A space is a Dict by tensor name, unless it has one tensor.

    An episode that ends with a discount of 0 has terminated; any other ending is a truncation.
    """

    def __init__(self, endpoint: Endpoint, create: Info, join: Info) -> None:
        with ExitStack() as stack:
            self._connection = connection = Connection(endpoint)
            stack.callback(connection.close)
            world = dm_env_adaptor.create_world(connection, create)
            stack.callback(self._send_cleanup, dm_env_rpc_pb2.DestroyWorldRequest(world_name=world))
            self._env = dm_env_adaptor.join_world(connection, world, join, nested_tensors=False)
            stack.callback(self._send_cleanup, dm_env_rpc_pb2.LeaveWorldRequest())
            self._actions = dict(sorted(self._env.action_spec().items()))
            observed = dict(self._env.observation_spec())
            observed.pop(MASK_KEY, None)
            self.observation_space, self.action_space = _space(observed), _space(self._actions)
            self._resources = stack.pop_all()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        return self._split_mask(self._env.reset().observation)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        named = action if len(self._actions) > 1 else dict.fromkeys(self._actions, action)
        tensors = {key: np.asarray(named[key], spec.dtype) for key, spec in self._actions.items()}
        result = self._env.step(tensors)
        observation, info = self._split_mask(result.observation)
        terminated = bool(result.last() and not result.discount)
        truncated = result.last() and not terminated
        return observation, float(result.reward or 0), terminated, truncated, info

    def close(self) -> None:
        self._resources.close()

    def _send_cleanup(self, request: Any) -> None:
        """Skipped after two timeouts in a row, lest every copy wait. One may be a full server."""
        if not self._connection.failure and self._connection.endpoint.timeouts < 2:
            with suppress(EnvironmentFailedError):
                self._connection.send(request)

    def _split_mask(self, tensors: Info) -> tuple[Any, Info]:
        info = {MASK_KEY: tensors.pop(MASK_KEY)} if MASK_KEY in tensors else {}
        return tensors if len(tensors) > 1 else next(iter(tensors.values())), info


def _space(specs: Info) -> spaces.Space[Any]:
    parts = {name: space_of(spec) for name, spec in sorted(specs.items())}
    return next(iter(parts.values())) if len(parts) == 1 else spaces.Dict(parts)
