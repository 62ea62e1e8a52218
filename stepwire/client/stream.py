"""A gRPC stream that is driven from the caller's own thread.

grpcio's public streams pass each message through two more threads, which is a quarter of the time
of a small step. This uses the call that its blocking unary methods use. That is not a public
interface, so pyproject.toml bounds grpcio to the versions that have been tested.
"""

from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc._cython import cygrpc

from stepwire.errors import EnvironmentFailedError, NotReadyError
from stepwire.net.channels import Channel
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.status import CODES

_METHOD = b"/stepwire.v1.EnvironmentService/Session"


class DirectStream:
    """The answer to each request is read in the background, until `get` takes it."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._status = channel, None
        opening = {
            "greeting": [cygrpc.SendInitialMetadataOperation(channel.metadata, 0)],
            "headers": [cygrpc.ReceiveInitialMetadataOperation(0)],
            "status": [cygrpc.ReceiveStatusOnClientOperation(0)],
        }
        self._due, core = set(opening), vars(channel.grpc)["_channel"]
        batches = [(operations, tag) for tag, operations in opening.items()]
        try:
            self._call = core.segregated_call(0, _METHOD, None, None, None, None, batches)
        except ValueError:
            raise NotReadyError(f"the connection to {channel.address} is closed") from None

    def put(self, request: pb.SessionRequest) -> None:
        send = cygrpc.SendMessageOperation(request.SerializeToString(), 0)
        if self._due and self._call.operate((send, cygrpc.ReceiveMessageOperation(0)), "exchange"):
            self._due.add("exchange")

    def get(self) -> pb.SessionResponse:
        while self._due:
            event = self._next_event()
            data = event.batch_operations[1].message() if event.tag == "exchange" else None
            if data is not None:
                try:
                    return pb.SessionResponse.FromString(data)
                except DecodeError:
                    raise EnvironmentFailedError(f"{self._channel.address} sent garbage") from None
        status: Any = self._status
        if (code := CODES.get(status.code(), grpc.StatusCode.UNKNOWN)) is grpc.StatusCode.OK:
            raise EnvironmentFailedError(f"{self._channel.address} ended the session")
        raise self._channel.error(code, status.details())

    def cancel(self) -> None:
        self._call.cancel(cygrpc.StatusCode.cancelled, "cancelled")

    def close(self) -> None:
        self.cancel()
        while self._due:
            self._next_event()

    def _next_event(self) -> Any:
        try:
            event = self._call.next_event()
        except BaseException:  # as on Ctrl-C; the call has then been cancelled and freed
            self._due.clear()
            raise
        self._due.remove(event.tag)
        if event.tag == "status":
            self._status = event.batch_operations[0]
        return event
