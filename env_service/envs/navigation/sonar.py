"""Sensors that each watch a whole 45° sector, since thin beams miss table legs."""

import math

import numpy as np

from env_service.envs.navigation.floor import Floor, cast_ray
from stepwire.core.arrays import Array, Floats, Integers
from stepwire.numerics.compiled import inlined, kernel

SECTORS = 8
_BEARINGS = 64  # one bit each in a word


class Sonar:
    """Obstacle sensors for one floor, which cache the clear bearings from each cell visited.

    So a position is read to the nearest cell, and a heading to the nearest 5.6°.
    """

    def __init__(self, floor: Floor, reach: float) -> None:
        self._clearance, self._reach = floor.clearance, reach
        # Rays are under a cell apart at full reach, so that nothing fits between two.
        rays = _BEARINGS * math.ceil(1.5 * math.tau * reach / _BEARINGS)
        angles = (np.arange(rays) + 0.5) * math.tau / rays - math.pi / SECTORS
        self._rays = np.column_stack([np.cos(angles), np.sin(angles)])
        # The bearings that are clear, with 0 for "not yet known". One store publishes a cell, so
        # sessions can share this without a lock.
        self._clear = np.zeros(floor.clearance.shape, np.uint64)

    def sense(self, poses: Floats) -> Integers:
        """For each pose, a bit for each sector, anticlockwise from the one straight ahead."""
        return _sense(self._clearance, self._reach, self._rays, self._clear, poses)

    def measure(self, poses: Floats) -> Array:
        """For each pose and sector, how far the nearest obstacle is from the robot's centre."""
        return _measure(self._clearance, self._reach, self._rays, poses)


@kernel
def _sense(clearance: Array, reach: float, rays: Floats, known: Array, poses: Floats) -> Integers:
    readings = np.empty((len(poses), SECTORS), np.uint8)
    for i in range(len(poses)):
        x, y = np.uint64(poses[i, 0]), np.uint64(poses[i, 1])
        if not known[y, x]:
            known[y, x] = _clear_bearings(clearance, reach, rays, x + 0.5, y + 0.5)
        blocked = ~known[y, x]
        turn = np.uint64(poses[i, 2] * (_BEARINGS / math.tau) + 0.5) % np.uint64(_BEARINGS)
        ahead = blocked >> turn | blocked << (np.uint64(_BEARINGS) - turn) % np.uint64(_BEARINGS)
        for sector in range(SECTORS):
            readings[i, sector] = (ahead >> np.uint64(8 * sector)) & np.uint64(0xFF) != 0
    return readings


@inlined
def _clear_bearings(clearance: Array, reach: float, rays: Floats, x: float, y: float) -> np.uint64:
    blocked = np.uint64(0)
    for ray in range(len(rays)):
        if cast_ray(clearance, x, y, rays[ray, 0], rays[ray, 1], 0.0, reach) < reach:
            blocked |= np.uint64(1) << np.uint64(ray * _BEARINGS // len(rays))
    return ~blocked


@kernel
def _measure(clearance: Array, reach: float, rays: Floats, poses: Floats) -> Array:
    ranges = np.full((len(poses), SECTORS), reach, np.float32)
    for i in range(len(poses)):
        x, y, _, cosine, sine = poses[i]
        for ray in range(len(rays)):
            dx = rays[ray, 0] * cosine - rays[ray, 1] * sine
            dy = rays[ray, 0] * sine + rays[ray, 1] * cosine
            sector = ray * SECTORS // len(rays)
            if cast_ray(clearance, x, y, dx, dy, 0.0, ranges[i, sector]) < ranges[i, sector]:
                ranges[i, sector] = cast_ray(clearance, x, y, dx, dy, 0.0, reach)
    return ranges
