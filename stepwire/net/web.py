"""HTTP serving for the dashboard and for both services' metrics."""

import ipaddress
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from stepwire.errors import InvalidInputError, UnreachableError
from stepwire.net.channels import split_address
from stepwire.net.security import Security

_MAX_CONNECTIONS = 256


class WebServer:
    """A uvicorn server in a thread, with the same TLS and token rules as the gRPC servers."""

    def __init__(self, address: str, security: Security | None = None) -> None:
        self._host, port = split_address(address)
        self.security = (security or Security.from_environment()).for_listening(self._host)
        family = socket.AF_INET6 if self._host.startswith("[") else socket.AF_INET
        try:
            self._socket = socket.create_server((self._host.strip("[]"), port), family=family)
        except OSError as error:
            raise InvalidInputError(f"cannot listen on {address}: {error.strerror}") from None
        self.scheme = "https" if self.security.tls_cert else "http"
        self.address = f"{self._host}:{self._socket.getsockname()[1]}"

    def start(
        self,
        app: ASGIApp,
        names: Sequence[str] = (),
        is_open: Callable[[str, str], bool] = lambda *_: False,
    ) -> None:
        """Serve `app` under the host `names`. A request needs the token, unless
        `is_open(path, bearer_secret)` is true.
        """
        security, self._app, self._is_open = self.security, app, is_open
        hosts = "localhost", self._host, *security.trusted_hosts.split(","), *names
        self._names = {host.lower() for host in hosts}
        config = uvicorn.Config(
            self._authorize,
            interface="asgi3",
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=1,
            ssl_certfile=security.tls_cert or None,
            ssl_keyfile=security.tls_key or None,
            ssl_ca_certs=security.tls_client_ca or None,
            ssl_cert_reqs=ssl.CERT_REQUIRED if security.tls_client_ca else ssl.CERT_NONE,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[self._socket]], daemon=True)
        self._thread.start()
        while not self._server.started:
            self._thread.join(0.01)
            if not self._thread.is_alive():
                raise UnreachableError(f"cannot serve on {self.address}")

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    async def _authorize(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Check Host and Origin too, against DNS rebinding and cross-site request forgery."""
        headers, app = Headers(scope=scope), self._app
        host = headers.get("host", "")
        secret = headers.get("authorization", "").removeprefix("Bearer ")
        own_origin = f"{scope['scheme']}://{host}"
        is_foreign = headers.get("origin", own_origin) != own_origin
        if not self._is_own_host(host):
            app = JSONResponse({"error": "this server does not answer to that host name"}, 421)
        elif is_foreign and scope["method"] not in ("GET", "HEAD"):
            app = JSONResponse({"error": "this request came from another site"}, 403)
        elif not (self.security.admits(secret) or self._is_open(scope["path"], secret)):
            app = JSONResponse({"error": "this needs the token"}, 401)
        await app(scope, receive, send)

    def _is_own_host(self, host: str) -> bool:
        """An IP address is safe, since nobody can point it elsewhere."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def metrics_registry(collect: Callable[[], Iterable[Any]]) -> CollectorRegistry:
    """Prometheus metrics: those that `collect` gives at each scrape, and the process's own."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(type("Collector", (), {"collect": staticmethod(collect)})())
    return registry
