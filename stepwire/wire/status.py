"""Errors as gRPC statuses, and back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import grpc

from stepwire.errors import DeadlineError, StepwireError, UnreachableError

CODES = {code.value[0]: code for code in grpc.StatusCode}
_LONGEST_MESSAGE = 600  # characters; gRPC may drop a status whose encoding passes 8 KiB

Request = TypeVar("Request")
Response = TypeVar("Response")


@contextmanager
def as_status(context: grpc.ServicerContext) -> Iterator[None]:
    """On a server: end the call with the status of any error raised inside."""
    try:
        yield
    except StepwireError as error:
        context.abort(grpc.StatusCode[error.status], str(error)[:_LONGEST_MESSAGE])


def answering(
    handler: Callable[[Any, Request], Response],
) -> Callable[[Any, Request, Any], Response]:
    """Decorate a unary method that takes no context, so that its errors become statuses."""

    def answer(self: Any, request: Request, context: grpc.ServicerContext) -> Response:
        with as_status(context):
            return handler(self, request)

    return answer


def code_of(error: StepwireError) -> int:
    """The error's status code as a number, for messages that carry one."""
    return grpc.StatusCode[error.status].value[0]


def as_error(code: grpc.StatusCode, details: str, address: str) -> StepwireError:
    """On a client: the error that a call's status stands for."""
    status = code.name
    stream_removed = status == "UNKNOWN" and details.startswith("Stream removed")
    if stream_removed or status in ("CANCELLED", UnreachableError.status):
        cause = details.rpartition("last error: ")[2].removeprefix("UNKNOWN: ")
        return UnreachableError(f"cannot reach the service at {address} ({cause})")
    if status == DeadlineError.status:
        return DeadlineError(f"the service at {address} did not answer in time")
    for kind in StepwireError.__subclasses__():
        if kind.status == status != StepwireError.status:
            return kind(details)
    return StepwireError(f"the service at {address} answered {status}: {details}")
