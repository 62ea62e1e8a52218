"""gRPC channels and servers. The two ends' settings must agree, so they are all here."""

import re
from concurrent.futures import ThreadPoolExecutor

import grpc

from stepwire import limits
from stepwire.allocator import keep_large_buffers
from stepwire.errors import InvalidInputError

_PING_MS = 4000

_BOTH_ENDS = {
    "grpc.max_send_message_length": limits.MESSAGE_BYTES,
    "grpc.max_receive_message_length": limits.MESSAGE_BYTES,
    # A silent peer is dropped after one interval and one timeout.
    "grpc.keepalive_time_ms": _PING_MS,
    "grpc.keepalive_timeout_ms": _PING_MS,
    "grpc.http2.ping_timeout_ms": _PING_MS,
    "grpc.http2.max_pings_without_data": 0,
}
_CLIENT = {
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,  # a session resends by itself, with its sequence numbers
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
}
_SERVER = {
    "grpc.so_reuseport": 0,  # or two services would silently share a port
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
    "grpc.keepalive_permit_without_calls": 1,
}


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(\[[\da-fA-F:.]+\]|[\w.-]+):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise InvalidInputError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:50051")
    return match[1], int(match[2])


def open_channel(address: str) -> grpc.Channel:
    split_address(address)
    keep_large_buffers()
    return grpc.insecure_channel(f"dns:///{address}", list((_BOTH_ENDS | _CLIENT).items()))


def bind_server(address: str, threads: int) -> tuple[grpc.Server, str]:
    """A server that is not yet started, and its address. Port 0 picks a free port."""
    host, _ = split_address(address)
    keep_large_buffers()
    server = grpc.server(
        ThreadPoolExecutor(threads, thread_name_prefix="call"),
        options=list((_BOTH_ENDS | _SERVER).items()),
    )
    try:
        return server, f"{host}:{server.add_insecure_port(address)}"
    except RuntimeError:
        raise InvalidInputError(
            f"cannot listen on {address}: the port is in use, or the host is not this machine"
        ) from None
