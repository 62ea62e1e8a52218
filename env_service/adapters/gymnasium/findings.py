"""What examining an environment showed, in a form that passes between processes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

from env_service.adapters.gymnasium.recipe import Recipe
from stepwire.core.arrays import Array
from stepwire.core.description import Description
from stepwire.v1 import environment_pb2 as pb
from stepwire.wire.descriptions import decode_description, encode_description


class Findings(NamedTuple):
    recipe: Recipe
    description: Description
    needs_own_process: bool = False
    """Each copy must be the only one that its process ever makes."""
    action_bounds: tuple[Array, Array] | None = None
    """These do not pass between processes, since a device stays with its guard."""

    def packed(self) -> dict[str, Any]:
        return {
            "description": encode_description(self.description).SerializeToString(),
            "is_old": self.recipe.is_old,
            "needs_own_process": self.needs_own_process,
        }

    @classmethod
    def unpacked(cls, recipe: Recipe, packed: Mapping[str, Any]) -> Self:
        description = decode_description(pb.Description.FromString(packed["description"]))
        recipe = replace(recipe, is_old=packed["is_old"])
        return cls(recipe, description, packed["needs_own_process"])
