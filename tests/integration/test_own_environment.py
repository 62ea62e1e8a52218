"""One command, or one line, trains on a user's own environment."""

import json
import os
import shutil
import traceback
from functools import partial
from pathlib import Path

import gymnasium
import pytest

import agent_service
from agent_service import Agent
from agent_service.runs.trust import UntrustedError
from stepwire.errors import EnvironmentFailedError, InvalidInputError, NotFoundError
from tests import ordinary
from tests.ordinary import Traced, traced_places
from tests.processes import (
    agent_process,
    frames_in,
    free_address,
    started,
    stepwire,
    stepwire_json,
    wait_until,
)
from tests.quirks import Corridor

slow, soak = pytest.mark.slow, pytest.mark.soak
train = partial(agent_service.train, steps=600, episodes=2)
SHORT = "--steps", 600, "--episodes", 2

MINE = """
import numpy as np
from tests.ordinary import Configured, NeedsTheMainThread

open("imported", "w").close()


class Hall(Configured, NeedsTheMainThread):
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, config, name: str, bonus=1, render_mode=None):
        NeedsTheMainThread.__init__(self)
        Configured.__init__(self, config, name, bonus=bonus)
        assert self.given[:2] == (3, "a b")

    def render(self):
        return np.full((8, 8, 3), 40 * self.cell, np.uint8)
"""
HALL = "mine:Hall", "--set", 'config={"size": 3}', "--set", "name=a b", "--set", "bonus=0.5"


class InANotebook(Traced):
    """It is in no module that another process could import."""

    __module__ = "__main__"


# One line


@pytest.mark.parametrize("env", [InANotebook, lambda: Traced()])
def test_what_cannot_be_imported_runs_on_the_callers_thread(env):
    run = train(env, copies=2)
    assert run.score["mean_return"] == agent_service.evaluate(run, episodes=2)["mean_return"] == -5
    assert set(traced_places()) == {(os.getpid(), "main")}


def test_an_importable_class_runs_on_the_main_thread_of_a_process():
    run = train(Traced)
    assert (run.environment, run.score["mean_return"]) == ("tests.ordinary:Traced", -5)
    ((process, thread),) = set(traced_places())
    assert process != os.getpid() and thread == "main"


@pytest.mark.parametrize("through_a_factory", [False, True])
def test_an_instance_is_the_one_copy_and_stays_open(through_a_factory):
    env = Traced()
    run = train((lambda: env) if through_a_factory else env)
    assert (run.settings.copies, run.score["mean_return"]) == (1, -5)
    env.close()
    assert traced_places() == [(os.getpid(), "main")] and env.log.read_text().count("close") == 1


def test_a_vector_environment_and_an_old_one_are_taken_too():
    envs = gymnasium.vector.SyncVectorEnv([Corridor] * 2)
    assert train(envs).score["mean_return"] == -5 and not envs.closed
    assert train(ordinary.FourValues()).score["mean_return"] == -5


def test_an_option_may_be_any_object():
    run = train(ordinary.Configured, {"config": {"size": object()}, "name": "a", "bonus": 2})
    assert (run.environment, run.score["mean_return"]) == ("<Configured>", -10)


def test_a_run_on_an_object_needs_it_again():
    path = train(lambda: Corridor()).path
    with pytest.raises(InvalidInputError, match="pass it again as `env`"):
        agent_service.resume(path, steps=900)
    run = agent_service.resume(path, steps=900, env=Corridor())
    assert (run.steps, run.score["mean_return"]) == (900, -5)
    with pytest.raises(InvalidInputError, match="takes an environment's name, not an object"):
        train(Corridor, at="127.0.0.1:1")


def test_an_error_in_python_shows_the_users_frames_and_not_those_that_called_them():
    with pytest.raises(EnvironmentFailedError, match="running step: ZeroDivision") as caught:
        train(lambda: ordinary.Fails(after=300), copies=1)
    frames = frames_in("".join(traceback.format_exception(caught.value)))
    assert frames[:2] == ["ordinary.py:step", "ordinary.py:count_down"]
    assert [frame.split(":")[0] for frame in frames[2:]] == [Path(__file__).name]


# Runs from elsewhere


def forged(environment, **options):
    """A run that names this environment, and that this user has no record of."""
    record = json.loads((path := train(Corridor()).path / "run.json").read_text())
    path.write_text(json.dumps(record | {"environment": environment, "options": options}))
    return path.parent


@pytest.mark.parametrize("name", ["mine:Hall", "gym:mine:Hall-v0"])
def test_a_run_from_someone_else_imports_nothing(name):
    Path("mine.py").write_text(MINE)
    path = forged(name)
    for use in agent_service.evaluate, partial(agent_service.resume, steps=900):
        for trust in (), "other":
            with pytest.raises(UntrustedError, match=r"add --trust mine$"):
                use(path, trust=trust, in_process=True)
    assert agent_service.load_policy(path)(0) == 1 and not Path("imported").exists()


