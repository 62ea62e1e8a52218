"""pytest fixtures for integration tests. Installing Stepwire makes them available.

pytest loads this in every project, and one may have an `env_service` of its own.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pkgutil import resolve_name
from typing import Any

import pytest


@pytest.fixture
def stepwire_serve() -> Iterator[Callable[..., str]]:
    """Call it with {name: factory}: it starts a service on a free port, and gives its HOST:PORT."""
    server = resolve_name("env_service.transport.server:Server")  # not before a test wants it

    with ExitStack() as stack:

        def serve(environments: Mapping[str, Callable[..., Any]] | None = None) -> str:
            return stack.enter_context(server(environments, "127.0.0.1:0")).address

        yield serve


@pytest.fixture
def stepwire_address(stepwire_serve: Callable[..., str]) -> str:
    """The HOST:PORT of a service with the built-in environments and Gymnasium's."""
    return stepwire_serve()
