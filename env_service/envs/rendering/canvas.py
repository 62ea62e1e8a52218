"""Draws frames with Pillow: shapes, bar charts and text."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from stepwire.core.arrays import Array

WHITE, DARK, GREY = "#fbfaf7", "#39424e", "#d9dde2"
BLUE, GREEN, RED, AMBER = "#2f6fde", "#2e9e5b", "#d9483b", "#e8a33d"

_LONG_SIDE = 640  # pixels
_OVERSAMPLING = 2
_MAX_BARS = 20


class Canvas:
    """An image to draw on, in an environment's own units, with y upwards."""

    def __init__(self, left: float, bottom: float, width: float, height: float) -> None:
        self._scale = _OVERSAMPLING * _LONG_SIDE / max(width, height)
        self.pixel = _OVERSAMPLING / self._scale  # its side, in those units
        self._corner = np.array([left, bottom + height])
        size = (max(round(side * self._scale), _OVERSAMPLING) for side in (width, height))
        self._image = Image.new("RGB", (next(size), next(size)), WHITE)

    def copy(self) -> "Canvas":
        duplicate = copy.copy(self)
        duplicate._image = self._image.copy()
        return duplicate

    def raster(self, colours: Sequence[str], cells: Array) -> None:
        """Fill the canvas with cells, indexed [y, x], each of which picks a colour."""
        image = Image.fromarray(cells[::-1].astype(np.uint8), "P")
        image.putpalette([part for each in colours for part in bytes.fromhex(each[1:])])
        shrinking = image.width > self._image.width
        method = Image.Resampling.BOX if shrinking else Image.Resampling.NEAREST
        self._image.paste(image.convert("RGB").resize(self._image.size, method))

    def disc(self, centre: ArrayLike, radius: float, colour: str, min_pixels: float = 1.5) -> None:
        """It is drawn with a radius of at least `min_pixels` pixels."""
        pixels = max(radius * self._scale, min_pixels * _OVERSAMPLING)
        ImageDraw.Draw(self._image).circle(self._pixels(centre)[0], pixels, colour)

    def line(self, points: ArrayLike, colour: str, width: float = 0.0) -> None:
        pixels = round(max(width * self._scale, 1.5 * _OVERSAMPLING))
        ImageDraw.Draw(self._image).line(self._pixels(points), colour, pixels, "curve")

    def polygon(self, points: ArrayLike, colour: str) -> None:
        ImageDraw.Draw(self._image).polygon(self._pixels(points), colour)

    def text(self, place: ArrayLike, text: str, anchor: str = "lm", size: float = 15) -> None:
        at, font_size = self._pixels(place)[0], max(size * _OVERSAMPLING, 1)
        ImageDraw.Draw(self._image).text(at, text, DARK, anchor=anchor, font_size=font_size)

    def pixels(self) -> Array:
        return np.asarray(self._image.reduce(_OVERSAMPLING))

    def _pixels(self, points: ArrayLike) -> list[tuple[float, float]]:
        shifted = (np.reshape(points, (-1, 2)) - self._corner) * (self._scale, -self._scale)
        return [(x, y) for x, y in shifted.tolist()]


def bar_chart(title: str, bars: Mapping[str, float], marked: str = "") -> Array:
    """Probabilities, as labelled bars. Only the largest few are shown."""
    shown = sorted(sorted(bars, key=lambda name: -bars[name])[:_MAX_BARS], key=list(bars).index)
    canvas = Canvas(0, -_MAX_BARS - 0.5, 32, _MAX_BARS + 2)
    canvas.text((0.5, 0.7), title[:80])
    for row, name in enumerate(shown, start=1):
        canvas.text((11, 0.4 - row), name[:28], "rm")
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (17 * bars[name], 0.8) + (11.5, -row)
        canvas.polygon(corners, AMBER if name == marked else BLUE)
        canvas.text((12 + 17 * bars[name], 0.4 - row), f"{bars[name]:.0%}")
    return canvas.pixels()


def text_picture(text: str) -> Array:
    """Text as an image, with each character in a cell of its own, as a terminal has them."""
    rows = text.splitlines() or [""]
    side = max(len(rows), *map(len, rows), 3) + 1
    canvas = Canvas(-1, -side + 1, side, side)
    for y, row in enumerate(rows):
        for x, character in enumerate(row):
            canvas.text((x, -y), character, "mm", 0.8 * _LONG_SIDE / side)
    return canvas.pixels()
