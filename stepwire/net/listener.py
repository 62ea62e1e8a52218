"""A gRPC server as every Stepwire service has it: TLS, a token, health checks and reflection."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from stepwire.errors import InvalidInputError, LimitError
from stepwire.net.allocator import keep_large_buffers
from stepwire.net.auth import AuthInterceptor
from stepwire.net.channels import SERVER_OPTIONS, split_address
from stepwire.net.security import Security

_SPARE_CALLS = 1024  # at once, beyond the streams; any more are refused


class StreamLimit:
    """Limits how many streams run at once, since each holds a thread until it ends."""

    def __init__(self, streams: int) -> None:
        self._room = threading.BoundedSemaphore(streams)

    def __enter__(self) -> None:
        if not self._room.acquire(blocking=False):
            raise LimitError("the service is full: it has no room for another stream")

    def __exit__(self, *_: object) -> None:
        self._room.release()


class Listener:
    """A gRPC server bound to its port. Add servicers to `grpc`, then `start`."""

    def __init__(self, address: str, streams: int, security: Security | None = None) -> None:
        host, _ = split_address(address)
        self.security = (security or Security.from_environment()).for_listening(host)
        self.streams = StreamLimit(streams)
        keep_large_buffers()
        # A thread for every call, made on demand: stalled calls cannot then hold up a health check.
        self._threads = ThreadPoolExecutor(streams + _SPARE_CALLS, thread_name_prefix="call")
        self.grpc = grpc.server(
            self._threads,
            interceptors=[AuthInterceptor(self.security)],
            options=list(SERVER_OPTIONS.items()),
            maximum_concurrent_rpcs=streams + _SPARE_CALLS,
        )
        try:
            port = self.grpc.add_secure_port(address, self.security.server_credentials())
        except RuntimeError:
            raise InvalidInputError(
                f"cannot listen on {address}: the port is in use, or the host is not this machine"
            ) from None
        self.address = f"{host}:{port}"
        self._health = health.HealthServicer()

    def start(self, *services: str) -> None:
        for name in services:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        names = *services, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(names, self.grpc)
        self.grpc.start()

    def stop(self, grace: float | None = None) -> None:
        self._health.enter_graceful_shutdown()
        self.grpc.stop(grace).wait()

    def join(self, timeout: float) -> bool:
        """After `stop`: wait for the handlers to return, and say whether they all did."""
        waiter = threading.Thread(target=self._threads.shutdown, daemon=True)
        waiter.start()
        waiter.join(timeout)
        return not waiter.is_alive()
