"""The server interceptor that checks the bearer token, and handles unparsable requests."""

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health

from stepwire.errors import InvalidInputError
from stepwire.net.security import Security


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
