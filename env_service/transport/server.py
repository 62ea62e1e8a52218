"""Runs the environment service: listening on a port, dialling out, or both."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from env_service.registry import Environments
from env_service.runtime.service import Service
from env_service.runtime.sessions import MAX_SESSIONS
from env_service.runtime.threads import EnvThread
from env_service.transport.dial_out import Dialer
from env_service.transport.servicer import Servicer
from stepwire.core import process
from stepwire.core.process import log
from stepwire.errors import EnvironmentFailedError
from stepwire.net.listener import Listener
from stepwire.net.security import Security
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import add_EnvironmentServiceServicer_to_server

DEFAULT_ADDRESS = "127.0.0.1:50051"


class Server(AbstractContextManager["Server"]):
    """A service that runs in background threads until it is stopped. See `serve`.

    A `private` one has a single client, which started it, and so no operator and no dm_env_rpc.
    """

    def __init__(
        self,
        environments: Environments | None = None,
        listen: str = DEFAULT_ADDRESS,
        max_sessions: int = MAX_SESSIONS,
        security: Security | None = None,
        *,
        dial: str | None = None,
        text_options: bool = False,
        private: bool = False,
        main_thread: EnvThread | None = None,
    ) -> None:
        self.service = Service(
            environments or {}, max_sessions,
            private=private, text_options=text_options, main_thread=main_thread,
        )  # fmt: skip
        # A session's new stream may come before its old one dies.
        self._listener = listener = Listener(listen, 2 * max_sessions, security)
        self.address = listener.address
        if not private:
            self.service.addresses = [self.address, *filter(None, [dial])]
        servicer = Servicer(self.service, listener.streams)
        add_EnvironmentServiceServicer_to_server(servicer, listener.grpc)
        names = [pb.DESCRIPTOR.services_by_name["EnvironmentService"].full_name]
        if not private and find_spec("dm_env_rpc"):
            from env_service.transport.dm_env_rpc import add_to

            names.append(add_to(listener, self.service))
        listener.start(*names)

    def stop(self) -> None:
        self.service.stop_devices()
        self._listener.stop()
        self.service.close()

    def is_stuck(self) -> bool:
        """After `stop`: whether some call into an environment has still not returned."""
        return not self._listener.join(1.0)

    def __exit__(self, *_: object) -> None:
        self.stop()


def serve(
    environments: Environments | None = None,
    listen: str | None = None,
    max_sessions: int = MAX_SESSIONS,
    *,
    dial: str | None = None,
    metrics: str | None = None,
    security: Security | None = None,
    text_options: bool = False,
) -> None:
    """Serve the built-in environments and your own, until Ctrl-C or SIGTERM.

    `environments` maps a name to a callable that returns a `gymnasium.Env` or `VectorEnv`, to an
    instance, or to `module:factory`, which runs in worker processes. With `dial`, the service
    connects out to a learner, and listens only if `listen` is given too. `metrics` is a HOST:PORT
    for Prometheus. `text_options` lets clients put text in the options of a reset.
    """
    process.run_as_service()
    main, stack = EnvThread(), ExitStack()
    hosting: dict[str, Any] = {"text_options": text_options, "main_thread": main}
    server = service = None
    try:
        if listen or not dial:
            address = listen or DEFAULT_ADDRESS
            server = Server(environments, address, max_sessions, security, dial=dial, **hosting)
            service = stack.enter_context(server).service
            log.info("listening on %s", server.address)
        else:
            service = Service(environments or {}, max_sessions, **hosting)
            service.addresses = [dial]
            stack.callback(service.close)
        if metrics:
            from env_service.transport.metrics import serve_metrics  # slow to import

            stack.callback(serve_metrics(service, metrics, security).stop)
        run: Callable[[], object] = threading.Event().wait
        if dial:
            dialer = Dialer(service, dial, security)
            stack.callback(dialer.stop)
            log.info("dialling %s", dial)
            run = dialer.run
        stack.callback(service.stop_devices)  # before anything else is shut down
        main.serve_during(run)
    except KeyboardInterrupt:
        pass
    finally:
        with suppress(KeyboardInterrupt):
            main.serve_during(partial(_shut_down, stack, server, service))
    if failure := _unstopped(service):
        raise EnvironmentFailedError(failure)


def _shut_down(stack: ExitStack, server: Server | None, service: Service | None) -> None:
    stack.close()
    if server and server.is_stuck():  # Python would wait for that thread for ever
        failure = _unstopped(service)
        log.error(failure or "exiting, though a call into an environment has not returned")
        logging.shutdown()
        sys.stdout.flush()
        os._exit(1 if failure else 0)


def _unstopped(service: Service | None) -> str:
    moving = [guard for guard in service.guards.values() if guard.moving] if service else []
    hung = "stop() has not returned"
    return "; ".join(f"{guard.name} may be moving: {guard.failure or hung}" for guard in moving)
