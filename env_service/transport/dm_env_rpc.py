"""Serves DeepMind's dm_env_rpc protocol. It needs the extra dm-env-rpc.

A joined world is a session of one copy, under all the same limits.
"""

import secrets
import threading
from collections.abc import Iterator
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc
from dm_env_rpc.v1.tensor_utils import pack_tensor
from google.rpc import status_pb2

from env_service.adapters.dm_env_rpc.specs import leaf_specs, leaf_type, tensor_spec, unpack
from env_service.runtime.service import Service
from env_service.transport.in_process import InProcessTransport
from stepwire import StepwireError
from stepwire.client.service import Service as Client
from stepwire.core.files import File
from stepwire.core.outcome import MASK_KEY, Info
from stepwire.errors import InvalidInputError, LimitError, NotFoundError, NotReadyError
from stepwire.gymnasium_env import ServedEnv
from stepwire.net.listener import Listener
from stepwire.wire.status import as_status, code_of

_MAX_WORLDS = 1024
_MAX_SETTING_BYTES = 1 << 20


class World:
    """What CreateWorld makes: an environment's name and options, and a count of ResetWorlds."""

    def __init__(self, name: str, options: Info) -> None:
        self.name, self.options, self.resets = name, options, 0


class JoinedWorld:
    """One connection's own copy of a world, stepped by dm_env_rpc's rules."""

    def __init__(self, world: World, client: Client, settings: Info) -> None:
        self.world, self._resets = world, world.resets
        self.restart(settings)
        self.env = ServedEnv(client, world.name, world.options)
        description = self.env.description
        observed = leaf_specs(description.observations)
        observed += [tensor_spec("reward", np.float64), tensor_spec("discount", np.float64)]
        if description.has_masks:
            observed.append(tensor_spec(MASK_KEY, np.int8, (description.mask_width,)))
        self.specs = dm.ActionObservationSpecs(
            actions=dict(enumerate(leaf_specs(description.actions), start=1)),
            observations=dict(enumerate(observed, start=1)),
        )

    def restart(self, settings: Info) -> None:
        """The next step starts an episode. The only setting is `seed`."""
        if set(settings) - {"seed"} or not isinstance(settings.get("seed", 0), int):
            raise InvalidInputError("the only setting here is seed, a whole number")
        self._running, self._seed = False, settings.get("seed")

    def step(self, request: Any) -> Any:
        for uid in set(request.requested_observations) - set(self.specs.observations):
            raise InvalidInputError(f"there is no observation {uid}")
        reward, terminated, truncated = 0.0, False, False
        if self._running and self._resets == self.world.resets:
            action = self._action(request.actions)
            observation, reward, terminated, truncated, info = self.env.step(action)
        else:
            (observation, info), self._seed = self.env.reset(seed=self._seed), None
            truncated, self._resets = self._running, self.world.resets
        self._running = not (terminated or truncated)
        layout = self.env.description.observations
        parts = zip(layout.leaves, layout.split(observation), strict=True)
        values = [part.astype(leaf_type(leaf)) for leaf, part in parts]
        values += [np.array(reward), np.array(1.0 - terminated), info.get(MASK_KEY, 0)]
        state = "RUNNING" if self._running else "TERMINATED" if terminated else "INTERRUPTED"
        tensors = {uid: pack_tensor(values[uid - 1]) for uid in request.requested_observations}
        return dm.StepResponse(state=state, observations=tensors)

    def _action(self, tensors: Any) -> Any:
        """The action in these tensors. All are required, since no default is safe."""
        layout = self.env.description.actions
        if set(tensors) != set(self.specs.actions):
            raise InvalidInputError(
                f"actions {sorted(self.specs.actions)} are required, not {sorted(tensors)[:99]}"
            )
        batch = []
        for uid, leaf in enumerate(layout.leaves, start=1):
            value, dtype = unpack(tensors[uid], leaf.size), leaf_type(leaf)
            if (value.dtype, value.shape) != (dtype, leaf.shape):
                raise InvalidInputError(f"{leaf.name} must be {dtype} of shape {leaf.shape}")
            batch.append(leaf.pack(value, 1))
            leaf.check(batch[-1], bounded=True)
        return layout.unstack(batch)[0]


