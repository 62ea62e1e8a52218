"""The transport over gRPC."""

from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any

import grpc
from google.protobuf.message import Message

from stepwire.channels import Channel
from stepwire.client.link import MendingLink
from stepwire.errors import EnvironmentFailedError, NotReadyError
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceStub

SECONDS = {"list": 10.0, "operate": 10.0, "describe": 300.0, "model": 300.0}
"""Each call's deadline. Describing a large world means building it."""

_METHODS = {
    "list": "ListEnvironments",
    "operate": "Operate",
    "describe": "DescribeEnvironment",
    "model": "GetModel",
}


class RemoteTransport:
    def __init__(self, channel: Channel, patience: float) -> None:
        self.channel, self._patience = channel, patience
        self.lease_seconds = 2 * patience
        self._stub = EnvironmentServiceStub(channel.grpc)

    def call(self, kind: str, request: Message) -> Iterator[Any]:
        method = getattr(self._stub, _METHODS[kind])
        with self.channel.calling():
            answer = method(request, timeout=SECONDS[kind], metadata=self.channel.metadata)
            yield from answer if kind == "model" else [answer]

    def link(self, session_id: str, copies: int) -> MendingLink:
        return MendingLink(self.stream, session_id, self.channel.address, self._patience)

    def stream(self) -> "RemoteStream":
        return RemoteStream(self._stub, self.channel)

    def close(self) -> None:
        self.channel.close()


class RemoteStream:
    def __init__(self, stub: EnvironmentServiceStub, channel: Channel) -> None:
        self._channel, self._requests = channel, SimpleQueue[pb.SessionRequest | None]()
        try:
            self._call = stub.Session(iter(self._requests.get, None), metadata=channel.metadata)
        except ValueError:
            raise NotReadyError(f"the connection to {channel.address} is closed") from None

    def put(self, request: pb.SessionRequest) -> None:
        self._requests.put(request)

    def get(self) -> pb.SessionResponse:
        try:
            return next(self._call)
        except StopIteration:
            raise EnvironmentFailedError(f"{self._channel.address} ended the session") from None
        except grpc.RpcError as failure:
            raise self._channel.error(failure) from None

    def cancel(self) -> None:
        self._call.cancel()
        self._requests.put(None)
