"""The learner's server for devices that dial in. Each of their streams carries one call."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import grpc
from google.protobuf.message import Message

from stepwire.client.remote import CALLS
from stepwire.client.transport import ReconnectingLink
from stepwire.errors import DeadlineError, EnvironmentFailedError, UnreachableError
from stepwire.net.listener import Listener
from stepwire.net.security import Security
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1 import environment_pb2_grpc as pb_grpc
from stepwire.wire.status import CODES, as_error, as_status

_MAX_STREAMS = 256
_OFFER_SECONDS = 1.0  # how long a call waits for its device's next stream


class DeviceStream:
    """One stream from a device. The handler's thread moves messages between it and two queues."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.requests = SimpleQueue[pb.OfferResponse | None]()
        self.responses = SimpleQueue[pb.OfferRequest | None]()

    def put(self, request: Any, kind: str = "session") -> None:
        self.requests.put(pb.OfferResponse(**{kind: request}))

    def get(self) -> pb.SessionResponse:
        if (response := self.next("session", None)) is None:
            raise EnvironmentFailedError(f"{self.device} ended the session")
        return response

    def next(self, kind: str, timeout: float | None) -> Any:
        """The next response; None once the call has ended with OK."""
        try:
            answer = self.responses.get(timeout=timeout)
        except Empty:
            raise DeadlineError(f"{self.device} did not answer in time") from None
        if answer is None:
            raise UnreachableError(f"the connection to {self.device} is down")
        if answer.status.code:
            code = CODES.get(answer.status.code, grpc.StatusCode.UNKNOWN)
            raise as_error(code, answer.status.message, self.device)
        return getattr(answer, kind) if answer.HasField(kind) else None

    def close(self) -> None:
        self.requests.put(None)
        self.responses.put(None)


class DialInServer(pb_grpc.DialInServiceServicer):
    """Serves DialInService, and holds each device's idle stream until a call takes it."""

    def __init__(self, listen: str, security: Security | None = None) -> None:
        self._waiting: dict[str, DeviceStream] = {}
        self._changed = threading.Condition()
        self._listener = Listener(listen, _MAX_STREAMS, security)
        pb_grpc.add_DialInServiceServicer_to_server(self, self._listener.grpc)
        self._listener.start(pb.DESCRIPTOR.services_by_name["DialInService"].full_name)
        self.address = self._listener.address

    def devices(self) -> list[str]:
        """The names of the devices that have an idle stream."""
        with self._changed:
            return list(self._waiting)

    def take(self, device: str, timeout: float = _OFFER_SECONDS) -> DeviceStream:
        """The device's waiting stream or, if none comes, one that is already closed."""
        with self._changed:
            if self._changed.wait_for(lambda: device in self._waiting, timeout):
                return self._waiting.pop(device)
        (stream := DeviceStream(device)).close()
        return stream

    def close(self) -> None:
        self._listener.stop()

    def Offer(
        self, answers: Iterator[pb.OfferRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.OfferResponse]:
        name = dict(context.invocation_metadata()).get("device-id", "")
        stream = DeviceStream(f"device {name!s:.64}")
        with as_status(context), self._listener.streams, self._offered(stream):
            if not context.add_callback(stream.close):
                stream.close()
            while request := stream.requests.get():
                yield request
                for answer in answers:
                    stream.responses.put(answer)
                    if answer.HasField("session") or answer.HasField("status"):
                        break

    @contextmanager
    def _offered(self, stream: DeviceStream) -> Iterator[None]:
        with self._changed:
            if stale := self._waiting.get(stream.device):
                stale.close()
            self._waiting[stream.device] = stream
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                if self._waiting.get(stream.device) is stream:
                    del self._waiting[stream.device]


class DialInTransport:
    """The `Transport` to one device that has dialled in."""

    def __init__(self, server: DialInServer, device: str, reconnect_timeout: float) -> None:
        self._server, self._device, self._reconnect_timeout = server, device, reconnect_timeout
        self.lease_seconds = 2 * reconnect_timeout

    def call(self, kind: str, request: Message) -> Iterator[Any]:
        timeout = max(self._reconnect_timeout, _OFFER_SECONDS)
        with closing(self._server.take(self._device, timeout)) as stream:
            stream.put(request, kind)
            yield from iter(partial(stream.next, kind, CALLS[kind][1]), None)

    def link(self, session_id: str, copies: int) -> ReconnectingLink:
        connect = partial(self._server.take, self._device)
        return ReconnectingLink(connect, session_id, self._device, self._reconnect_timeout)

    def close(self) -> None:
        """Nothing to close: the server is shared by all devices."""
