"""Each environment of Gymnasium's registry, and of some other packages, locally and served."""

import subprocess
import sys
from contextlib import closing
from functools import partial
from importlib import import_module

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import stepwire
from stepwire.errors import StepwireError
from tests.conftest import ROOT
from tests.faithful import assert_same, assert_same_episodes
from tests.reference import TAXI

pytestmark = pytest.mark.filterwarnings("ignore")
soak = pytest.mark.soak

QUICK = "CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Blackjack-v1"
OWN = [
    pytest.param(name, marks=() if name in QUICK else soak)
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith("gymnasium.")
]
OUTSIDE = [
    ("minigrid", "MiniGrid-DoorKey-5x5-v0"),
    ("minigrid", "BabyAI-GoToLocal-v0"),
    ("highway_env", "highway-fast-v0"),
    ("highway_env", "parking-v0"),
    ("gymnasium_robotics", "FetchReach-v4"),
    ("gymnasium_robotics", "PointMaze_UMaze-v3"),
]


def local(name):
    try:
        return gymnasium.make(name, disable_env_checker=True)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        pytest.skip(f"it does not install here: {error}")


def sb3(module):
    return pytest.importorskip(f"stable_baselines3.common.{module}", reason="needs stepwire[sb3]")


def assert_passes_where_it_does_locally(check, name, address):
    with local(name) as env:
        try:
            check(env)
        except Exception as error:
            pytest.skip(f"it fails locally too: {error!r:.100}")
    with stepwire.make(f"gym:{name}", address) as env:
        check(env)


@pytest.mark.parametrize("name", OWN)
def test_the_same_seed_and_actions_give_the_same_results(address, name):
    with local(name) as theirs, stepwire.make(f"gym:{name}", address) as ours:
        assert ours.observation_space == theirs.observation_space
        for field in "id", "max_episode_steps", "reward_threshold", "nondeterministic":
            assert getattr(ours.spec, field) == getattr(theirs.spec, field)
        assert ours.metadata.get("render_fps") == theirs.metadata.get("render_fps")
        assert_same_episodes(ours, theirs, 220)


@pytest.mark.parametrize("name", OWN)
def test_gymnasiums_checker_passes_where_it_does_locally(address, name):
    assert_passes_where_it_does_locally(partial(check_env, skip_render_check=True), name, address)


@soak
@pytest.mark.parametrize("name", OWN)
def test_the_checker_of_stable_baselines_passes_where_it_does_locally(address, name):
    assert_passes_where_it_does_locally(sb3("env_checker").check_env, name, address)


@soak
@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1"])
def test_every_render_mode_passes_gymnasiums_checker(stepwire_address, monkeypatch, name):
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert_passes_where_it_does_locally(check_env, name, stepwire_address)


@soak
@pytest.mark.parametrize(("package", "name"), OUTSIDE)
def test_an_outside_package_gives_the_same_results(stepwire_serve, package, name):
    pytest.importorskip(package)
    at = stepwire_serve({"it": lambda: gymnasium.make(name)})
    with local(name) as theirs, stepwire.make("it", at) as ours:
        assert_same_episodes(ours, theirs, 60)
        check_env(ours, skip_render_check=True)


@soak
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", TAXI])
def test_the_vec_env_matches_dummy_vec_env(address, name):
    theirs = sb3("vec_env").DummyVecEnv([partial(gymnasium.make, name, max_episode_steps=15)] * 3)
    served = import_module("stepwire.sb3").ServedVecEnv(f"gym:{name}", 3, address, time_limit=15)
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


@soak
def test_the_vec_env_gives_masks_and_frames(address):
    sb3("vec_env")
    make = import_module("stepwire.sb3").ServedVecEnv
    with closing(make("game:tic_tac_toe", 2, address, render_mode="rgb_array")) as envs:
        envs.reset(), envs.step(np.array([0, 8]))
        masks = np.stack(envs.env_method("action_masks"))
        assert masks.sum(axis=1).tolist() == [7, 7] and not (masks[0, 0] or masks[1, 8])
        assert envs.render().shape[2] == 3
        with pytest.raises(AttributeError, match="in the service"):
            envs.env_method("save")


def test_the_vec_env_names_its_extra(monkeypatch):
    monkeypatch.setattr("stepwire.core.plugins.find_spec", lambda _: None)
    monkeypatch.delitem(sys.modules, "stepwire.sb3", raising=False)
    with pytest.raises(StepwireError, match=r"pip install 'stepwire\[sb3\]'"):
        import_module("stepwire.sb3")


@soak
def test_stepwire_resolves_beside_rllib():
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed"]
    plan = subprocess.check_output([*command, ROOT, "ray[rllib]>=2.61"], text=True).splitlines()
    chosen = next(line for line in plan if line.startswith("Would install"))
    assert all(f" {name}-" in chosen for name in ("stepwire", "ray", "gymnasium"))