def add_to(listener: Listener, service: Service) -> str:
    """Serve dm_env_rpc on this listener. Returns the name of its gRPC service."""
    servicer = Servicer(listener, service)
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(servicer, listener.grpc)
    return str(dm.DESCRIPTOR.services_by_name["Environment"].full_name)


class Servicer(dm_env_rpc_pb2_grpc.EnvironmentServicer):  # type: ignore[misc]
    """dm_env_rpc's Environment service. A connection joins one world at a time."""

    def __init__(self, listener: Listener, service: Service) -> None:
        self._streams, self._service = listener.streams, service
        self._worlds: dict[str, World] = {}
        self._lock = threading.Lock()

    def Process(self, requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:  # noqa: N802
        joined = None
        with as_status(context), self._streams:
            try:
                for request in requests:
                    kind = request.WhichOneof("payload") or "extension"
                    try:
                        joined, answer = self._answer(kind, getattr(request, kind), joined, context)
                    except StepwireError as error:
                        kind = "error"
                        answer = status_pb2.Status(code=code_of(error), message=str(error))
                    yield dm.EnvironmentResponse(**{kind: answer})
            finally:
                if joined:
                    joined.env.close()

    def _answer(
        self, kind: str, request: Any, joined: JoinedWorld | None, context: grpc.ServicerContext
    ) -> tuple[JoinedWorld | None, Any]:
        match kind:
            case "step" if joined:
                return joined, joined.step(request)
            case "reset" if joined:
                joined.restart(_settings(request))
                return joined, {"specs": joined.specs}
            case "step" | "reset":
                raise NotReadyError("join a world first")
            case "create_world":
                return joined, {"world_name": self._create(request)}
            case "join_world":
                if joined:
                    raise NotReadyError("leave the world that you have joined first")
                client = Client(InProcessTransport(self._service, context.is_active))
                joined = JoinedWorld(self._world(request), client, _settings(request))
                return joined, {"specs": joined.specs}
            case "leave_world":
                if joined:
                    joined.env.close()
                return None, {}
            case "reset_world":
                self._world(request).resets += 1
                return joined, {}
            case "destroy_world":
                if self._world(request) is (joined and joined.world):
                    raise NotReadyError("leave the world before destroying it")
                self._worlds.pop(request.world_name, None)
                return joined, {}
        raise InvalidInputError("this service has no extensions")

    def _create(self, request: Any) -> str:
        options = _settings(request)
        if not isinstance(name := options.pop("environment", None), str):
            raise InvalidInputError('the setting "environment" must name the environment')
        with Client(InProcessTransport(self._service)) as client:
            for option in client.listings(name)[0].options:
                if option.is_file and option.name in options:  # the text itself, never a path
                    options[option.name] = File(option.name, str(options[option.name]).encode())
            client.describe(name, options)
        with self._lock:
            if len(self._worlds) >= _MAX_WORLDS:
                raise LimitError(f"there are {_MAX_WORLDS} worlds already; destroy one")
            self._worlds[key := secrets.token_urlsafe(12)] = World(name, options)
        return key

    def _world(self, request: Any) -> World:
        if not (world := self._worlds.get(request.world_name)):
            raise NotFoundError(f"there is no world {request.world_name[:100]!r}")
        return world


def _settings(request: Any) -> Info:
    if request.ByteSize() > _MAX_SETTING_BYTES:
        raise LimitError(f"settings can take {_MAX_SETTING_BYTES:,} bytes at most")
    return {key: unpack(tensor, 1).tolist() for key, tensor in request.settings.items()}
