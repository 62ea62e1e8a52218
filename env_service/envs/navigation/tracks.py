"""A race track: a closed centre line, with the road's width to either side."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw

from env_service.envs.navigation.floor import Floor, check_cells
from stepwire.core.arrays import Floats
from stepwire.core.csv_files import Sheet
from stepwire.core.files import File

_COLUMNS = "x", "y", "right", "left"
_SPELLINGS = {
    "x_m": "x", "y_m": "y", "w_tr_right_m": "right", "w_tr_left_m": "left",
    "w_tr_right": "right", "w_tr_left": "left", "width_right": "right", "width_left": "left",
}  # fmt: skip
_CELLS_ACROSS = 20  # of the road at its narrowest
_WIDEST_GAP = 10  # segment lengths; a wider gap from the end to the start is no loop


@dataclass(frozen=True)
class Track:
    """The points of a centre line, in order."""

    points: Floats
    """Rows of x, y, and the width to the right and to the left, in metres."""

    @classmethod
    def read(cls, file: File) -> Self:
        rows = []
        for row in Sheet(file, _COLUMNS, _SPELLINGS):
            rows.append([row.number(column) for column in _COLUMNS])
            if min(rows[-1][2:]) <= 0 or max(map(abs, rows[-1])) > 1e8:
                raise row.error("each width must be above 0, and no number over 1e8 metres")
        points = np.array(rows).reshape(-1, len(_COLUMNS))
        points = points[(points[:, :2] != np.roll(points[:, :2], -1, axis=0)).any(axis=1)]
        if len(points) < 3:
            raise file.error("a track needs at least three different points")
        track = cls(points)
        if (gap := track.segment_lengths[-1]) > _WIDEST_GAP * track.segment_lengths[:-1].max():
            raise file.error(f"a track must be a loop, but this ends {gap:.0f} m from its start")
        return track

    @classmethod
    def built_in(cls) -> Self:
        angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
        radii = 70 + 18 * np.sin(2 * angles + 1) + 16 * np.sin(3 * angles) + 7 * np.cos(5 * angles)
        x, y = 1.4 * radii * np.cos(angles), radii * np.sin(angles)
        return cls(np.column_stack([x, y, np.full((len(x), 2), 6.0)]))

    @property
    def segment_lengths(self) -> Floats:
        """The distance from each point to the next."""
        return np.hypot(*(np.roll(self.points[:, :2], -1, axis=0) - self.points[:, :2]).T)

    @property
    def narrowest(self) -> float:
        return float(self.points[:, 2:].sum(axis=1).min())

    def waypoints(self, spacing: float) -> Floats:
        """Points about this far apart: rows of x, y, both widths, and the road's unit direction."""
        along = np.concatenate([[0], self.segment_lengths.cumsum()])
        wanted = np.linspace(0, along[-1], max(round(along[-1] / spacing), 8), endpoint=False)
        columns = [np.interp(wanted, along[:-1], x, period=along[-1]) for x in self.points.T]
        centre = columns[0] + 1j * columns[1]
        ahead = np.exp(1j * np.angle(np.roll(centre, -1) - np.roll(centre, 1)))
        return np.column_stack([*columns, ahead.real, ahead.imag])

    def floor(self) -> tuple[Floor, Floats]:
        """The road, and where the floor's coordinates begin in the track's."""
        side, margin = self.narrowest / _CELLS_ACROSS, self.points[:, 2:].max()
        origin = self.points[:, :2].min(axis=0) - margin
        size = (self.points[:, :2].max(axis=0) + margin - origin) / side + 1
        check_cells(max(size.prod(), self.segment_lengths.sum() / side))
        image = Image.new("1", (int(size[0]), int(size[1])))
        draw = ImageDraw.Draw(image)
        swept = self.waypoints(2 * side)  # a disc is swept along these
        for middle, width in zip(road_centres(swept), swept[:, 2:4].sum(axis=1), strict=True):
            draw.circle(tuple((middle - origin) / side - 0.5), width / 2 / side - 0.5, 1)
        return Floor.of(~np.asarray(image), side), origin


def road_centres(waypoints: Floats) -> Floats:
    """The middle of the road at each waypoint: off the centre line where the widths differ."""
    x, y, right, left, dx, dy = waypoints.T
    leftwards = (left - right) / 2
    return np.column_stack([x - leftwards * dy, y + leftwards * dx])
