"""The interfaces through which the client sends messages, over gRPC or within a process."""

from collections.abc import Iterator
from typing import Any, Protocol

from google.protobuf.message import Message

from stepwire.v1 import environment_pb2 as pb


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
