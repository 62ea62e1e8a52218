"""The sources, by the name that a user gives as the environment."""

from contextlib import closing
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any

from stepwire.client.replicas import Endpoint
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.values import decode_value, encode_value

if TYPE_CHECKING:
    from agent_service.sources.base import Source

LOCAL = {"ads-log": ("offline", "LogSource"), "live": ("live", "LiveSource")}
"""Those that no service offers: each one's package and class, imported when it is needed."""


def source_class(name: str) -> type["Source"]:
    path = "{}.source:{}".format(*LOCAL[name]) if name in LOCAL else "remote:RemoteSource"
    return resolve_name(f"{__package__}.{path}")


def open_source(name: str, endpoint: Endpoint) -> closing["Source"]:
    return closing(source_class(name)(name, endpoint))


def options_module(name: str) -> ModuleType:
    """It has a local source's `SUMMARY` and `Options`."""
    return import_module(f"{__package__}.{LOCAL[name][0]}.options")


def local_listing(name: str) -> pb.Listing:
    """A local source, as a service would list it."""
    listing = pb.Listing(name=name, summary=options_module(name).SUMMARY, built_in=True)
    for key, it in options_module(name).Options.model_fields.items():
        default = encode_value(None if it.is_required() else it.default)
        listing.options.add(name=key, help=it.description, default_value=default)
    return listing


def options_of(listing: pb.Listing) -> list[dict[str, Any]]:
    return [
        {
            "name": it.name,
            "default": decode_value(it.default_value),
            "help": it.help,
            "is_file": it.is_file,
        }
        for it in listing.options
    ]
