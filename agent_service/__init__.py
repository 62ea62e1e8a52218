"""The agent service: it learns a policy from any environment service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_service.api import evaluate, load_policy, load_run, resume, solve, train
    from agent_service.client import Agent
    from agent_service.viz.tensorboard import TensorBoard

__all__ = [
    "Agent",
    "TensorBoard",
    "evaluate",
    "load_policy",
    "load_run",
    "resume",
    "solve",
    "train",
]
_MODULES = {"Agent": "client", "TensorBoard": "viz.tensorboard"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that an algorithm can be imported without gRPC."""
    if name not in __all__:
        raise AttributeError(f"module 'agent_service' has no attribute {name!r}")
    return getattr(import_module(f"agent_service.{_MODULES.get(name, 'api')}"), name)
