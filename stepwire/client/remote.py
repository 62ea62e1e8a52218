"""The transport over gRPC."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import grpc

from stepwire.channels import open_channel
from stepwire.errors import DeadlineError, EnvironmentFailedError, UnreachableError
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceStub
from stepwire.wire.status import as_error

_FIRST_CONTACT_SECONDS = 10.0
_BUILD_SECONDS = 300.0  # describing a large world means building it
_WATCH_SECONDS = 0.05


class RemoteTransport:
    """`patience` is how many seconds a session spends trying to mend a cut connection."""

    def __init__(self, address: str, patience: float) -> None:
        self.address, self.patience = address, patience
        self.lease_seconds = 2 * patience
        self._channel = open_channel(address)
        self.stub = EnvironmentServiceStub(self._channel)

    def list(self, request: pb.ListEnvironmentsRequest) -> pb.ListEnvironmentsResponse:
        with self._calling():
            return self.stub.ListEnvironments(request, timeout=_FIRST_CONTACT_SECONDS)

    def describe(self, choice: pb.Choice) -> pb.Description:
        request = pb.DescribeEnvironmentRequest(environment=choice)
        with self._calling():
            return self.stub.DescribeEnvironment(request, timeout=_BUILD_SECONDS).description

    def model(self, choice: pb.Choice) -> Iterator[pb.GetModelResponse]:
        request = pb.GetModelRequest(environment=choice)
        with self._calling():
            yield from self.stub.GetModel(request, timeout=_BUILD_SECONDS)

    def link(self, session_id: str, copies: int) -> "RemoteLink":
        return RemoteLink(self, session_id)

    def close(self) -> None:
        self._channel.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as failure:
            raise as_error(failure, self.address) from None


class RemoteLink:
    """A session's stream. If it is cut, the unanswered request is sent again on a new one."""

    def __init__(self, transport: RemoteTransport, session_id: str) -> None:
        self._transport, self._session_id = transport, session_id
        self._requests: SimpleQueue[pb.SessionRequest | None] = SimpleQueue()
        self._call: Any = None
        self._deadline = math.inf
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="deadline", daemon=True).start()

    def send(self, request: pb.SessionRequest) -> None:
        self._unanswered = request
        if self._call is None:
            request.session_id = self._session_id
            self._requests = SimpleQueue()
            self._call = self._transport.stub.Session(iter(self._requests.get, None))
        self._requests.put(request)

    def receive(self, timeout: float) -> pb.SessionResponse:
        address, give_up = self._transport.address, math.inf
        self._deadline = deadline = time.monotonic() + timeout
        try:
            while True:
                try:
                    return next(self._call)
                except StopIteration:
                    raise EnvironmentFailedError(f"{address} ended the session early") from None
                except grpc.RpcError as failure:
                    error, now = as_error(failure, address), time.monotonic()
                self._hang_up()
                if now >= deadline:
                    raise DeadlineError(f"{address} did not answer within {timeout:g} s")
                if not isinstance(error, UnreachableError) or now >= give_up:
                    raise error
                if give_up < math.inf:
                    time.sleep(_WATCH_SECONDS)
                give_up = min(give_up, now + self._transport.patience)
                self.send(self._unanswered)
        finally:
            self._deadline = math.inf

    def close(self) -> None:
        self._closed.set()
        self._hang_up()

    def _hang_up(self) -> None:
        call, self._call = self._call, None
        self._requests.put(None)
        if call is not None:
            call.cancel()

    def _watch(self) -> None:
        """A stream has no deadline for one message, so cancel it when a response is overdue."""
        while not self._closed.wait(_WATCH_SECONDS):
            if time.monotonic() >= self._deadline and (call := self._call):
                call.cancel()
