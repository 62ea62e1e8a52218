"""A floor plan, and the ray caster that measures free distance on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from env_service.envs.rendering.canvas import DARK, WHITE, Canvas
from stepwire.core.arrays import Array, Flags, Integers
from stepwire.errors import InvalidInputError, LimitError
from stepwire.numerics.compiled import inlined

MAX_CELLS = 6000 * 6000

_SHORTEST_STRIDE = 0.5  # cells
_SLACK = 1.5  # cells: two half diagonals, since clearance is kept by cell and not by point


@dataclass(frozen=True)
class Floor:
    """An occupancy grid's distance field, as [y, x], with a blocked border. Kernels use cells."""

    clearance: Array
    """From each cell's centre to the edge of the nearest blocked cell; negative inside one."""
    resolution: float
    """A cell's side, in metres."""
    corner: tuple[float, float] = (0.0, 0.0)
    """Where the cell [0, 0] begins, in metres."""

    @classmethod
    def of(cls, blocked: Flags, resolution: float, coarsest: float = math.inf) -> Self:
        """Only the part with free cells is kept, in cells no larger than `coarsest`."""
        if blocked.all():
            raise InvalidInputError("this map has no free space")
        ys, xs = (np.flatnonzero(~blocked.all(axis=axis)) for axis in (1, 0))
        free = ~blocked[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1]
        parts = max(math.ceil(resolution / coarsest - 1e-6), 1)
        check_cells(free.size * parts**2)
        fine, side = free.repeat(parts, axis=0).repeat(parts, axis=1), resolution / parts
        clearance = (ndimage.distance_transform_edt(np.pad(fine, 1)) - 0.5).astype(np.float32)
        return cls(clearance, side, (xs[0] * resolution - side, ys[0] * resolution - side))

    def metres(self, cells: Array) -> Array:
        return cells * self.resolution + self.corner

    @cached_property
    def _background(self) -> Canvas:
        margin = max(self.clearance.shape) // 60 + 1
        blocked = np.pad(self.clearance < 0, margin, constant_values=True)
        canvas = Canvas(-margin, -margin, *blocked.shape[::-1])
        canvas.raster([WHITE, DARK], blocked)
        return canvas

    def canvas(self) -> Canvas:
        """A new picture of the floor, to draw on in cells."""
        return self._background.copy()

    def open_cells(self, radius: float, margin: float) -> Integers:
        """The [y, x] where a disc has `margin` to spare, in the largest region open to it."""
        labels, count = ndimage.label(self.clearance > radius)
        sizes = np.bincount(labels[self.clearance > radius + margin], minlength=count + 1)
        if not sizes.any():
            raise InvalidInputError("there is no room on this map for the robot to move")
        roomy = (labels == sizes.argmax()) & (self.clearance > radius + margin)
        return np.argwhere(roomy).astype(np.int32)


def check_cells(cells: float) -> None:
    if cells > MAX_CELLS:
        raise LimitError(f"this floor needs {cells:,.0f} cells, and the limit is {MAX_CELLS:,}")


@inlined
def cast_ray(
    clearance: Array, x: float, y: float, dx: float, dy: float, radius: float, reach: float
) -> float:
    """How far a disc can go from (x, y) along the unit vector (dx, dy), up to `reach`.

    A ray is a disc of radius 0. Each stride is as long as the clearance allows (sphere tracing;
    Hart, 1996) and never passes a blocked cell, so the border keeps every look-up on the map.
    """
    travelled = 0.0
    while True:
        room = clearance[np.uint64(y + travelled * dy), np.uint64(x + travelled * dx)] - radius
        if room <= 0:
            return min(travelled, reach * (1 - 1e-9))
        if travelled >= reach or travelled + room - _SLACK >= reach:
            return reach
        travelled = min(travelled + max(room - _SLACK, _SHORTEST_STRIDE), reach)
