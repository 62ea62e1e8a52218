"""The environment services that an agent's owner has let it use."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from agent_service.sources.registry import source_class
from stepwire.client.replicas import Endpoint, Replicas
from stepwire.client.service import Service
from stepwire.errors import InvalidInputError, NotFoundError, StepwireError, unknown
from stepwire.v1 import environment_pb2 as pb


class Directory:
    """With no addresses, each run has a private service, and so does the agent."""

    def __init__(self, addresses: Sequence[str], patience: float) -> None:
        self.addresses, self._patience = list(addresses), patience
        self._resources, self._lock = ExitStack(), threading.Lock()
        self._replicas = {
            address: self._resources.enter_context(Replicas(Endpoint([address] if address else [])))
            for address in self.addresses or [""]
        }

    def endpoint(self, addresses: Sequence[str]) -> dict[str, Any]:
        """The fields of an `Endpoint`. The agent dials no address that its owner did not give."""
        for address in set(addresses) - set(self.addresses):
            raise InvalidInputError(unknown("environment service", address, self.addresses))
        return {"at": list(addresses), "patience": self._patience, "reads_files": False}

    def find(self, env: str, wanted: Sequence[str] = ()) -> dict[str, Any]:
        """The endpoint of every service that offers the environment, unless some are `wanted`."""
        if (source := source_class(env)).reads_local_files:
            raise InvalidInputError(f"{env} reads your own file, so train it without an agent")
        if source.is_logged or wanted or not self.addresses:
            return self.endpoint(wanted)
        return self.endpoint([address for address, _ in self.offering(env)])

    def offering(self, env: str) -> list[tuple[str, Service]]:
        found, errors = [], []
        for address, replicas in self._replicas.items():
            with self._lock:
                service = replicas.first()
            try:
                service.listings(env)
                found.append((address, service))
            except StepwireError as error:
                errors.append(error)
        if not found:
            raise min(errors, key=lambda error: isinstance(error, NotFoundError))
        return found

    def service(self, env: str) -> Service:
        return self.offering(env)[0][1]

    def replicas_at(self, address: str) -> list[Service]:
        self.endpoint([address])
        with self._lock:
            return list(self._replicas[address].present().values())

    def listing(self, env: str) -> pb.Listing:
        return self.service(env).listings(env)[0]

    def listings(self) -> list[pb.Listing]:
        """Of every service that answers. The owner's own environments come first."""
        found = {it.name: it for _, service in self.offering("") for it in service.listings()}
        return sorted(found.values(), key=lambda listing: listing.built_in)

    def close(self) -> None:
        self._resources.close()
