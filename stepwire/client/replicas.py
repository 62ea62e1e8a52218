"""Finding the replicas of an environment service, which may come and go."""

import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from stepwire.client.dial_in import DialInServer, DialInTransport
from stepwire.client.remote import RemoteTransport
from stepwire.client.service import RECONNECT_SECONDS, Service
from stepwire.client.session import TIMEOUT_SECONDS
from stepwire.core.own import OwnEnvironment
from stepwire.core.process import log
from stepwire.errors import InvalidInputError, StepwireError
from stepwire.net.channels import Channel, split_address
from stepwire.net.security import Security, is_loopback


@dataclass(frozen=True)
class Endpoint:
    """Where an environment runs. With none of the first four fields, in a private service."""

    at: Sequence[str] = ()
    in_process: bool = False
    image: str | None = None
    await_device: str | None = None
    timeout: float = TIMEOUT_SECONDS
    patience: float = RECONNECT_SECONDS  # the reconnect timeout, named as its flag is
    security: Security | None = None
    reads_files: bool = True
    """False where options come from a client, whose paths must not be opened."""
    own: OwnEnvironment | None = None
    """What this user gave for a private service to serve."""

    def __post_init__(self) -> None:
        at = [self.at] if isinstance(self.at, str) else self.at or ()
        object.__setattr__(self, "at", tuple(dict.fromkeys(at)))
        if len(given := list(self.chosen())) > 1:
            raise InvalidInputError(f"choose either {given[0]} or {given[1]}, not both")
        for address in self.at:
            split_address(address)

    def chosen(self) -> dict[str, Any]:
        """Whichever of the first four fields was given, by name."""
        names = "at", "in_process", "image", "await_device"
        return {name: value for name in names if (value := getattr(self, name))}

    @property
    def is_private(self) -> bool:
        """Whether the service is started here, for a user who may name its code."""
        return self.reads_files and not self.chosen().keys() - {"in_process"}

    @property
    def is_on_this_thread(self) -> bool:
        """Whether the user's own environment runs on whichever thread calls it."""
        return bool(self.own and (self.in_process or self.own.is_local))


class Replicas(ExitStack[None]):
    """The services behind an endpoint, each under a unique name. Closing it closes them."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self.endpoint = endpoint
        self._known: dict[str, Service] = {}
        self._dial_in = None
        if endpoint.await_device:
            self._dial_in = DialInServer(endpoint.await_device, endpoint.security)
            self.callback(self._dial_in.close)
            log.info("waiting for a device on %s", self._dial_in.address)

    def present(self) -> dict[str, Service]:
        """The replicas that exist now. It resolves names again, which gRPC would not."""
        found = self._find()
        for name in found.keys() - self._known.keys():
            self._known[name] = self.enter_context(self._connect(name, *found[name]))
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

    def _find(self) -> dict[str, tuple[str, ...]]:
        """Each replica's name, with its address and its IP address if it listens."""
        if self._dial_in:
            return dict.fromkeys(self._dial_in.devices(), ())
        found: dict[str, tuple[str, ...]] = {}
        for address in self.endpoint.at:
            host, port = split_address(address)
            found |= {f"{via or host}:{port}": (address, via) for via in _addresses_of(host)}
        return found if self.endpoint.at else {"private": ()}

    def _connect(self, name: str, address: str = "", via: str = "") -> Service:
        endpoint, timeout = self.endpoint, self.endpoint.patience
        if self._dial_in:
            return Service(DialInTransport(self._dial_in, name, timeout))
        if address:
            return Service(RemoteTransport(Channel(address, endpoint.security, via), timeout))
        if not endpoint.image:
            return Service.connect(own=endpoint.own, in_process=endpoint.in_process)
        from stepwire.client.container import ContainerTransport  # Docker's SDK is slow to import

        return Service(ContainerTransport(endpoint.image, timeout))


def _addresses_of(host: str) -> list[str]:
    """An IP address for each machine behind the name, or "" to let gRPC resolve it.

    A machine can have an address in both families, so IPv6 counts only where there is no IPv4.
    """
    if is_loopback(host) or host.startswith("["):
        return [""]
    try:
        found = {str(info[4][0]) for info in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)}
    except (OSError, UnicodeError):
        return [""]
    return sorted(ip for ip in found if ":" not in ip) or sorted(f"[{ip}]" for ip in found)
