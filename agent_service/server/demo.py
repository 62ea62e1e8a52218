"""The runs that `docker-compose up` starts, the first time."""

from agent_service.server.manager import Manager
from stepwire.core.process import log
from stepwire.errors import StepwireError

WORLDS = {
    "gridworld": ({}, 1_000_000_000),
    "ads": ({}, 40_000_000),
    "robot": ({"reward": "travel"}, 40_000_000),
}
"""Their options, and budgets that last long enough to watch."""


def demonstrate(manager: Manager) -> None:
    """The environments that a service's owner added or, with none, three of ours."""
    marker = manager.store.folder / ".demonstrated"
    done = marker.read_text().splitlines() if marker.exists() else []
    custom = [listing.name for listing in manager.directory.listings() if not listing.built_in]
    for name in custom or WORLDS:
        if name in done:
            continue
        options, steps = WORLDS.get(name, ({}, None))
        try:
            if manager.directory.service(name).describe(name, options).device:
                log.info("%s is a real device: start its run yourself, from the page", name)
                continue
            manager.start(name, options, {"steps": steps})
        except StepwireError as error:
            log.error("%s cannot start: %s", name, error)
            continue
        with marker.open("a") as file:
            print(name, file=file)
