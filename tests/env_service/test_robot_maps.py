"""Floor plans and race tracks, from the files that people have."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from agent_service.core.step import States
from env_service.envs.navigation.floor_plans import FREE, OCCUPIED, UNKNOWN, read_plan
from env_service.envs.navigation.tracks import Track
from stepwire.core.files import File
from stepwire.errors import InvalidInputError, LimitError
from tests.helpers import train, world

ROOM = "#######\n#.....#\n#.....#\n#.....#\n#######"
SQUARE = "x,y,right,left\n0,0,5,5\n100,0,5,5\n100,100,5,5\n0,100,5,5\n"


def ros_map(pixels, name="plan.png", **keys):
    Image.fromarray(np.array(pixels, np.uint8)).save(name)
    keys = {"image": name, "resolution": 0.05} | keys
    Path("plan.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return File.read("plan.yaml"), File.read(name)


def hit_rate_and_coverage(robot, choose, copies=1000):
    """The share of steps that hit, and the half-metre cells that an episode visits."""
    robots, hits, cells = robot.open(copies, False), [], []
    outcome = robots.reset(1, {})
    for _ in range(199):
        cells.append(robot.in_map_frame(robots._poses)[:, :2] // 0.5 @ [1, 10_000])
        outcome = robots.step([choose(outcome.observations[0]).astype(np.uint8)])
        hits.append(np.mean(outcome.rewards == 4))
    return np.mean(hits), np.mean([len(set(path)) for path in np.transpose(cells)])


def at_random(seen, random=np.random.default_rng(0)):  # noqa: B008
    return random.integers(4, size=len(seen))


@pytest.mark.parametrize(
    ("name", "counts"), [("depot", [179_481, 5947, 0]), ("tb3_sandbox", [7903, 870, 138_683])]
)
def test_the_public_maps_have_their_published_counts(shared_data, name, counts):
    files = (File.read(shared_data / "ros" / f"{name}.{kind}") for kind in ("yaml", "pgm"))
    assert np.bincount(read_plan(*files, None).cells.ravel(), minlength=3).tolist() == counts


@pytest.mark.parametrize(
    ("pixels", "keys", "cells"),
    [
        ([[0, 205, 254]], {}, [OCCUPIED, UNKNOWN, FREE]),
        ([[0, 100, 254]], {"negate": 1}, [FREE, UNKNOWN, OCCUPIED]),
        ([[51, 52, 203, 204]], {"occupied_thresh": 0.8, "free_thresh": 0.2}, [1, 2, 2, 0]),
        ([[0, 50, 100, 255]], {"mode": "Raw"}, [FREE, UNKNOWN, OCCUPIED, UNKNOWN]),
        ([[[255] * 4, [255, 255, 255, 0], [0, 0, 255, 255]]], {"mode": "scale"}, [0, 2, 1]),
    ],
)
def test_thresholds_negation_and_modes(pixels, keys, cells):
    assert read_plan(*ros_map(pixels, **keys), None).cells.tolist() == [cells]


@pytest.mark.parametrize("name", ["plan.jpg", "plan.JPEG"])
def test_a_jpeg_and_keys_that_map_server_ignores_are_taken(name):
    pixels = np.full((64, 64), 254)
    pixels[:, :16] = 0
    extra = {"frame_id": "map", "model": "burger", "origin_x": 3, "zones": "{dock: [1, 2]}"}
    plan, image = ros_map(pixels, name, **extra)
    for files in (plan, image), (image, None):
        assert read_plan(*files, None).cells.tolist() == [[OCCUPIED] * 16 + [FREE] * 48] * 64
    assert world("robot", map="plan.yaml").open(1, False).reset(0, {}).observations


def test_the_origin_is_the_bottom_left_and_unknown_space_blocks():
    pixels = np.full((60, 80), 205)
    pixels[:30, 40:] = 254  # the top right quarter
    ros_map(pixels, "plan.pgm", origin=[10, 20, 0])
    robots = world("robot", map="plan.yaml", telemetry=True).open(300, True)
    poses = np.array([info["pose"] for info in robots.reset(0, {}).infos.values()])
    assert (poses[:, :2] > [12.15, 21.65]).all() and (poses[:, :2] < [13.85, 22.85]).all()


@pytest.mark.parametrize("options", [{}, {"radius": 0.02, "stride": 0.6}, {"slip": 0.5}])
def test_it_never_passes_a_wall_one_pixel_thick_and_diagonal(options):
    pixels = np.full((120, 120), 254)
    pixels[np.arange(110), np.arange(110) + 10] = 0
    ros_map(pixels)
    robot = world("robot", map="plan.yaml", **options)
    robots = robot.open(500, False)
    outcome = robots.reset(0, {})
    for _ in range(199):
        outcome = robots.step([at_random(outcome.observations[0]).astype(np.uint8)])
        assert robot.in_map_frame(robots._poses)[:, :2].sum(axis=1).max() < 6.55


def test_ranges_are_metres_from_the_rim_and_noise_is_as_stated():
    Path("room.txt").write_text(ROOM)
    readings = {}
    for noise in 0, 0.05:
        robot = world("robot", map="room.txt", ranges=True, reach=2, sensor_noise=noise)
        robots = robot.open(2000, False)
        robots.reset(0, {})
        robots._poses[:] = (
            *(np.array([1.5, 1.25]) - robot.floor.corner) / robot.floor.resolution,
            0,
            1,
            0,
        )
        readings[noise] = robots._readings()
    assert readings[0][0, ::2] == pytest.approx([1.35, 0.6, 0.85, 0.6], abs=0.05)
    assert np.std(readings[0.05] - readings[0]) == pytest.approx(0.05, rel=0.05)
    clean, noisy = (world("robot", sensor_noise=p).open(5000, False).reset(0, {}) for p in (0, 0.1))
    assert np.mean(clean.observations[0] != noisy.observations[0]) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image: plan.png\nresolution: [1", "plan.yaml, line 2: this is not YAML"),
        ("image: plan.png", "plan.yaml: key resolution is missing"),
        ("resolution: 1", "plan.yaml: the key image is missing"),
        ("image: gone.png\nresolution: 1", "cannot read gone.png"),
        ("image: plan.yaml\nresolution: 1", "not a PGM, PNG, BMP or JPEG"),
        ("image: plan.png\nresolution: -1", "resolution=-1"),
        ("image: plan.png\nresolution: 1\nnegat: 1", "did you mean 'negate'"),
        ("image: plan.png\nresolution: 1\nfree_threshold: 0.1", "did you mean 'free_thresh'"),
        ("image: plan.png\nresolution: 0.001", "no room"),
        ("a: &a [1]\nb: *a", "aliases"),
    ],
)
def test_a_broken_map_is_named(text, cause):
    ros_map(np.full((9, 9), 254))
    Path("plan.yaml").write_text(text)
    with pytest.raises(InvalidInputError, match=re.escape(cause)):
        world("robot", map="plan.yaml")


def test_a_floor_past_the_limit_is_refused_at_once():
    ros_map(np.full((9, 9), 254), resolution=1000)
    with pytest.raises(LimitError, match="cells"):
        world("robot", map="plan.yaml")


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(k, marks=pytest.mark.soak) for k in (0, 2, 3, 4))]
)
@pytest.mark.parametrize(
    ("name", "further"), [pytest.param("depot", 1.9, marks=pytest.mark.soak), ("tb3_sandbox", 1.4)]
)
def test_the_robot_learns_real_floors(shared_data, name, further, seed):
    options = {"map": shared_data / "ros" / f"{name}.yaml", "reward": "travel"}
    policy, robot = train("robot", options, seed=seed).policy, world("robot", **options)
    random_hits, random_cells = hit_rate_and_coverage(robot, at_random)
    hits, cells = hit_rate_and_coverage(robot, lambda seen: policy.batch(seen))
    assert hits <= random_hits / 10
    assert cells >= further * random_cells


@pytest.mark.slow
def test_norisring_has_its_published_length_and_is_learned(shared_data):
    path = shared_data / "tracks" / "Norisring.csv"
    track = Track.read(File.read(path))
    assert (len(track.points), round(track.segment_lengths.sum(), 2)) == (460, 2295.75)
    policy, cars = (
        train("driving", {"track": path}).policy,
        world("driving", track=path).open(200, True),
    )
    outcome, ends = cars.reset(1, {}), {}
    while len(ends) < 200:
        outcome = cars.step(policy.select(States(outcome.observations)))
        ends = (outcome.endings.infos if outcome.endings else {}) | ends
    assert np.mean([end["laps"] >= 1 and not end["crashed"] for end in ends.values()]) >= 0.95


def test_a_car_steers_senses_progresses_and_crashes():
    Path("track.csv").write_text(SQUARE.replace(",5,5", ",4,6"))
    pairs = {}
    for sensors in "pose", "distances":
        driving = world("driving", track="track.csv", sensors=sensors)
        cars = driving.open(3, True)
        cars.reset(0, {})
        place = (
            np.array([50, 0]) - driving.origin - driving.floor.corner
        ) / driving.floor.resolution
        cars._cars[:] = *place, 0, 100, 0, 0
        pairs[sensors] = cars.step([np.arange(3, dtype=np.uint8)])
    turn = math.radians(15)
    expected = [[50 + 2 * math.cos(a), 2 * math.sin(a), a % math.tau] for a in (turn, 0, -turn)]
    assert pairs["pose"].observations[0] == pytest.approx(np.array(expected), abs=1e-3)
    assert pairs["pose"].rewards.tolist() == [1, 1, 1]
    assert pairs["distances"].observations[0][1, [0, 3, 6]] == pytest.approx(
        [4.06, 30, 6.09], abs=0.5
    )
    while not (outcome := cars.step([np.ones(3, np.uint8)])).endings:
        pass
    assert outcome.endings.infos[2]["crashed"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SQUARE.replace("100,0,5", "100,zero,5"), "track.csv, line 3: y 'zero' is not a number"),
        (SQUARE.replace("100,0,5", "100,0,-5"), "track.csv, line 3: each width"),
        ("x,y\n0,0", "it lacks right, left"),
        ("x,y,right,left\n0,0,1,1\n0,0,1,1", "three different points"),
        ("x,y,right,left\n" + "".join(f"{x},0,5,5\n" for x in range(50)), "must be a loop"),
    ],
)
def test_a_broken_track_is_named(text, cause):
    with pytest.raises(InvalidInputError, match=re.escape(cause)):
        Track.read(File("track.csv", text.encode()))


@pytest.mark.parametrize(("floor", "inside"), [(254, True), (205, False)])
def test_starts_are_in_mapped_space_though_the_threshold_calls_grey_free(floor, inside):
    pixels = np.full((200, 200), 205)
    pixels[79:121, 79:121], pixels[80:120, 80:120] = 0, floor
    pixels[79, 90:110] = floor  # a door
    ros_map(pixels, "plan.pgm", free_thresh=0.25)
    robots = world("robot", map="plan.yaml", telemetry=True).open(300, True)
    poses = np.array([info["pose"] for info in robots.reset(0, {}).infos.values()])
    assert (np.abs(poses[:, :2] - 5) < 1).all() == inside
