"""The adverts, the robot, the plane and tables of transitions, against their definitions."""

import math
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from env_service.envs.navigation.floor_plans import FloorPlan
from env_service.envs.navigation.robot import Robot, RobotOptions
from stepwire.errors import InvalidInputError
from tests import reference
from tests.helpers import map_file, world

FORWARD, BACK, LEFT, RIGHT = range(4)


def test_ads_is_the_reference_stream():
    batch = world("ads", world=3).open(200_000, False)
    users = batch.reset(0, {}).observations[0]
    assert stats.kstest(users[:, 5], "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(users.T) - np.eye(16)).max() < 0.01
    chances = reference.click_chances(users, world=3)
    clicks = batch.step([chances.argmax(axis=1).astype(np.uint8)]).rewards
    assert clicks.mean() == pytest.approx(chances.max(axis=1).mean(), abs=0.004)


def robot_at(x, y, degrees, *, post=None, wall=None, **options):
    """One robot in an empty 4 m square, with a 2.5 cm post, or a wall along x = `wall`."""
    blocked = np.zeros((160, 160), bool)
    if post:
        blocked[int(post[1] * 40), int(post[0] * 40)] = True
    if wall:
        blocked[:, int(wall * 40)] = True
    robot = Robot(RobotOptions(telemetry=True, **options), FloorPlan(blocked, 0.025))
    batch = robot.open(1, True)
    batch.reset(0, {})
    heading = math.radians(degrees)
    batch._poses[0] = x * 40 + 1, y * 40 + 1, heading, math.cos(heading), math.sin(heading)
    return robot, batch


def move(robot, batch, action):
    outcome = batch.step([np.array([action], np.uint8)])
    return robot.description.reward_levels[outcome.rewards[0]], outcome.infos[0]["pose"]


@pytest.mark.parametrize(
    ("action", "reward", "pose"),
    [
        (FORWARD, 1, (2, 2.2, 90)),
        (BACK, -1, (2, 1.8, 90)),
        (LEFT, 0.2, (2 - 0.1414, 2.1414, 135)),
        (RIGHT, 0.2, (2.1414, 2.1414, 45)),
    ],
)
def test_the_robots_four_moves(action, reward, pose):
    earned, (x, y, heading) = move(*robot_at(2, 2, 90, reward="travel"), action)
    assert (earned, x, y, math.degrees(heading)) == pytest.approx((reward, *pose), abs=1e-3)


@pytest.mark.parametrize(("reward", "paid"), [("avoid", 0), ("travel", -5)])
@pytest.mark.parametrize("obstacle", [{"wall": 2.3}, {"post": (2.2, 2.11)}])
def test_a_move_that_would_hit_leaves_the_robot_where_it_was(reward, paid, obstacle):
    earned, pose = move(*robot_at(2, 2, 0, reward=reward, **obstacle), FORWARD)
    assert (earned, *pose) == pytest.approx((paid, 2, 2, 0))


@pytest.mark.parametrize("sector", range(8))
@pytest.mark.parametrize(("offset", "distance"), [(-15, 0.6), (0, 0.3), (15, 0.6), (0, 0.7)])
def test_each_sensor_sees_a_thin_post_anywhere_in_its_sector(sector, offset, distance):
    angle = math.radians(30 + 45 * sector + offset)
    post = 2.01 + distance * math.cos(angle), 2.01 + distance * math.sin(angle)
    robot, batch = robot_at(2.01, 2.01, 30, post=post)
    assert np.flatnonzero(robot.sonar.sense(batch._poses)).tolist() == [sector] * (distance < 0.65)


def test_the_robot_never_overlaps_the_furniture_and_restarts_after_200_steps():
    robot, random = world("robot"), np.random.default_rng(0)
    batch = robot.open(500, False)
    batch.reset(0, {})
    for step in range(1, 201):
        outcome = batch.step([random.integers(4, size=500, dtype=np.uint8)])
        x, y = batch._poses[:, :2].astype(int).T
        assert robot.floor.clearance[y, x].min() * robot.floor.resolution > 0.15
        assert (outcome.endings is not None) == (step == 200)


def test_the_plane_keeps_out_of_the_wall_and_pays_by_where_it_ends():
    plane, random = world("plane", random_starts=True), np.random.default_rng(0)
    batch, endings = plane.open(2000, False), set()
    batch.reset(0, {})
    for _ in range(30):
        outcome = batch.step([random.integers(4, size=2000, dtype=np.uint8)])
        assert not (outcome.observations[0][:, :2].astype(int) == 1).all(axis=1).any()
        cells = map(tuple, outcome.endings.observations[0][:, :2].astype(int).tolist())
        rewards = np.take(plane.description.reward_levels, outcome.rewards[outcome.endings.copies])
        endings |= set(zip(cells, rewards, strict=True))
    assert endings == {((3, 2), 1), ((3, 1), -1)}


def chain(*states, terminal=""):
    rows = "".join(f"{a},go,{b},1,{terminal * (b == states[-1])}\n" for a, b in pairwise(states))
    return world("mdp", table=map_file("state,action,next_state,reward,terminal\n" + rows, "t.csv"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("godo", "good"), ("god", "good"), ("goood", "good"), ("Giod", "good"), ("lwo", "low"),
        ("very_good", "very good"), ("stat3", "state3"), ("s 3", "s3"), ("veryGodo", "veryGood"),
    ],
)  # fmt: skip
def test_a_final_state_that_is_nearly_another_is_queried(typed, meant):
    with pytest.raises(InvalidInputError, match=f"line 3: should '{typed}' be '{meant}'.*terminal"):
        chain(meant, "worn", typed)
    assert chain(meant, "worn", typed, terminal="true").description.state_names[-1] == typed


@pytest.mark.parametrize(
    "states",
    [
        [f"s{k}" for k in range(1, 11)], ["state 1", "state 11"], ["1", "-1"], ["a1", "b1"],
        ["cell_1_11", "cell_11_1"], ["roomA", "roomB"], ["rooma", "roomb", "roomc"],
        ["east", "west"], ["HT", "TH"], ["HH", "HHH", "HHHH"], ["_xo", "xo_"], ["hot", "not"],
    ],
)  # fmt: skip
def test_names_in_a_series_are_not_queried(states):
    assert sorted(chain(*states).description.state_names) == sorted(states)
