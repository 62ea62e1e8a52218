"""What every gRPC call passes before it reaches its handler."""

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health

from stepwire.errors import InvalidInputError
from stepwire.net.security import Security


class AuthInterceptor(grpc.ServerInterceptor):
    """Health checks need no token, so that an orchestrator can make them."""

    def __init__(self, security: Security) -> None:
        self._security, self._mended = security, cache(_never_failing_to_parse)

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        if self._security.token and not details.method.startswith(f"/{health.SERVICE_NAME}/"):
            header = dict(details.invocation_metadata).get("authorization", "")
            scheme, _, token = header.partition(" ")
            if not (scheme.lower() == "bearer" and self._security.admits(token)):
                return _refusal("the token is wrong" if token else "this service needs a token")
        handler = continuation(details)
        return handler and self._mended(handler)


def _refusal(cause: str) -> Any:
    message = f"{cause}: set STEPWIRE_TOKEN_FILE to its own"
    return grpc.stream_stream_rpc_method_handler(
        lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, message)
    )


def _never_failing_to_parse(handler: Any) -> Any:
    """When a parser raises, grpcio sends two statuses and waits for ever on the second. That call's
    memory is never freed, and the server can never stop. So the error waits for the handler.
    """

    def parse(data: bytes) -> Any:
        try:
            return handler.request_deserializer(data)
        except DecodeError:
            return _Garbled()

    return handler._replace(request_deserializer=parse)


class _Garbled:
    def __getattr__(self, _: str) -> NoReturn:
        raise InvalidInputError("the request is not this method's protobuf message")
