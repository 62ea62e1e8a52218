"""Serves dm_env_rpc. A joined world is a session of one copy, under all the same limits."""

import math
import secrets
import threading
from collections.abc import Iterator
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc, tensor_utils
from google.rpc import status_pb2

from env_service.dm.specs import leaf_specs, leaf_type, tensor_spec
from env_service.local import LocalTransport
from env_service.service import Service
from stepwire.arrays import Array
from stepwire.client.service import Service as Client
from stepwire.errors import (
    InvalidInputError,
    LimitError,
    NotFoundError,
    NotReadyError,
    StepwireError,
)
from stepwire.faces import Lease, ServedEnv
from stepwire.files import File
from stepwire.listener import Listener
from stepwire.outcome import Info
from stepwire.wire.status import as_status

_MOST_WORLDS = 1024
_MOST_SETTING_BYTES = 1 << 20


def add_to(listener: Listener, service: Service) -> str:
    """Gives the name of the gRPC service."""
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(
        Servicer(listener, service), listener.grpc
    )
    return str(dm.DESCRIPTOR.services_by_name["Environment"].full_name)


class World:
    """A choice of environment. Everyone who joins it gets a copy of their own."""

    def __init__(self, name: str, options: Info) -> None:
        self.name, self.options, self.resets = name, options, 0


class Player:
    """One connection's copy of a world."""

    def __init__(self, world: World, client: Client, settings: Info) -> None:
        self.world, self._resets = world, world.resets
        self.restart(settings)
        self.env = ServedEnv(Lease(client, world.name, world.options, 1, None))
        description = self.env.description
        seen = leaf_specs(description.observations)
        seen += [tensor_spec("reward", np.float64), tensor_spec("discount", np.float64)]
        if description.has_masks:
            seen.append(tensor_spec("action_mask", np.int8, (description.mask_width,)))
        self.specs = dm.ActionObservationSpecs(
            actions=dict(enumerate(leaf_specs(description.actions), start=1)),
            observations=dict(enumerate(seen, start=1)),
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
        values += [np.array(reward), np.array(1.0 - terminated), info.get("action_mask", 0)]
        return dm.StepResponse(
            state="RUNNING" if self._running else "TERMINATED" if terminated else "INTERRUPTED",
            observations={
                uid: tensor_utils.pack_tensor(values[uid - 1])
                for uid in request.requested_observations
            },
        )

    def _action(self, tensors: Any) -> Any:
        """Every action is required: there is no safe value to assume for one that is left out."""
        layout = self.env.description.actions
        if set(tensors) != set(self.specs.actions):
            raise InvalidInputError(
                f"actions {sorted(self.specs.actions)} are required, not {sorted(tensors)[:99]}"
            )
        batch = []
        for uid, leaf in enumerate(layout.leaves, start=1):
            value = _unpack(tensors[uid], leaf.size)
            if (value.dtype, value.shape) != (leaf_type(leaf), leaf.shape):
                raise InvalidInputError(
                    f"{leaf.name} must be {leaf_type(leaf)} of shape {leaf.shape}"
                )
            batch.append(leaf.pack(value, 1))
        return layout.unstack(batch)[0]


class Servicer(dm_env_rpc_pb2_grpc.EnvironmentServicer):  # type: ignore[misc]
    def __init__(self, listener: Listener, service: Service) -> None:
        self._streams, self._service = listener.streams, service
        self._worlds: dict[str, World] = {}
        self._lock = threading.Lock()

    def Process(self, requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
        player = None
        with as_status(context), self._streams:
            try:
                for request in requests:
                    kind = request.WhichOneof("payload") or "extension"
                    try:
                        player, answer = self._answer(kind, getattr(request, kind), player)
                    except StepwireError as error:
                        code = grpc.StatusCode[error.status].value[0]
                        kind, answer = "error", status_pb2.Status(code=code, message=str(error))
                    yield dm.EnvironmentResponse(**{kind: answer})
            finally:
                if player:
                    player.env.close()

    def _answer(self, kind: str, request: Any, player: Player | None) -> tuple[Player | None, Any]:
        if kind in ("step", "reset") and not player:
            raise NotReadyError("join a world first")
        match kind:
            case "step" if player:
                return player, player.step(request)
            case "reset" if player:
                player.restart(_settings(request))
                return player, {"specs": player.specs}
            case "create_world":
                return player, {"world_name": self._create(request)}
            case "join_world":
                if player:
                    raise NotReadyError("leave the world that you have joined first")
                player = Player(self._world(request), self._client(), _settings(request))
                return player, {"specs": player.specs}
            case "leave_world":
                if player:
                    player.env.close()
                return None, {}
            case "reset_world":
                self._world(request).resets += 1
                return player, {}
            case "destroy_world":
                if self._world(request) is (player and player.world):
                    raise NotReadyError("leave the world before destroying it")
                self._worlds.pop(request.world_name, None)
                return player, {}
        raise InvalidInputError("this service has no extensions")

    def _create(self, request: Any) -> str:
        options = _settings(request)
        if not isinstance(name := options.pop("environment", None), str):
            raise InvalidInputError('the setting "environment" must name the environment')
        with self._client() as client:
            for option in client.listings(name)[0].options:
                if option.is_file and option.name in options:  # the text itself, never a path
                    options[option.name] = File(option.name, str(options[option.name]).encode())
            client.describe(name, options)
        with self._lock:
            if len(self._worlds) >= _MOST_WORLDS:
                raise LimitError(f"there are {_MOST_WORLDS} worlds already; destroy one")
            self._worlds[key := secrets.token_urlsafe(12)] = World(name, options)
        return key

    def _world(self, request: Any) -> World:
        if not (world := self._worlds.get(request.world_name)):
            raise NotFoundError(f"there is no world {request.world_name[:100]!r}")
        return world

    def _client(self) -> Client:
        return Client(LocalTransport(self._service))


def _settings(request: Any) -> Info:
    if request.ByteSize() > _MOST_SETTING_BYTES:
        raise LimitError(f"settings can take {_MOST_SETTING_BYTES:,} bytes at most")
    return {key: _unpack(tensor, 1).tolist() for key, tensor in request.settings.items()}


def _unpack(tensor: Any, most: int) -> Array:
    if math.prod(map(abs, tensor.shape[:64])) > most:  # one number can claim to fill any shape
        raise InvalidInputError(f"a tensor has the shape {tensor.shape[:64]}, which is too large")
    try:
        return np.asarray(tensor_utils.unpack_tensor(tensor))
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"a tensor is malformed: {error}") from None
