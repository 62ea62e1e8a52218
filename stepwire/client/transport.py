"""The interfaces through which a client sends messages, and a link that reconnects."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from google.protobuf.message import Message

from stepwire.errors import DeadlineError, UnreachableError
from stepwire.v1 import environment_pb2 as pb

_POLL_SECONDS = 0.05


class Link(Protocol):
    """Carries one session's requests, one at a time. `send` does not wait for the answer."""

    def send(self, request: pb.SessionRequest) -> None: ...
    def receive(self, timeout: float) -> pb.SessionResponse: ...
    def close(self) -> None: ...


class Transport(Protocol):
    """The calls of environment.proto. Failures are raised as `StepwireError`."""

    lease_seconds: float

    def call(self, kind: str, request: Message) -> Iterator[Any]:
        """Make a list, describe, model, operate or heartbeat call, and give its responses."""

    def link(self, session_id: str, copies: int) -> Link: ...
    def close(self) -> None: ...


class Stream(Protocol):
    """One Session call. `close` may come from any thread, and makes `get` raise."""

    def put(self, request: pb.SessionRequest) -> None: ...
    def get(self) -> pb.SessionResponse: ...
    def close(self) -> None: ...


class ReconnectingLink:
    """Resends an unanswered request on a new stream, for up to `reconnect_timeout` seconds."""

    def __init__(
        self, connect: Callable[[], Stream], session_id: str, address: str, reconnect_timeout: float
    ) -> None:
        self._connect, self._session_id = connect, session_id
        self._address, self._reconnect_timeout = address, reconnect_timeout
        self._stream: Stream | None = None
        self._deadline = math.inf
        self._closed = threading.Event()
        threading.Thread(target=self._enforce_deadline, name="deadline", daemon=True).start()

    def send(self, request: pb.SessionRequest) -> None:
        self._unanswered = request
        if self._stream is None:
            request.session_id = self._session_id
            self._stream = self._connect()
        self._stream.put(request)

    def receive(self, timeout: float) -> pb.SessionResponse:
        give_up = math.inf
        self._deadline = deadline = time.monotonic() + timeout
        try:
            while True:
                assert self._stream
                try:
                    return self._stream.get()
                except UnreachableError:
                    self._stream.close()
                    self._stream = None
                    if (now := time.monotonic()) >= deadline:
                        cause = f"{self._address} did not answer within {timeout:g} s"
                        raise DeadlineError(cause) from None
                    if now >= give_up or not self._reconnect_timeout:
                        raise
                if give_up < math.inf:
                    time.sleep(_POLL_SECONDS)
                give_up = min(give_up, now + self._reconnect_timeout)
                self.send(self._unanswered)
        finally:
            self._deadline = math.inf

    def close(self) -> None:
        self._closed.set()
        if self._stream:
            self._stream.close()

    def _enforce_deadline(self) -> None:
        """A stream has no deadline for one message, so close it when a response is overdue."""
        while not self._closed.wait(_POLL_SECONDS):
            if time.monotonic() >= self._deadline and (stream := self._stream):
                stream.close()
