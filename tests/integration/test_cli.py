"""The command line, as real processes."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import agent_service
from tests import reference
from tests.processes import STEPWIRE, serving, started, stepwire, stepwire_json, wait_until

FOR_EVER = "--steps", 10**12, "--out", "run"


def test_train_shows_its_score_its_rate_and_its_arrows():
    done = stepwire("train", "gridworld")
    assert reference.WATER_ARROWS in done.stdout
    assert all(part in done.stdout for part in ("95%", "steps a second", "optimum 4.0186"))
    assert done.stderr.startswith("q-learning on table features")
    assert "\x1b" not in done.stderr


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar():
    reader, terminal = pty.openpty()
    shown, environment = b"", os.environ | {"TERM": "xterm"}
    with started("train", "gridworld", stderr=terminal, env=environment), suppress(OSError):
        os.close(terminal)
        while chunk := os.read(reader, 4096):
            shown += chunk
    assert "━" in shown.decode()


@pytest.mark.slow
def test_train_and_evaluate_print_json_and_the_map_travels_with_the_run(address):
    Path("mine.txt").write_text("S..\n#.G\n")
    trained = stepwire_json(
        "train", "gridworld", "--set", "map=mine.txt", "--at", address, "--steps", 999
    )
    assert trained["steps"] >= 999 and trained["episodes"] > 0
    assert trained["steps_per_second"] == pytest.approx(trained["steps"] / trained["seconds"])
    Path("mine.txt").unlink()
    score = stepwire_json("evaluate", trained["run"], "--episodes", 7, "--set", "step_reward=-2")
    assert (score["episodes"], score["mean_return"], score["interval"]) == (7, -6, None)
    assert score["mean_discounted_return"] == -6


def test_list_names_and_describes_environments(address):
    names = [each["name"] for each in stepwire_json("list", "--at", address)["environments"]]
    assert {"gridworld", "ads", "robot", "gym:CartPole-v1", "Corridor"} <= set(names)
    shown = stepwire("list", "ads", "--set", "adverts=7").stdout
    assert "Discrete(7)" in shown and "How many numbers describe a user" in shown


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("train gridwrold", 1, "did you mean 'gridworld'?"),
        ("train gridworld --set layuot=maze", 2, "did you mean 'layout'?"),
        ("train gridworld --set layout", 2, "KEY=VALUE"),
        ("train gridworld --set map=missing.txt", 2, "cannot read missing.txt"),
        ("train gridworld --gamma 1.5", 2, "gamma='1.5': should be less than or equal to 1"),
        ("train gridworld --at nowhere", 2, "not HOST:PORT"),
        ("train gridworld --copies 999999999", 2, "at most"),
        ("evaluate nothing", 1, "not a run"),
        ("serve arm=no_such_module:make", 2, "No module named 'no_such_module'"),
        ("serve robot=tests.custom:Counter", 2, "choose another"),
    ],
)
def test_a_mistake_gets_one_clear_line_and_leaves_nothing(arguments, status, cause):
    errors = stepwire(*arguments.split(), status=status).stderr
    assert cause in errors
    assert len(errors.splitlines()) == 1
    assert not Path("runs").exists()


def test_an_unreachable_service_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        at = f"127.0.0.1:{unused.getsockname()[1]}"
        assert (
            f"cannot reach the service at {at}"
            in stepwire("train", "ads", "--at", at, status=1).stderr
        )


@pytest.mark.slow
def test_a_run_is_never_overwritten(address):
    command = "train", "gridworld", "--steps", 99, "--at", address, "--out", "mine"
    stepwire(*command)
    before = Path("mine/checkpoint.npz").read_bytes()
    assert "never overwritten" in stepwire(*command, "--seed", 1, status=2).stderr
    assert Path("mine/checkpoint.npz").read_bytes() == before


def assert_saved(status):
    run = agent_service.load_run("run")
    assert run.status == status
    assert run.steps > 0 and run.policy.weights.shape[1] > 1
    return run


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_saves_the_run(number):
    with started("train", "gridworld", *FOR_EVER, start_new_session=True) as process:
        process.stderr.readline()
        os.killpg(process.pid, number)
        assert process.wait(60) == 130
        assert process.stderr.read().endswith("interrupted\nwhat was learned is saved in run\n")
    assert_saved("interrupted")


@pytest.mark.slow
def test_a_private_service_dies_with_a_killed_client():
    with started("train", "gridworld", *FOR_EVER) as process:
        process.stderr.readline()
        (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.kill()

    def dead():
        with suppress(OSError):
            return ") Z " in Path(f"/proc/{child}/stat").read_text()
        return True

    wait_until(dead, 20)


def test_an_environment_that_raises_is_reported_and_what_was_learned_is_kept(address):
    arguments = "--set", "after=50", "--copies", 1, "--at", address
    errors = stepwire("train", "Faulty", *arguments, *FOR_EVER, status=1).stderr
    assert "RuntimeError: the motor burnt out" in errors
    run = assert_saved("failed")
    assert (run.steps, run.policy(0)) == (50, 1)


@pytest.mark.slow
def test_a_service_that_dies_is_reported_and_what_was_learned_is_kept():
    with (
        serving() as service,
        started("train", "gridworld", "--at", service.address, "--patience", 0.5, *FOR_EVER) as run,
    ):
        wait_until(Path("run/curve.csv").exists)
        service.kill()
        errors = run.communicate(timeout=45)[1]
    assert run.returncode == 1
    assert f"cannot reach the service at {service.address}" in errors
    assert_saved("failed")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("checkpoint.npz", lambda data: data[:100], "checkpoint.npz is damaged"),
        ("run.json", lambda data: data[:100], "run.json is damaged"),
        (
            "run.json",
            lambda data: data.replace(b'"format": 2', b'"format": 99'),
            "upgrade Stepwire",
        ),
        ("run.json", lambda data: data.replace(b'"table"', b'"linear"'), "weights is float64"),
    ],
)
def test_a_damaged_run_is_named(address, name, damage, cause):
    path = agent_service.train("gridworld", at=address, steps=99, episodes=0).path
    (path / name).write_bytes(damage((path / name).read_bytes()))
    assert cause in stepwire("evaluate", path, "--at", address, status=2).stderr


@pytest.mark.slow
def test_the_curve_rises(address):
    path = agent_service.train("gridworld", at=address, steps=5_000_000, episodes=0).path
    header, *rows = (line.split(",") for line in (path / "curve.csv").read_text().splitlines())
    assert header == ["steps", "episodes", "mean_return", "mean_reward"]
    assert float(rows[3][3]) < 0.8 * float(rows[-1][3])
    assert float(rows[-1][2]) == pytest.approx(10, abs=0.2)
    assert int(rows[-1][0]) == json.loads((path / "run.json").read_text())["steps"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", STEPWIRE, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in done.stdout
    assert not any(f"| {name}\n" in done.stderr for name in ("numpy", "grpc", "pydantic"))
