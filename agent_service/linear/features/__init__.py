"""Features turn observations into indices and values. A table is the one-index case."""

from agent_service.config.settings import Settings
from agent_service.core.inputs import Inputs
from agent_service.linear.features.base import Features
from agent_service.linear.features.linear import Linear
from agent_service.linear.features.table import Table
from agent_service.linear.features.tiles import Tiles
from stepwire.core.spaces import Layout

__all__ = ["Features", "Linear", "Table", "Tiles", "make_features"]


def make_features(
    observations: Layout, actions: int, settings: Settings, replays: bool = False
) -> Features:
    """`replays` says that the learner can win back its weights if tiles are cut again."""
    inputs = Inputs(observations, settings.widest_bound)
    match settings.features:
        case "linear":
            return Linear(inputs)
        case "tiles":
            return Tiles(inputs, actions, settings.tilings, settings.seed, not replays)
        case "bins":
            return Table(inputs, actions, [int(count) for count in settings.bins.split(",")])
        case _:
            return Table(inputs, actions)
