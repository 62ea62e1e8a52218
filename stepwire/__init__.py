"""Reinforcement learning over a wire: what the two services and their users share."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stepwire.errors import StepwireError

if TYPE_CHECKING:
    from stepwire.gymnasium_env import make, make_vec

__all__ = ["StepwireError", "make", "make_vec"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without NumPy or gRPC."""
    if name not in __all__:
        raise AttributeError(f"module 'stepwire' has no attribute {name!r}")
    return getattr(import_module("stepwire.gymnasium_env"), name)
