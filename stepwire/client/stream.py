"""The client's end of the bidirectional Session stream."""

from queue import SimpleQueue
from typing import Any

from google.protobuf.message import DecodeError

from stepwire.errors import EnvironmentFailedError, NotReadyError
from stepwire.net.channels import Channel
from stepwire.v1 import environment_pb2 as pb

_METHOD = "/stepwire.v1.EnvironmentService/Session"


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
