"""A world on someone's dm_env_rpc server, as a `gymnasium.Env`."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from urllib.parse import parse_qsl

import gymnasium
import numpy as np
from dm_env_rpc.v1 import connection, dm_env_adaptor, dm_env_rpc_pb2
from gymnasium import spaces

from env_service.dm.specs import space_of
from stepwire.channels import Channel, split_address
from stepwire.flags import parse_value
from stepwire.outcome import MASK_KEY, Info


def factory_at(target: str) -> Callable[[], "DmEnvRpcEnv"]:
    """From HOST:PORT?SETTING=VALUE&..., where a setting that starts with "join." is JoinWorld's."""
    address, _, query = target.partition("?")
    split_address(address)
    create = {key: parse_value(value) for key, value in parse_qsl(query)}
    joining = [key for key in create if key.startswith("join.")]
    join = {key.removeprefix("join."): create.pop(key) for key in joining}

    def factory() -> DmEnvRpcEnv:
        """A world on a dm_env_rpc server."""
        return DmEnvRpcEnv(address, create, join)

    return factory


class DmEnvRpcEnv(gymnasium.Env[Any, Any]):
    """Both spaces are Dicts by tensor name, or the one tensor itself where there is only one.

    An episode that ends with a discount of 0 has terminated; any other ending is a truncation.
    """

    def __init__(self, address: str, create: Info | None = None, join: Info | None = None) -> None:
        with ExitStack() as stack:
            self._channel = channel = Channel(address, foreign=True)
            stack.callback(channel.close)
            link = stack.enter_context(connection.Connection(channel.grpc, channel.metadata))
            with channel.calling():
                world = dm_env_adaptor.create_world(link, create or {})
            stack.callback(link.send, dm_env_rpc_pb2.DestroyWorldRequest(world_name=world))
            self._env = dm_env_adaptor.join_world(link, world, join or {}, nested_tensors=False)
            stack.callback(self._env.close)
            self._actions = dict(sorted(self._env.action_spec().items()))
            seen = {k: spec for k, spec in self._env.observation_spec().items() if k != MASK_KEY}
            self.observation_space, self.action_space = _space(seen), _space(self._actions)
            self._resources = stack.pop_all()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        with self._channel.calling():
            return self._view(self._env.reset().observation)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        named = action if len(self._actions) > 1 else dict.fromkeys(self._actions, action)
        tensors = {key: np.asarray(named[key], it.dtype) for key, it in self._actions.items()}
        with self._channel.calling():
            result = self._env.step(tensors)
        observation, info = self._view(result.observation)
        terminated = bool(result.last() and not result.discount)
        truncated = result.last() and not terminated
        return observation, float(result.reward or 0), terminated, truncated, info

    def close(self) -> None:
        self._resources.close()

    def _view(self, tensors: Info) -> tuple[Any, Info]:
        info = {MASK_KEY: tensors.pop(MASK_KEY)} if MASK_KEY in tensors else {}
        return tensors if len(tensors) > 1 else next(iter(tensors.values())), info


def _space(specs: Info) -> spaces.Space[Any]:
    parts = {name: space_of(spec) for name, spec in sorted(specs.items())}
    return next(iter(parts.values())) if len(parts) == 1 else spaces.Dict(parts)
