"""Each environment of Gymnasium's registry, locally and served."""

import subprocess
import sys
from functools import partial
from importlib import import_module

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import stepwire
from stepwire.errors import StepwireError
from tests.conftest import ROOT
from tests.faithful import assert_same_episodes

pytestmark = pytest.mark.filterwarnings("ignore")
soak = pytest.mark.soak

QUICK = "CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "Blackjack-v1"
REGISTERED = [
    name
    for name, spec in gymnasium.registry.items()
    if str(spec.entry_point).startswith("gymnasium.")
]
OWN = [pytest.param(name, marks=() if name in QUICK else soak) for name in REGISTERED]


def local(name):
    try:
        return gymnasium.make(name, disable_env_checker=True)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        pytest.skip(f"it does not install here: {error}")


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
@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1"])
def test_every_render_mode_passes_gymnasiums_checker(stepwire_address, monkeypatch, name):
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert_passes_where_it_does_locally(check_env, name, stepwire_address)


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
