"""Calls to an environment service that listens on a gRPC port."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from google.protobuf.message import Message

from stepwire.client.link import ReconnectingLink
from stepwire.client.stream import GrpcStream
from stepwire.net.channels import Channel
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceStub

CALLS = {
    "list": ("ListEnvironments", 10.0),
    "operate": ("Operate", 10.0),
    "heartbeat": ("Heartbeat", 10.0),
    "describe": ("DescribeEnvironment", 300.0),
    "model": ("GetModel", 300.0),
}
"""Each call's method and deadline in seconds. Describing a large environment means building it."""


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
