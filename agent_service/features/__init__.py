"""Features turn observations into indices and values. A table is the one-index case."""

from agent_service.features.base import Features
from agent_service.features.inputs import Inputs
from agent_service.features.linear import Linear
from agent_service.features.table import Table
from agent_service.features.tiles import Tiles
from agent_service.settings import Settings
from stepwire.spaces import Layout

__all__ = ["Features", "Linear", "Table", "Tiles", "make_features"]


def make_features(observations: Layout, actions: int, settings: Settings) -> Features:
    inputs = Inputs(observations, settings.widest_bound)
    match settings.features:
        case "linear":
            return Linear(inputs)
        case "tiles":
            trust_bounds = settings.algorithm != "replay"
            return Tiles(inputs, actions, settings.tilings, settings.seed, trust_bounds)
        case "bins":
            return Table(inputs, actions, [int(count) for count in settings.bins.split(",")])
        case _:
            return Table(inputs, actions)
