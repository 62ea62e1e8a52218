"""Draws the paths of a batch's first few copies."""

import numpy as np

from env_service.envs.rendering.canvas import BLUE, GREEN, WHITE, Canvas
from stepwire.core.arrays import Array, Integers

_COLOURS = BLUE, "#e07b39", GREEN, "#9a5fc9", "#17a2b8", "#c9508f"
_MAX_STEPS = 20_000


class Trails:
    """Where each of the first few copies has been in its present episode."""

    def __init__(self, poses: Array) -> None:
        """`poses` is [copy, field], begins with x and y, and is updated in place by its owner."""
        self._positions = poses[: len(_COLOURS), :2]
        self._paths = np.zeros((1, *self._positions.shape))  # [time, copy, x or y]

    def add(self) -> None:
        self._paths = np.concatenate([self._paths[-_MAX_STEPS:], self._positions[None]])

    def restart(self, copies: Integers) -> None:
        shown = copies[copies < len(_COLOURS)]
        self._paths[:, shown] = self._positions[shown]

    def draw(self, canvas: Canvas, headings: Array, radius: float) -> Array:
        """Each copy as its path, and a disc with a line along its heading."""
        size = max(radius, 5 * canvas.pixel)
        shown = list(zip(self._paths.swapaxes(0, 1), headings, _COLOURS, strict=False))
        for path, heading, colour in reversed(shown):  # the first copy on top
            canvas.line(path, colour)
            canvas.disc(path[-1], size, colour)
            tip = path[-1] + size * np.array([np.cos(heading), np.sin(heading)])
            canvas.line([path[-1], tip], WHITE, size / 4)
        return canvas.pixels()
