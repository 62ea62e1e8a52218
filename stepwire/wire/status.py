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
    """A unary handler that needs no context, with its errors as statuses."""

    def answer(self: Any, request: Request, context: grpc.ServicerContext) -> Response:
        try:
            return handler(self, request)
        except StepwireError:
            with as_status(context):
                raise

    return answer


def code_of(error: StepwireError) -> int:
    """Its status as a number, for messages that carry one."""
    return grpc.StatusCode[error.status].value[0]


def as_error(code: grpc.StatusCode, details: str, address: str) -> StepwireError:
    """On a client: the error that a call's status stands for."""
    status = code.name
    cut = status == "CANCELLED" or (status == "UNKNOWN" and details.startswith("Stream removed"))
    if cut or status == UnreachableError.status:
        cause = details.rpartition("last error: ")[2].removeprefix("UNKNOWN: ")
        return UnreachableError(f"cannot reach the service at {address} ({cause})")
    if status == DeadlineError.status:
        return DeadlineError(f"the service at {address} did not answer in time")
    for kind in StepwireError.__subclasses__():
        if kind.status == status != StepwireError.status:
            return kind(details)
    return StepwireError(f"the service at {address} answered {status}: {details}")
