"""IR-SIM simulating a robot with eight beams, with no learner. Prints one JSON line.

The arguments are the room's size, its boxes and its posts, each as JSON.
"""

import json
import sys
import time
from pathlib import Path

import irsim
import numpy as np

(width, height), boxes, posts = map(json.loads, sys.argv[1:])
walls = [
    [0, -0.1, width, 0.1],
    [0, height, width, 0.1],
    [-0.1, 0, 0.1, height],
    [width, 0, 0.1, height],
]
obstacles = [
    {"shape": {"name": "rectangle", "length": w, "width": d}, "state": [x + w / 2, y + d / 2, 0]}
    for x, y, w, d in boxes + walls
] + [{"shape": {"name": "circle", "radius": r}, "state": [x, y, 0]} for x, y, r in posts]
robot = {
    "kinematics": {"name": "diff"},
    "shape": {"name": "circle", "radius": 0.15},
    "state": [4, 2.8, 0],
    "sensors": [{"name": "lidar2d", "range_max": 0.65, "angle_range": 5.4978, "number": 8}],
}
world = {"width": width, "height": height, "step_time": 0.2, "collision_mode": "unobstructed"}
Path("room.yaml").write_text(json.dumps({"world": world, "robot": [robot], "obstacle": obstacles}))

env = irsim.make("room.yaml", display=False, disable_all_plot=True, log_level="ERROR")
random, steps, start = np.random.default_rng(0), 0, time.perf_counter()
while time.perf_counter() - start < 2:
    env.step(np.array([[random.uniform(-1, 1)], [random.uniform(-1, 1)]]))
    env.get_lidar_scan()
    steps += 1
print(json.dumps({"steps_per_second": steps / (time.perf_counter() - start)}))
