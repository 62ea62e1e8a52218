"""Calls to an environment service on a gRPC port."""

from collections.abc import Iterator
from functools import partial
from queue import SimpleQueue
from typing import Any

from google.protobuf.message import DecodeError, Message

from stepwire.client.transport import ReconnectingLink
from stepwire.errors import EnvironmentFailedError, NotReadyError
from stepwire.net.channels import Channel
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceStub

_METHOD = "/stepwire.v1.EnvironmentService/Session"

CALLS = {
    "list": ("ListEnvironments", 10.0),
    "operate": ("Operate", 10.0),
    "heartbeat": ("Heartbeat", 10.0),
    "describe": ("DescribeEnvironment", 300.0),
    "model": ("GetModel", 300.0),
}
"""Each call's method and deadline in seconds. Describing a large environment means building it."""


class GrpcStream:
    """A Session call. It carries bytes, since grpcio logs a traceback when its parser fails."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._requests = channel, SimpleQueue[bytes | None]()
        try:
            method: Any = channel.grpc.stream_stream(_METHOD)
            self._call = method(iter(self._requests.get, None), metadata=channel.metadata)
        except ValueError:
            raise NotReadyError(f"the connection to {channel.address} is closed") from None
        self._call.add_done_callback(lambda _: self._requests.put(None))  # ends grpcio's sender

    def put(self, request: pb.SessionRequest) -> None:
        self._requests.put(request.SerializeToString())

    def get(self) -> pb.SessionResponse:
        with self._channel.calling():
            if (data := next(self._call, None)) is None:
                raise EnvironmentFailedError(f"{self._channel.address} ended the session")
        try:
            return pb.SessionResponse.FromString(data)
        except DecodeError:
            raise EnvironmentFailedError(f"{self._channel.address} sent garbage") from None

    def close(self) -> None:
        self._call.cancel()


class RemoteTransport:
    """The `Transport` over a gRPC channel."""

    def __init__(self, channel: Channel, reconnect_timeout: float) -> None:
        self.channel, self._reconnect_timeout = channel, reconnect_timeout
        self.lease_seconds = 2 * reconnect_timeout
        self._stub = EnvironmentServiceStub(channel.grpc)

    def call(self, kind: str, request: Message) -> Iterator[Any]:
        name, seconds = CALLS[kind]
        with self.channel.calling():
            answer = getattr(self._stub, name)(request, seconds, self.channel.metadata)
            yield from answer if kind == "model" else [answer]

    def link(self, session_id: str, copies: int) -> ReconnectingLink:
        connect = partial(GrpcStream, self.channel)
        return ReconnectingLink(connect, session_id, self.channel.address, self._reconnect_timeout)

    def close(self) -> None:
        self.channel.close()
