"""pytest fixtures for integration tests. Installing Stepwire makes them available."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import pytest


@pytest.fixture
def stepwire_serve() -> Iterator[Callable[..., str]]:
    """Call it with {name: factory}: it starts a service on a free port, and gives its HOST:PORT."""
    from env_service.server import Server  # not before a test wants it

    with ExitStack() as stack:

        def serve(environments: Mapping[str, Callable[..., Any]] | None = None) -> str:
            return stack.enter_context(Server(environments, "127.0.0.1:0")).address

        yield serve


@pytest.fixture
def stepwire_address(stepwire_serve: Callable[..., str]) -> str:
    """The HOST:PORT of a service with the built-in environments and Gymnasium's."""
    return stepwire_serve()
