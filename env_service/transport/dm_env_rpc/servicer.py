"""Serves dm_env_rpc. A joined world is a session of one copy, under all the same limits."""

import secrets
import threading
from collections.abc import Iterator
from typing import Any

import grpc
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc
from google.rpc import status_pb2

from env_service.adapters.dm_env_rpc.specs import unpack
from env_service.runtime.service import Service
from env_service.transport.dm_env_rpc.world import JoinedWorld, World
from env_service.transport.in_process import InProcessTransport
from stepwire import StepwireError
from stepwire.client.service import Service as Client
from stepwire.core.files import File
from stepwire.core.outcome import Info
from stepwire.errors import InvalidInputError, LimitError, NotFoundError, NotReadyError
from stepwire.net.listener import Listener
from stepwire.wire.status import as_status, code_of

_MAX_WORLDS = 1024
_MAX_SETTING_BYTES = 1 << 20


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

    def Process(self, requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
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
