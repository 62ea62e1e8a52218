"""A connection to someone's dm_env_rpc server, with a deadline on every request."""

import math
import threading
import time
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any

import grpc
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc, message_utils

from stepwire.errors import EnvironmentFailedError
from stepwire.net.channels import Channel
from stepwire.net.security import Security

_WATCH_SECONDS = 0.1


@dataclass
class Endpoint:
    """A server's address and settings, shared by all the connections to it."""

    address: str
    timeout: float
    token: str = ""
    timeouts: int = 0
    """Requests in a row that it has not answered in time."""


class Connection:
    """A connection for `dm_env_adaptor`. After one failure, every request fails at once."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.failure = endpoint, ""
        security = replace(Security.from_environment(), token="", token_file="")
        self._channel = Channel(endpoint.address, security, foreign=True)
        self._requests = SimpleQueue[Any]()
        metadata = [("authorization", f"Bearer {endpoint.token}")] if endpoint.token else []
        stub = dm_env_rpc_pb2_grpc.EnvironmentStub(self._channel.grpc)
        self._call = stub.Process(iter(self._requests.get, None), metadata=metadata)
        self._deadline, self._closed = math.inf, threading.Event()
        threading.Thread(target=self._watch, name="deadline", daemon=True).start()

    def send(self, request: Any) -> Any:
        message, kind = message_utils.pack_environment_request(request)
        if not self.failure and (response := self._exchange(message, kind)) is not None:
            return message_utils.unpack_environment_response(response, kind)
        raise EnvironmentFailedError(
            f"the dm_env_rpc server at {self.endpoint.address} {self.failure}"
        )

    def close(self) -> None:
        self._closed.set()
        self._requests.put(None)
        self._channel.close()

    def _exchange(self, message: Any, kind: str) -> Any:
        self._deadline = deadline = time.monotonic() + self.endpoint.timeout
        self._requests.put(message)
        try:
            response, self.endpoint.timeouts = next(self._call), 0
            return response
        except StopIteration:
            self.failure = "ended the connection"
        except grpc.RpcError as error:
            self.failure = f"failed with {error.code().name}: {error.details()}"
            if time.monotonic() >= deadline:
                self.endpoint.timeouts += 1
                self.failure = (
                    f"did not answer {kind} within {self.endpoint.timeout:g} s: it is stuck, has "
                    "no thread for another copy, or needs a longer rpc.timeout"
                )
        finally:
            self._deadline = math.inf
        return None

    def _watch(self) -> None:
        """A stream has no deadline for one message, so cancel it when a response is overdue."""
        while not self._closed.wait(_WATCH_SECONDS):
            if time.monotonic() >= self._deadline:
                self._call.cancel()
