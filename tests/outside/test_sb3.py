"""Stable-Baselines3 works with a served environment as it does with a local one."""

import subprocess
import sys
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import DummyVecEnv

from stepwire.sb3 import ServedVecEnv
from tests.conftest import ROOT
from tests.faithful import assert_same
from tests.reference import TAXI
from tests.stepwire.test_registry import REGISTERED, assert_passes_where_it_does_locally

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("name", REGISTERED)
def test_its_checker_passes_where_it_does_locally(address, name):
    assert_passes_where_it_does_locally(check_env, name, address)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", TAXI])
def test_the_vec_env_matches_dummy_vec_env(address, name):
    theirs = DummyVecEnv([partial(gymnasium.make, name, max_episode_steps=15)] * 3)
    served = ServedVecEnv(f"gym:{name}", 3, address, time_limit=15)
    theirs.action_space.seed(0)
    with closing(served) as ours:
        for options in None, {"low": 0.0}, [{"low": 0.0}, {}, {"x_init": 0.5, "high": 0.2}]:
            for envs in ours, theirs:
                envs.seed(7), envs.set_options(options)
            assert_same(ours.reset(), theirs.reset())
            for _ in range(40):
                actions = np.array([theirs.action_space.sample() for _ in range(3)])
                assert_same(ours.step(actions), theirs.step(actions))
                assert_same(ours.reset_infos, theirs.reset_infos)
        assert ours.has_attr("action_masks") == name.startswith("Taxi")


def test_the_vec_env_gives_masks_and_frames(address):
    with closing(ServedVecEnv("game:tic_tac_toe", 2, address, render_mode="rgb_array")) as envs:
        envs.reset(), envs.step(np.array([0, 8]))
        masks = np.stack(envs.env_method("action_masks"))
        assert masks.sum(axis=1).tolist() == [7, 7] and not (masks[0, 0] or masks[1, 8])
        assert envs.render().shape[2] == 3
        with pytest.raises(AttributeError, match="in the service"):
            envs.env_method("save")


def test_the_example_learns():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "sb3.py"], text=True)
    assert float(output.split()[-1]) > 200  # a random policy scores 22
