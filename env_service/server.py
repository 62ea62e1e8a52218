"""The environment service on a port, with health checks and reflection."""

import logging
import signal
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from env_service.adapters.factories import Factory
from env_service.service import Service
from env_service.servicer import Servicer
from env_service.sessions import MAX_SESSIONS
from stepwire.channels import bind_server
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import add_EnvironmentServiceServicer_to_server

DEFAULT_ADDRESS = "127.0.0.1:50051"
_NAME = pb.DESCRIPTOR.services_by_name["EnvironmentService"].full_name
_SPARE_THREADS = 16  # for health checks and short calls, however many streams are open


class Server:
    """A service that runs in background threads until it is stopped. See `serve`."""

    def __init__(
        self,
        environments: Mapping[str, Factory] | None = None,
        listen: str = DEFAULT_ADDRESS,
        max_sessions: int = MAX_SESSIONS,
    ) -> None:
        self.service = Service(environments or {}, max_sessions)
        max_streams = 2 * max_sessions  # a session's new stream may come before its old one dies
        self._server, self.address = bind_server(listen, max_streams + _SPARE_THREADS)
        add_EnvironmentServiceServicer_to_server(Servicer(self.service, max_streams), self._server)
        self._health = health.HealthServicer()
        self._health.set(_NAME, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = _NAME, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(names, self._server)
        self._server.start()

    def stop(self) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(grace=None).wait()
        self.service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def serve(
    environments: Mapping[str, Factory] | None = None,
    listen: str = DEFAULT_ADDRESS,
    max_sessions: int = MAX_SESSIONS,
) -> None:
    """Serve the built-in environments and your own, until Ctrl-C or SIGTERM.

    `environments` maps a name to a callable that returns a `gymnasium.Env` or `VectorEnv`.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Server(environments, listen, max_sessions) as server, suppress(KeyboardInterrupt):
        print(f"listening on {server.address}", file=sys.stderr, flush=True)
        threading.Event().wait()
