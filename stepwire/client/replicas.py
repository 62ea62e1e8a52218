"""Where a learner's environment is: one service or many, which may come and go."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from stepwire.client.remote import RemoteTransport
from stepwire.client.service import RECONNECT_SECONDS, Service
from stepwire.client.session import TIMEOUT_SECONDS
from stepwire.core.process import log
from stepwire.errors import InvalidInputError, StepwireError
from stepwire.net.channels import Channel, split_address
from stepwire.net.security import Security, is_loopback

Finder = Callable[[], dict[str, Callable[[], Service]]]


@dataclass(frozen=True)
class Endpoint:
    """With none of the first four, the environment is in a private service."""

    at: Sequence[str] = ()
    in_process: bool = False
    image: str | None = None
    await_device: str | None = None
    timeout: float = TIMEOUT_SECONDS
    patience: float = RECONNECT_SECONDS
    security: Security | None = None
    reads_files: bool = True
    """False where options come from a client, whose paths must not be opened."""

    def __post_init__(self) -> None:
        at = [self.at] if isinstance(self.at, str) else self.at or ()
        object.__setattr__(self, "at", tuple(dict.fromkeys(at)))
        if len(given := list(self.chosen())) > 1:
            raise InvalidInputError(f"choose either {given[0]} or {given[1]}, not both")
        for address in self.at:
            split_address(address)

    def chosen(self) -> dict[str, Any]:
        """Whichever of the first four was given."""
        names = "at", "in_process", "image", "await_device"
        return {name: value for name in names if (value := getattr(self, name))}


class Replicas:
    """The services at a endpoint, each under a name that is its own."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self._resources = endpoint, ExitStack()
        self._known: dict[str, Service] = {}
        self._find: Finder = self._resolve if endpoint.at else lambda: {"private": self._start}
        if endpoint.await_device:
            self._await_devices(endpoint.await_device)

    def present(self) -> dict[str, Service]:
        """Look again, since a healthy channel never notices a new replica."""
        found = self._find()
        for name in found.keys() - self._known.keys():
            self._known[name] = self._resources.enter_context(found[name]())
        return {name: self._known[name] for name in found}

    def first(self) -> Service:
        """A service that answers. If devices dial in, this waits for one."""
        while not (services := list(self.present().values())):
            time.sleep(0.05)
        for service in services[:-1]:
            try:
                service.listings()
            except StepwireError as error:
                log.warning("%s", error)
            else:
                return service
        return services[-1]

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> Service:
        if not self.endpoint.image:
            return Service.connect(in_process=self.endpoint.in_process)
        from stepwire.client.container import ContainerTransport  # Docker's SDK is slow to import

        return Service(ContainerTransport(self.endpoint.image, self.endpoint.patience))

    def _resolve(self) -> dict[str, Callable[[], Service]]:
        def connect(address: str, via: str) -> Service:
            channel = Channel(address, self.endpoint.security, via)
            return Service(RemoteTransport(channel, self.endpoint.patience))

        found: dict[str, Callable[[], Service]] = {}
        for address in self.endpoint.at:
            host, port = split_address(address)
            for via in _addresses_of(host):
                found[f"{via or host}:{port}"] = partial(connect, address, via)
        return found

    def _await_devices(self, listen: str) -> None:
        from stepwire.client.dial_in import DialInServer, DialInTransport

        def connect(device: str) -> Service:
            return Service(DialInTransport(dock, device, self.endpoint.patience))

        dock = DialInServer(listen, self.endpoint.security)
        self._resources.callback(dock.close)
        self._find = lambda: {device: partial(connect, device) for device in dock.devices()}
        log.info("waiting for a device on %s", dock.address)


def _addresses_of(host: str) -> list[str]:
    """One for each machine behind the name, or "" to leave the name to gRPC.

    A machine can have an address in both families, so IPv6 counts only where there is no IPv4.
    """
    if is_loopback(host) or host.startswith("["):
        return [""]
    try:
        found = {str(info[4][0]) for info in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)}
    except (OSError, UnicodeError):
        return [""]
    return sorted(ip for ip in found if ":" not in ip) or sorted(f"[{ip}]" for ip in found)
