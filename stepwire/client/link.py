"""A session's link over a network. If it is cut, the unanswered request is sent again."""

import math
import threading
import time
from collections.abc import Callable
from typing import Protocol

from stepwire.errors import DeadlineError, UnreachableError
from stepwire.v1 import environment_pb2 as pb

_WATCH_SECONDS = 0.05


class Stream(Protocol):
    """One Session call. `cancel` may come from any thread, and makes `get` raise."""

    def put(self, request: pb.SessionRequest) -> None: ...
    def get(self) -> pb.SessionResponse: ...
    def cancel(self) -> None: ...
    def close(self) -> None: ...


class ReconnectingLink:
    """`reconnect_timeout` is how many seconds to spend trying to mend a cut connection."""

    def __init__(
        self, connect: Callable[[], Stream], session_id: str, address: str, reconnect_timeout: float
    ) -> None:
        self._connect, self._session_id = connect, session_id
        self._address, self._reconnect_timeout = address, reconnect_timeout
        self._stream: Stream | None = None
        self._deadline = math.inf
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="deadline", daemon=True).start()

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
                    self._hang_up()
                    if (now := time.monotonic()) >= deadline:
                        raise DeadlineError(
                            f"{self._address} did not answer within {timeout:g} s"
                        ) from None
                    if now >= give_up or not self._reconnect_timeout:
                        raise
                if give_up < math.inf:
                    time.sleep(_WATCH_SECONDS)
                give_up = min(give_up, now + self._reconnect_timeout)
                self.send(self._unanswered)
        finally:
            self._deadline = math.inf

    def close(self) -> None:
        self._closed.set()
        self._hang_up()

    def _hang_up(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()

    def _watch(self) -> None:
        """A stream has no deadline for one message, so cancel it when a response is overdue."""
        while not self._closed.wait(_WATCH_SECONDS):
            if time.monotonic() >= self._deadline and (stream := self._stream):
                stream.cancel()
