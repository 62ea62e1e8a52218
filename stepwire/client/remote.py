"""The transport over gRPC."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from google.protobuf.message import Message

from stepwire.client.link import ReconnectingLink
from stepwire.client.stream import DirectStream
from stepwire.net.channels import Channel
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceStub

SECONDS = {"list": 10.0, "operate": 10.0, "heartbeat": 10.0, "describe": 300.0, "model": 300.0}
"""Each call's deadline. Describing a large world means building it."""

_METHODS = {
    "list": "ListEnvironments",
    "operate": "Operate",
    "heartbeat": "Heartbeat",
    "describe": "DescribeEnvironment",
    "model": "GetModel",
}


class RemoteTransport:
    def __init__(self, channel: Channel, reconnect_timeout: float) -> None:
        self.channel, self._reconnect_timeout = channel, reconnect_timeout
        self.lease_seconds = 2 * reconnect_timeout
        self._stub = EnvironmentServiceStub(channel.grpc)

    def call(self, kind: str, request: Message) -> Iterator[Any]:
        method = getattr(self._stub, _METHODS[kind])
        with self.channel.calling():
            answer = method(request, timeout=SECONDS[kind], metadata=self.channel.metadata)
            yield from answer if kind == "model" else [answer]

    def link(self, session_id: str, copies: int) -> ReconnectingLink:
        connect = partial(DirectStream, self.channel)
        return ReconnectingLink(connect, session_id, self.channel.address, self._reconnect_timeout)

    def close(self) -> None:
        self.channel.close()
