"""A floor plan, and the ray caster that measures free distance on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from stepwire.arrays import Array, Flags, Integers
from stepwire.compiled import inlined
from stepwire.errors import InvalidInputError

_SHORTEST_STRIDE = 0.5  # cells
_SLACK = 1.5  # cells: two half diagonals, since clearance is kept by cell and not by point


@dataclass(frozen=True)
class Floor:
    """Square cells, indexed [y, x], with a blocked border. Kernels work in cells, not metres."""

    clearance: Array
    """From each cell's centre to the edge of the nearest blocked cell; negative inside one."""
    resolution: float
    """A cell's side, in metres."""

    @classmethod
    def of(cls, blocked: Flags, resolution: float) -> Self:
        distance = ndimage.distance_transform_edt(np.pad(~blocked, 1))
        return cls((distance - 0.5).astype(np.float32), resolution)

    def open_cells(self, radius: float, margin: float) -> Integers:
        """The [y, x] of the cells where a disc has `margin` to spare, in the largest region that
        it can roam.
        """
        labels, count = ndimage.label(self.clearance > radius)
        sizes = np.bincount(labels[self.clearance > radius + margin], minlength=count + 1)
        if not sizes.any():
            raise InvalidInputError("there is no room on this map for the robot to move")
        roomy = (labels == sizes.argmax()) & (self.clearance > radius + margin)
        return np.argwhere(roomy).astype(np.int32)


@inlined
def cast(
    clearance: Array, x: float, y: float, dx: float, dy: float, radius: float, reach: float
) -> float:
    """How far a disc can go from (x, y) along the unit vector (dx, dy), up to `reach`.

    A ray is a disc of radius 0. Each stride is as long as the clearance allows (sphere tracing),
    and never long enough to pass a blocked cell, so the border keeps every look-up on the map.
    """
    gone = 0.0
    while True:
        room = clearance[np.uint64(y + gone * dy), np.uint64(x + gone * dx)] - radius
        if room <= 0:
            return min(gone, reach * (1 - 1e-9))
        if gone >= reach or gone + room - _SLACK >= reach:
            return reach
        gone = min(gone + max(room - _SLACK, _SHORTEST_STRIDE), reach)
