"""A gRPC server as every Stepwire service has it: TLS, a token, health checks and reflection."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from stepwire.errors import InvalidInputError, LimitError
from stepwire.net.allocator import keep_large_buffers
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


class AuthInterceptor(grpc.ServerInterceptor):
    """Demands the token on all calls but health checks, which an orchestrator makes."""

    def __init__(self, security: Security) -> None:
        self._security, self._wrap = security, cache(_defer_parse_errors)

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        if self._security.token and not details.method.startswith(f"/{health.SERVICE_NAME}/"):
            header = dict(details.invocation_metadata).get("authorization", "")
            scheme, _, token = header.partition(" ")
            if not (scheme.lower() == "bearer" and self._security.admits(token)):
                cause = "the token is wrong" if token else "this service needs a token"
                message = f"{cause}: set STEPWIRE_TOKEN_FILE to its own"
                return grpc.stream_stream_rpc_method_handler(
                    lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, message)
                )
        handler = continuation(details)
        return handler and self._wrap(handler)


def _defer_parse_errors(handler: Any) -> Any:
    """The same handler, except that a request's parse error is raised inside the method.

    When a parser raises, grpcio sends two statuses and waits for ever on the second. That call's
    memory is never freed, and the server can never stop.
    """

    def parse(data: bytes) -> Any:
        try:
            return handler.request_deserializer(data)
        except DecodeError:
            return _UnparsableRequest()

    streaming = handler.request_streaming, handler.response_streaming
    kind = "_".join("stream" if each else "unary" for each in streaming)
    make_handler = getattr(grpc, f"{kind}_rpc_method_handler")
    return make_handler(getattr(handler, kind), parse, handler.response_serializer)


class _UnparsableRequest:
    def __getattr__(self, _: str) -> NoReturn:
        raise InvalidInputError("the request is not this method's protobuf message")
