"""Heartbeats, by which a device tells a client that is waiting from one that is lost."""

import threading
import time
from contextlib import suppress

from stepwire.client.transport import Transport
from stepwire.errors import StepwireError
from stepwire.v1 import environment_pb2 as pb


class Heartbeat:
    """Calls Heartbeat ten times per `command_timeout` while one request stays unanswered."""

    def __init__(self, transport: Transport, session_id: str) -> None:
        self.until = 0.0
        """When the client gives up on its request, by `time.monotonic`; 0 if it has none."""
        self._transport, self._request = transport, pb.HeartbeatRequest(session_id=session_id)
        self._closed = threading.Event()

    def start(self, command_timeout: float) -> None:
        interval = min(max(command_timeout / 10, 0.001), 1)
        threading.Thread(target=self._run, args=[interval], name="heartbeat", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self, interval: float) -> None:
        before = 0.0
        while not self._closed.wait(interval):
            if before == (before := self.until) and time.monotonic() < before:
                with suppress(StepwireError, ValueError):  # a closed channel raises ValueError
                    list(self._transport.call("heartbeat", self._request))
