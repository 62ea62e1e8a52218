"""Rendering over the wire, and `stepwire show`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stepwire
from env_service.registry import BUILT_IN
from stepwire.errors import InvalidInputError
from tests.helpers import train
from tests.motor import Motor, events
from tests.processes import stepwire as command


@pytest.mark.parametrize("name", [*BUILT_IN, "game:connect_four"])
def test_every_world_draws_what_happens_and_drawing_changes_nothing(address, name):
    with (
        stepwire.make(name, at=address, render_mode="rgb_array") as env,
        stepwire.make(name, at=address) as twin,
    ):
        env.reset(seed=0), twin.reset(seed=0), env.action_space.seed(1)
        frames = [env.render()]
        for _ in range(3):
            action = env.action_space.sample()
            seen, _, over, *_ = env.step(action)
            assert np.array_equal(seen, twin.step(action)[0])
            frames.append(env.render())
            if over:
                break
    assert frames[0].dtype == np.uint8 and max(frames[0].shape) == 640
    assert any((frame != frames[0]).any() for frame in frames)


def test_text_frames(address):
    with stepwire.make("gridworld", at=address, render_mode="ansi", layout="4x3") as env:
        env.reset()
        assert env.render() == ". . . G\n. # . H\n@ . . ."
    with stepwire.make("gym:FrozenLake-v1", at=address, render_mode="ansi") as env:
        env.reset()
        assert "FHFH" in env.render()
    with pytest.raises(InvalidInputError, match="unknown render mode 'depth'"):
        stepwire.make("robot", at=address, render_mode="depth")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "more"), [("gridworld", ["values.png"]), ("robot", [])])
def test_show_writes_the_curve_the_map_and_an_animation(address, name, more):
    train(name, steps=5_000_000, episodes=10, out="run")
    written = command("show", "run", "--at", address).stdout.split()
    assert [Path(path).name for path in written] == ["curve.png", *more, "episode.gif", "paths.png"]
    for path in written:
        with Image.open(path) as image:
            assert np.asarray(image.convert("L")).std() > 10
            assert getattr(image, "n_frames", 1) > 5 or path.endswith("png")


def test_show_never_moves_a_device(stepwire_serve):
    at = stepwire_serve({"motor": Motor})
    train("motor", at=at, steps=20, out="run")
    before = events()
    assert "not moved for a picture" in command("show", "run", "--at", at).stderr
    assert events() == before


def test_a_gridworlds_picture_shows_the_path_of_this_episode(address):
    def marked():
        """Whether the middle of each cell is in the walker's colour."""
        return (env.render()[80, 80::160] == (0xE8, 0xA3, 0x3D)).all(axis=1).tolist()

    Path("map.txt").write_text("S..G")
    with stepwire.make("gridworld", at=address, render_mode="rgb_array", map="map.txt") as env:
        env.reset(), env.step(3), env.step(3)
        assert marked()[1:] == [True, True, False]
        env.step(3)
        assert marked()[1:] == [True, True, True]
        env.reset()
        assert marked() == [True, False, False, False]
