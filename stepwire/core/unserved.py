"""The environments that no service offers, because the learner reads them for itself."""

from importlib import import_module
from typing import Any, NamedTuple

LOG, LIVE = "ads-log", "live"


class Unserved(NamedTuple):
    """Each is imported when it is needed."""

    options: str
    """A module with `SUMMARY` and `Options`."""
    source: str


UNSERVED = {
    LOG: Unserved(
        "agent_service.sources.offline.options", "agent_service.sources.offline.source:LogSource"
    ),
    LIVE: Unserved(
        "agent_service.sources.live.options", "agent_service.sources.live.source:LiveSource"
    ),
}


def summary_of(name: str) -> str:
    return import_module(UNSERVED[name].options).SUMMARY


def options_of(name: str) -> list[dict[str, Any]]:
    fields = import_module(UNSERVED[name].options).Options.model_fields
    return [
        {"name": key, "default": None if it.is_required() else it.default, "help": it.description}
        for key, it in fields.items()
    ]
