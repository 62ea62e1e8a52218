"""Other people's environments train with one command, and are the same served as they are here."""

import json
import subprocess
import sys
from importlib import import_module

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import agent_service
import stepwire
from tests import processes
from tests.faithful import assert_same_episodes

pytestmark = pytest.mark.filterwarnings("ignore")

# Each has its steps, and the least and the greatest return that an episode of it can have.
TRAINED = {
    "gym:minigrid:MiniGrid-Empty-5x5-v0": (3000, 0, 1),
    "gym:highway_env:highway-fast-v0": (300, 0, 30),
    "gym:gymnasium_robotics:FetchReach-v4": (2000, -50, 0),
    "gym:pybullet_envs:InvertedPendulumBulletEnv-v0": (2000, 1, 1000),
    "gym:ale_py:ALE/Pong-v5": (300, -21, 21),
    "gym:minatar:MinAtar/Breakout-v1": (3000, 0, 10_000),
    "gym:shimmy:dm_control/cartpole-balance-v0": (2000, 0, 1000),
    "gym:gym:CartPole-v1": (3000, 8, 500),
}
COMPARED = [
    "minigrid:MiniGrid-DoorKey-5x5-v0",
    "minigrid:BabyAI-GoToLocal-v0",
    "highway_env:highway-fast-v0",
    "highway_env:parking-v0",
    "gymnasium_robotics:FetchReach-v4",
    "gymnasium_robotics:PointMaze_UMaze-v3",
    "ale_py:ALE/Pong-v5",
    "shimmy:dm_control/cartpole-balance-v0",
]
OLD_LOOP = """
import gym, json, pybullet_envs
env = gym.make("InvertedPendulumBulletEnv-v0")
env.seed(3)
seen = [env.reset().tolist(), *(env.step([0.25])[0].tolist() for _ in range(5))]
json.dump(seen, open("seen.json", "w"))
"""


class WithoutDrawnAction(gymnasium.Wrapper):
    """highway-env's `reset` puts an action in its info, which it draws with no seed."""

    def reset(self, **keywords):
        observation, info = self.env.reset(**keywords)
        return observation, {key: value for key, value in info.items() if key != "action"}


@pytest.mark.parametrize("name", TRAINED)
def test_it_trains_with_one_command(name):
    steps, least, greatest = TRAINED[name]
    found = processes.stepwire_json("train", name, "--steps", steps, "--episodes", 2)
    assert agent_service.load_run(found["run"]).is_complete and found["steps"] >= steps
    assert least <= found["score"]["mean_return"] <= greatest


def test_fetch_reach_succeeds_in_nine_episodes_of_ten():
    name = "gymnasium_robotics:FetchReach-v4"
    run = processes.stepwire_json("train", f"gym:{name}", "--steps", 10_000, "--episodes", 2)["run"]
    policy, successes = agent_service.load_policy(run), 0
    with gymnasium.make(name) as env:
        for seed in range(100):
            observation, _ = env.reset(seed=seed)
            for _ in range(50):
                observation, *_, info = env.step(policy(observation))
            successes += info["is_success"]
    assert successes >= 90


@pytest.mark.parametrize("name", COMPARED)
def test_it_gives_the_same_results_served(name):
    with gymnasium.make(name) as theirs, stepwire.make(f"gym:{name}") as ours:
        assert_same_episodes(WithoutDrawnAction(ours), WithoutDrawnAction(theirs), 60)
        try:
            check_env(theirs, skip_render_check=True)
        except AssertionError as error:
            pytest.skip(f"Gymnasium's checker fails locally too: {error!r:.100}")
        check_env(ours, skip_render_check=True)


def test_the_old_package_gives_the_same_results_served(tmp_path):
    subprocess.run([sys.executable, "-c", OLD_LOOP], check=True)
    with stepwire.make("gym:pybullet_envs:InvertedPendulumBulletEnv-v0") as env:
        seen = [env.reset(seed=3)[0].tolist(), *(env.step([0.25])[0].tolist() for _ in range(5))]
    assert seen == json.loads((tmp_path / "seen.json").read_text())


def test_a_class_from_the_old_package_trains_in_one_line():
    lake = import_module("gym.envs.toy_text").FrozenLakeEnv
    options = {"is_slippery": False, "time_limit": 100}
    assert agent_service.train(lake, options, steps=20_000, episodes=2).score["mean_return"] == 1


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("minigrid", "MiniGrid-Empty-5x5-v0"),
        ("ale_py", "ALE/Pong-v5"),
        ("minatar", "MinAtar/Breakout-v1"),
        ("pybullet_envs", "HopperBulletEnv-v0"),
    ],
)
def test_an_id_alone_says_which_import_registers_it(module, name):
    assert f"use gym:{module}:{name}" in processes.stepwire("list", f"gym:{name}", status=1).stderr
