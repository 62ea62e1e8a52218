"""gRPC channels. The two ends' settings must agree, so a server's are here too."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from stepwire.core import limits
from stepwire.errors import InvalidInputError, RefusedError, StepwireError
from stepwire.net.allocator import keep_large_buffers
from stepwire.net.security import Security
from stepwire.wire.status import as_error

_PING_MS = 4000

_BOTH_ENDS = {
    "grpc.max_send_message_length": limits.MESSAGE_BYTES,
    "grpc.max_receive_message_length": limits.MESSAGE_BYTES,
    # A fixed window that holds a wide batch or a frame, so that none waits for a window update.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 8 << 20,
    # A silent peer is dropped after one interval and one timeout.
    "grpc.keepalive_time_ms": _PING_MS,
    "grpc.keepalive_timeout_ms": _PING_MS,
    "grpc.http2.ping_timeout_ms": _PING_MS,
    "grpc.http2.max_pings_without_data": 0,
}
_CLIENT = _BOTH_ENDS | {
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,  # a session resends by itself, with its sequence numbers
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.experimental.tcp_min_read_chunk_size": 256 << 10,  # fewer reads for a large response
    "grpc.experimental.tcp_read_chunk_size": 1 << 20,
}
# By default a server hangs up on a client that pings more often than every five minutes.
_FOREIGN = _CLIENT | {"grpc.keepalive_time_ms": 360_000}
SERVER_OPTIONS = _BOTH_ENDS | {
    "grpc.so_reuseport": 0,  # or two services would silently share a port
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
    "grpc.keepalive_permit_without_calls": 1,
}


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(\[[\da-fA-F:.]+\]|[\w.-]+):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise InvalidInputError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:50051")
    return match[1], int(match[2])


class Channel:
    """A connection to HOST:PORT. With `via`, it goes to that one of the host's IP addresses.

    Every call on `grpc` must carry `metadata`. A `foreign` server has not promised to allow our
    keepalive pings.
    """

    def __init__(
        self, address: str, security: Security | None = None, via: str = "", foreign: bool = False
    ) -> None:
        host, port = split_address(address)
        security = security or Security.from_environment()
        self.address = f"{via}:{port}" if via else address
        self.metadata = security.metadata(host)
        self._token_withheld = bool(security.secret()) and not self.metadata
        keep_large_buffers()
        target = f"dns:///{self.address}"
        options = [*(_FOREIGN if foreign else _CLIENT).items(), ("grpc.default_authority", address)]
        if credentials := security.channel_credentials():
            options.append(("grpc.ssl_target_name_override", address))
            self.grpc = grpc.secure_channel(target, credentials, options)
        else:
            self.grpc = grpc.insecure_channel(target, options)

    def error(self, code: grpc.StatusCode, details: str | None) -> StepwireError:
        error = as_error(code, details or "", self.address)
        if isinstance(error, RefusedError) and self._token_withheld:
            error.add_note("the token was not sent, since TLS is off: set STEPWIRE_TLS_CA")
        return error

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Turn the `grpc.RpcError` of a call inside into a `StepwireError`."""
        try:
            yield
        except grpc.RpcError as failure:
            raise self.error(failure.code(), failure.details()) from None

    def close(self) -> None:
        self.grpc.close()
