"""Finding environments on a service, and opening sessions of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pkgutil import resolve_name
from typing import Any, Self

from google.protobuf.message import Message

from stepwire.client.private import PrivateTransport
from stepwire.client.remote import RemoteTransport
from stepwire.client.session import TIMEOUT_SECONDS, Session, contract_error
from stepwire.client.transport import Transport
from stepwire.core.description import Description
from stepwire.core.files import read_with_companions
from stepwire.core.model import Model
from stepwire.core.own import OwnEnvironment
from stepwire.core.spaces import Layout
from stepwire.errors import InvalidInputError
from stepwire.net.channels import Channel
from stepwire.net.security import Security
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.arrays import write_batch
from stepwire.wire.descriptions import decode_description
from stepwire.wire.models import decode_model
from stepwire.wire.spaces import decode_space
from stepwire.wire.values import encode_map, refuse_object

RECONNECT_SECONDS = 8.0

Options = Mapping[str, Any]


class Service(AbstractContextManager["Service", None]):
    """A connection to an environment service. Close it, or use it in a `with` block."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    @classmethod
    def connect(
        cls,
        at: str | None = None,
        *,
        own: OwnEnvironment | None = None,
        in_process: bool = False,
        reconnect_timeout: float = RECONNECT_SECONDS,
        security: Security | None = None,
    ) -> Self:
        """Reach the service at HOST:PORT. Without one, start a private service.

        That imports nothing but `own`, which must come from this user and from no file or client.
        """
        if at:
            return cls(RemoteTransport(Channel(at, security), reconnect_timeout))
        if in_process or (own and own.is_local):
            return cls(resolve_name("env_service.transport.in_process:connect")(own))
        return cls(PrivateTransport(own.name if own else ""))

    def listings(self, name: str = "") -> Sequence[pb.Listing]:
        """Every environment on offer or, given a name, that one with its options."""
        return self._unary_call("list", pb.ListEnvironmentsRequest(name=name)).environments

    def read_files(self, name: str, options: Options) -> dict[str, Any]:
        """Replace the paths among `options` with the files' contents."""
        listed = [option for listing in self.listings(name) for option in listing.options]
        return read_with_companions(options, {option.name for option in listed if option.is_file})

    def describe(self, name: str, options: Options) -> Description:
        request = pb.DescribeEnvironmentRequest(environment=_choice(name, options))
        message = self._unary_call("describe", request).description
        with _checking_contract():
            return decode_description(message)

    def model(self, name: str, options: Options) -> Model:
        description = self.describe(name, options)
        request = pb.GetModelRequest(environment=_choice(name, options))
        with _checking_contract():
            return decode_model(self._transport.call("model", request), description)

    def operate(self, name: str, control: str = "", action: Any = None) -> pb.OperateResponse:
        """Set a device's control to stopped, overridden or released; with none, read it."""
        value = f"CONTROL_{control or 'unspecified'}".upper()
        request = pb.OperateRequest(name=name, control=value)
        if action is not None:
            layout = Layout(decode_space(self.operate(name).action_space), "action")
            write_batch(request.action, layout.pack(action))
        return self._unary_call("operate", request)

    def open(
        self,
        name: str,
        options: Options,
        copies: int,
        *,
        with_info: bool = False,
        render_mode: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> Session:
        if not 1 <= copies < 1 << 32:
            raise InvalidInputError(f"a session cannot have {copies} copies")
        request = pb.Open(
            environment=_choice(name, options),
            copies=copies,
            lease_seconds=self._transport.lease_seconds,
            sends_heartbeats=True,
            with_info=with_info,
            render_mode=render_mode,
        )
        return Session(self._transport, request, timeout)

    def close(self) -> None:
        self._transport.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _unary_call(self, kind: str, request: Message) -> Any:
        responses = list(self._transport.call(kind, request))
        if len(responses) != 1:
            raise contract_error(f"{kind} got {len(responses)} responses")
        return responses[0]


def _choice(name: str, options: Options) -> pb.Choice:
    return pb.Choice(name=name, options=encode_map(options, refuse_object))


@contextmanager
def _checking_contract() -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise contract_error(error) from None
