"""Ray: a private instance, or a cluster that is already running."""

import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stepwire.core import plugins
from stepwire.errors import UnreachableError
from stepwire.net.channels import split_address


def private_variables(home: Path) -> dict[str, str]:
    """For a Ray that talks to nothing beyond this machine.

    Even with its statistics off, Ray asks the clouds' metadata addresses where it is, unless its
    home folder has a bootstrap file. So it gets a home of its own.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps it on loopback, on any system
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Gives the `ray` module. A private instance changes this process's variables for good."""
    plugins.need("ray", "ray")
    if address:  # Ray itself would try an unreachable one for many minutes
        host, port = split_address(address.removeprefix("ray://"))
        try:
            socket.create_connection((host.strip("[]"), port), timeout=5).close()
        except OSError as error:
            raise UnreachableError(f"cannot reach Ray at {address}: {error}") from None
    with tempfile.TemporaryDirectory() as home:
        if not address:
            os.environ.update(private_variables(Path(home)))
        import ray

        local = {} if address else {"include_dashboard": False}
        try:
            ray.init(address or "local", logging_level="ERROR", log_to_driver=False, **local)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise UnreachableError(f"cannot use Ray: {error}") from None
        try:
            yield ray
        finally:
            ray.shutdown()
