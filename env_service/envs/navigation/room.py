"""The robot's built-in room: 8 m by 6 m, furnished."""

import numpy as np

from env_service.envs.navigation.floor_plans import FloorPlan

SIZE = 8.0, 6.0
RESOLUTION = 0.025

BOXES = {  # left, bottom, width and depth, in metres
    "sofa": (0.0, 1.8, 0.9, 2.2),
    "coffee table": (1.9, 2.4, 0.6, 1.0),
    "bookcase": (2.5, 5.6, 2.0, 0.4),
    "counter": (6.0, 0.0, 2.0, 0.6),
    "partition": (4.6, 0.0, 0.1, 1.8),
    "armchair": (1.6, 0.5, 0.8, 0.8),
}
POSTS = {  # x, y and radius, in metres
    "plant": (0.5, 5.4, 0.25),
    "lamp": (3.9, 3.6, 0.12),
    **{f"table leg {x, y}": (x, y, 0.04) for x in (5.5, 6.9) for y in (3.2, 4.4)},
}


def furnished_room() -> FloorPlan:
    x, y = np.meshgrid(*(np.arange(RESOLUTION / 2, side, RESOLUTION) for side in SIZE))
    blocked = np.zeros(x.shape, bool)
    for left, bottom, width, depth in BOXES.values():
        blocked |= (x > left) & (x < left + width) & (y > bottom) & (y < bottom + depth)
    for centre_x, centre_y, radius in POSTS.values():
        blocked |= np.hypot(x - centre_x, y - centre_y) < radius
    return FloorPlan(blocked.astype(np.uint8), RESOLUTION)
