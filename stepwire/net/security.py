"""Who may connect, and what is encrypted. docs/operating.md explains the variables."""

import hmac
import ipaddress
import os
import re
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Self

import grpc

from stepwire.core.files import File
from stepwire.errors import InvalidInputError

_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Security:
    """Token and TLS settings. Each comes from the variable STEPWIRE_ and its name in capitals."""

    token: str = field(default="", repr=False)
    """The bearer token that a service demands and a client sends: 16 characters or more."""
    token_file: str = ""
    """Holds the token. A service that finds no such file makes one, with a random token."""
    tls_cert: str = ""
    """This side's own certificate chain, as a PEM file. It makes a service use TLS."""
    tls_key: str = ""
    """That certificate's key, as a PEM file."""
    tls_ca: str = ""
    """Makes a client use TLS, trusting this PEM file or, with "system", the usual authorities."""
    tls_client_ca: str = ""
    """Makes a service demand certificates that this PEM file vouches for."""
    trusted_hosts: str = ""
    """Hosts, separated by commas, whose traffic never leaves a private network."""

    @classmethod
    def from_environment(cls) -> Self:
        names = [each.name for each in fields(cls)]
        return cls(**{name: os.environ.get(f"STEPWIRE_{name.upper()}", "") for name in names})

    @classmethod
    def one_off(cls) -> Self:
        """A random token, for a service whose only client started it."""
        return cls(token=secrets.token_urlsafe(32))

    def variables(self) -> dict[str, str]:
        return {f"STEPWIRE_{name.upper()}": value for name, value in vars(self).items()}

    def secret(self) -> str:
        """The token, or "" if there is none."""
        token = (self.token or (self.token_file and File.read(self.token_file).text())).strip()
        given = self.token or self.token_file
        if given and not re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},1000}}", token):
            raise InvalidInputError(
                f"a token needs {_SHORTEST_TOKEN} to 1,000 ASCII characters, and no spaces"
            )
        return token

    def is_private(self, host: str) -> bool:
        return is_loopback(host) or host in map(str.strip, self.trusted_hosts.split(","))

    def for_listening(self, host: str) -> Self:
        """Load the token, and refuse to listen on a public `host` without authentication or TLS."""
        if self.token_file and not self.token:
            _create_token(Path(self.token_file))
        if self.tls_client_ca and not self.tls_cert:
            raise InvalidInputError("client certificates need TLS: set STEPWIRE_TLS_CERT too")
        token = self.secret()
        if not (is_loopback(host) or token or self.tls_client_ca):
            raise InvalidInputError(
                f"anyone could use a service on {host}: set STEPWIRE_TOKEN_FILE, or "
                "STEPWIRE_TLS_CLIENT_CA, or listen on 127.0.0.1"
            )
        if not (self.tls_cert or self.is_private(host)):
            raise InvalidInputError(
                f"the token would reach {host} in clear: set STEPWIRE_TLS_CERT and "
                f"STEPWIRE_TLS_KEY or, on a private network, STEPWIRE_TRUSTED_HOSTS={host}"
            )
        return replace(self, token=token)

    def admits(self, token: str) -> bool:
        return not self.token or hmac.compare_digest(token.encode(), self.token.encode())

    def metadata(self, host: str) -> tuple[tuple[str, str], ...]:
        """What a client sends with each call. The token is held back from an open network."""
        token = self.secret() if self.tls_ca or self.is_private(host) else ""
        return (("authorization", f"Bearer {token}"),) if token else ()

    def server_credentials(self) -> grpc.ServerCredentials:
        if not self.tls_cert:
            return grpc.insecure_server_credentials()
        authority = _authority(self.tls_client_ca) if self.tls_client_ca else None
        return grpc.ssl_server_credentials([self._identity()], authority, authority is not None)

    def channel_credentials(self) -> grpc.ChannelCredentials | None:
        if not self.tls_ca:
            return None
        authority = None if self.tls_ca == "system" else _authority(self.tls_ca)
        return grpc.ssl_channel_credentials(authority, *self._identity() if self.tls_cert else ())

    def _identity(self) -> tuple[bytes, bytes]:
        import ssl  # gRPC would only say that it cannot listen or connect

        if not self.tls_key:
            raise InvalidInputError("STEPWIRE_TLS_CERT needs its key: set STEPWIRE_TLS_KEY")
        key, chain = File.read(self.tls_key).content, File.read(self.tls_cert).content
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_cert, self.tls_key, "")
        except ssl.SSLError:
            raise InvalidInputError(
                f"{self.tls_cert} and {self.tls_key} are not a PEM certificate and its plain key"
            ) from None
        return key, chain


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _authority(path: str) -> bytes:
    if b"-----BEGIN CERTIFICATE-----" not in (content := File.read(path).content):
        raise InvalidInputError(f"{path} holds no PEM certificate")
    return content


def _create_token(path: Path) -> None:
    """Only its owner can read the file. Of services that start together, the first one wins."""
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, suppress(FileExistsError):
            (draft := Path(folder, "token")).touch(0o600)
            draft.write_text(f"{Security.one_off().token}\n")
            path.hardlink_to(draft)  # after closing it, for Windows
