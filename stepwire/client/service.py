"""Finding environments on a service, and opening sessions of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

from stepwire.client.private import PrivateTransport
from stepwire.client.remote import RemoteTransport
from stepwire.client.session import TIMEOUT_SECONDS, Session, breach
from stepwire.client.transport import Transport
from stepwire.description import Description
from stepwire.errors import InvalidInputError
from stepwire.files import File
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.descriptions import decode_description
from stepwire.wire.values import encode_map

if TYPE_CHECKING:
    from stepwire.model import Model

PATIENCE_SECONDS = 8.0

Options = Mapping[str, Any]


class Service:
    """A connection to an environment service. Close it, or use it in a `with` block."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    @classmethod
    def connect(
        cls, at: str | None = None, *, in_process: bool = False, patience: float = PATIENCE_SECONDS
    ) -> Self:
        """Reach the service at HOST:PORT. Without one, start a private service."""
        if at and in_process:
            raise InvalidInputError("choose either an address or in-process, not both")
        if in_process:
            return cls(resolve_name("env_service.local:LocalTransport")())
        return cls(RemoteTransport(at, patience) if at else PrivateTransport())

    def listings(self, name: str = "") -> Sequence[pb.Listing]:
        """Every environment on offer or, given a name, that one with its options."""
        return self._transport.list(pb.ListEnvironmentsRequest(name=name)).environments

    def read_files(self, name: str, options: Options) -> dict[str, Any]:
        """Replace the paths among `options` with the files' contents."""
        listed = [option for listing in self.listings(name) for option in listing.options]
        files = {option.name for option in listed if option.is_file}
        return {
            key: File.read(str(value))
            if key in files and not isinstance(value, File | None)
            else value
            for key, value in options.items()
        }

    def describe(self, name: str, options: Options) -> Description:
        message = self._transport.describe(_choice(name, options))
        with _reading():
            return decode_description(message)

    def model(self, name: str, options: Options) -> "Model":
        from stepwire.wire.models import decode_model  # SciPy is slow to import

        description = self.describe(name, options)
        with _reading():
            return decode_model(self._transport.model(_choice(name, options)), description)

    def open(
        self,
        name: str,
        options: Options,
        copies: int,
        *,
        with_info: bool = False,
        timeout: float = TIMEOUT_SECONDS,
    ) -> Session:
        if not 1 <= copies < 1 << 32:
            raise InvalidInputError(f"a session cannot have {copies} copies")
        request = pb.Open(
            environment=_choice(name, options),
            copies=copies,
            lease_seconds=self._transport.lease_seconds,
            with_info=with_info,
        )
        return Session(self._transport, request, timeout)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _choice(name: str, options: Options) -> pb.Choice:
    return pb.Choice(name=name, options=encode_map(options))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise breach(error) from None
