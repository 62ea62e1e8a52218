"""The environment service: it answers reset and step over gRPC."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from env_service.transport.server import Server, serve

__all__ = ["Server", "serve"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that an environment can be imported without gRPC."""
    if name not in __all__:
        raise AttributeError(f"module 'env_service' has no attribute {name!r}")
    return getattr(import_module("env_service.transport.server"), name)