def test_trust_in_a_module_does_not_reach_what_it_imports():
    path = forged("tests.ordinary:os.mkdir", path="made")
    with pytest.raises(UntrustedError, match=r"add --trust tests\.ordinary:os\.mkdir"):
        agent_service.evaluate(path, trust="tests.ordinary", in_process=True)
    assert not Path("made").exists()


def test_a_run_from_someone_else_gives_gymnasiums_environments_no_text():
    path = forged("gym:FrozenLake-v1", desc=["SG"])
    with pytest.raises(InvalidInputError, match="desc"):
        agent_service.evaluate(path, in_process=True)


def test_changed_options_are_no_longer_the_users_own():
    run = train(ordinary.Typed, {"folder": "maps"}, in_process=True)
    assert agent_service.evaluate(run.path, in_process=True)["mean_return"] == -5
    record = run.path / "run.json"
    record.write_text(record.read_text().replace('"maps"', '"other"'))
    with pytest.raises(UntrustedError, match="with the options {'folder': 'other'}"):  # noqa: RUF043
        agent_service.evaluate(run.path, in_process=True)


@slow
def test_an_agent_imports_nothing_that_a_client_names():
    Path("mine.py").write_text(MINE)
    with agent_process() as process, Agent(process.address) as agent:
        for name in "mine:Hall", "gym:mine:Hall-v0":
            with pytest.raises(NotFoundError, match="imports nothing that a client names"):
                agent.start(name)
    assert not Path("imported").exists()


# One command


@slow
def test_train_evaluate_resume_and_show_work_on_a_module_in_the_working_directory():
    Path("mine.py").write_text(MINE)
    assert stepwire_json("train", *HALL, *SHORT, "--out", "run")["score"]["mean_return"] == -2.5
    assert stepwire_json("resume", "run", "--steps", 900)["steps"] == 900
    assert "run/episode.gif" in stepwire("show", "run").stdout

    shutil.copytree("run", "theirs"), Path("imported").unlink()
    assert "add --trust mine" in stepwire("show", "theirs").stderr
    assert not Path("imported").exists()
    score = stepwire_json("evaluate", "theirs", "--trust", "mine", "--set", "bonus=2")
    assert score["mean_return"] == -10


@soak
def test_a_sweep_varies_its_arguments():
    Path("mine.py").write_text(MINE)
    found = stepwire_json("sweep", *HALL, *SHORT, "--vary", "set.bonus=1,2", "--seeds", 1)
    runs = sorted(Path(found["sweep"]).glob("*-seed-0"))
    assert [stepwire_json("evaluate", run)["mean_return"] for run in runs] == [-5, -10]


@soak
def test_one_that_can_exist_once_on_the_machine_is_trained_and_scored_as_one_copy():
    run = train(ordinary.OnePerMachine, {"port": int(free_address().split(":")[1])})
    assert (run.settings.copies, run.score["mean_return"]) == (1, -5)


@soak
@pytest.mark.parametrize("name", ["ordinary:OnePerProcess", "quirks:SharedSimulator"])
def test_one_that_can_exist_once_in_a_process_is_trained_on_several(name):
    found = stepwire_json("train", f"tests.{name}", *SHORT, "--copies", 2)
    assert (found["settings"]["copies"], found["score"]["mean_return"]) == (2, -5)


@slow
def test_a_crash_is_named_and_the_run_goes_on_from_its_checkpoint():
    command = "train", "tests.ordinary:FailsWhenTold", "--steps", 10**8, "--episodes", 2
    with started(*command, "--algorithm", "q-learning", "--copies", 4, "--out", "run") as process:
        wait_until(lambda: Path("run/curve.csv").exists())
        Path("crash").touch()
        errors = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in errors
    assert "FailsWhenTold crashed: its process was killed by signal 9" in errors
    Path("crash").unlink()
    steps = agent_service.load_run("run").steps
    run = agent_service.resume("run", steps=steps + 4000)
    assert steps and (run.steps, run.score["mean_return"]) == (steps + 4000, -5)


@slow
@pytest.mark.parametrize(
    ("arguments", "frames"),
    [
        (["broken:Env"], ["broken.py:<module>"]),
        (
            ["tests.ordinary:Fails", "--set", "after=300", "--copies", 1],
            ["ordinary.py:step", "ordinary.py:count_down"],
        ),
    ],
)
def test_an_error_in_the_users_code_shows_their_traceback_alone(arguments, frames):
    Path("broken.py").write_text("1 / 0")
    with started("train", *arguments, *SHORT) as process:
        errors = process.communicate()[1]
    assert process.returncode and frames_in(errors) == frames
    assert "error: " in errors and "ZeroDivisionError" in errors
