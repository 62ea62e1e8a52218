"""Real devices: the watchdog, expiry, the operator, recordings and dialling in."""

import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import agent_service
import stepwire
from agent_service.storage import StorageError
from env_service import Server
from stepwire.client.service import Service
from stepwire.errors import EnvironmentFailedError, InvalidInputError, LimitError, NotReadyError
from tests import motor
from tests.helpers import train
from tests.motor import Motor, events, timeline
from tests.processes import free_address, serving, started, stepwire_json, strike, wait_until
from tests.processes import stepwire as command
from tests.proxy import Proxy

SLACK = 0.4  # seconds, for a busy machine


@pytest.fixture
def at(stepwire_serve):
    return stepwire_serve({"motor": Motor})


def steps_run():
    return [int(event.split()[1]) for event in events() if event.startswith("step")]


def test_it_stops_when_commands_cease_and_waits_for_a_reset(at):
    with stepwire.make("motor", at=at) as env:
        env.reset()
        env.step(1)
        wait_until(lambda: "stop" in events())
        (stepped, _), (stopped, _) = timeline()[-2:]
        assert 0.4 < stopped - stepped < 0.5 + SLACK
        *_, truncated, info = env.step(2)
        assert truncated and info["interrupted"]
        env.reset()
        assert env.step(3)[0] == 3
    assert events() == ["reset", "step 1", "stop", "reset", "step 3", "stop", "close"]


def test_steps_keep_the_control_period_and_the_timeout_is_three_of_them(at):
    with stepwire.make("motor", at=at, period=0.25) as env:
        assert env.description.device.command_timeout == 0.75
        env.reset()
        for action in range(4):
            env.step(action)
    times = [when for when, what in timeline() if what.startswith("step")]
    assert times[-1] - times[0] > 3 * 0.25 - 0.1


def test_a_short_cut_goes_unnoticed(at):
    with Proxy(at) as proxy, stepwire.make("motor", at=proxy.address, timeout=3.0) as env:
        env.reset()
        proxy.cut()
        proxy.stall()
        threading.Timer(0.3, proxy.flow).start()
        assert env.step(4) == (4, 4, False, False, {})
        assert events() == ["reset", "step 4"]


@pytest.mark.parametrize("stale", ["step", "reset"])
def test_no_stale_command_runs_when_a_stalled_link_returns(at, stale):
    with Proxy(at) as proxy, Service.connect(proxy.address) as service:
        session = service.open("motor", {}, 1)
        session.reset()
        proxy.stall()
        threading.Timer(1.5, proxy.flow).start()
        if stale == "step":
            session.send([np.array([5], np.uint8)])
        assert (session.get() if stale == "step" else session.reset()).endings.reasons == [4]
        assert events() == ["reset", "stop"]
        assert not session.reset().endings
        session.close()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_it_stops_within_its_timeout_when_the_learner_is_killed_or_frozen(at, fault):
    flags = "--set", "period=0.02", "--steps", 10**6, "--algorithm", "q-learning"
    with started("train", "motor", "--at", at, *flags) as learner:
        wait_until(lambda: len(steps_run()) > 20)
        assert "stop" not in events()  # not even while the learner compiled
        strike(learner, fault)
        struck = time.monotonic()
        wait_until(lambda: "stop" in events())
        assert timeline()[-1][0] - struck < 0.5 + SLACK
        if fault == signal.SIGSTOP:
            learner.send_signal(signal.SIGCONT)
            wait_until(lambda: events()[-1].startswith("step"))
            assert events()[events().index("stop") + 1] == "reset"


def test_it_stops_when_it_raises(at):
    with stepwire.make("motor", at=at, top=9) as env:
        env.reset()
        with pytest.raises(EnvironmentFailedError, match="burnt out"):
            env.step(9)
    assert events() == ["reset", "step 9", "stop", "close"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_it_stops_when_its_service_is_told_to_end(number):
    with serving(motor.SERVED) as process, Service.connect(process.address, patience=0) as service:
        session = service.open("motor", {"timeout": 60.0}, 1)
        session.reset()
        process.send_signal(number)
        assert process.wait(20) == 0
        session.close()
    assert events()[:2] == ["reset", "stop"]
    assert events()[-1] == "close"


def test_it_is_exclusive_and_is_never_made_twice_at_once(at):
    with stepwire.make("motor", at=at) as env:
        env.reset()
        for options in {}, {"top": 3}:
            with pytest.raises(LimitError, match="in use"):
                stepwire.make("motor", at=at, **options)
    assert "made" not in events()
    stepwire.make("motor", at=at).close()


def test_with_manual_reset_it_rests_at_the_end_of_an_episode(at):
    with stepwire.make("motor", at=at, by_hand=True, length=1) as env:
        env.reset()
        assert env.step(2)[:4] == (2, 2, False, True)
        assert events() == ["reset", "step 2", "stop"]
    run = train("motor", {"by_hand": True, "length": 3}, at=at, steps=9, episodes=2)
    assert (run.steps, run.episodes, run.score["mean_length"]) == (9, 3, 3)
    assert events().count("reset") == 1 + 3 + 2


def test_an_action_beyond_its_bounds_is_clamped_and_the_applied_one_is_learned(at):
    with stepwire.make("motor", at=at, top=3) as env:
        env.reset()
        assert env.step(7) == (3, 3, False, False, {"applied_action": 3})
    weights = train("motor", {"top": 3}, at=at, steps=300, alpha=0.5, epsilon=1).policy.weights
    assert max(steps_run()) == 3
    assert weights[:, 3].max() > 0 and not weights[:, 4:].any()


def test_an_operator_can_override_stop_and_release(at):
    with stepwire.make("motor", at=at, timeout=60.0) as env:
        env.reset()
        assert (
            "overridden and moving" in command("operate", "motor", "override", 6, "--at", at).stdout
        )
        assert env.step(1) == (6, 6, False, False, {"applied_action": 6})
        state = stepwire_json("operate", "motor", "stop", "--at", at)
        assert state == {"control": "stopped", "in_use": True, "moving": False}
        assert env.step(1)[4]["interrupted"]
        with Service.connect(at) as operator:
            threading.Timer(0.5, operator.operate, ["motor", "released"]).start()
            env.reset()
            assert env.step(1)[0] == 1
            with pytest.raises(NotReadyError, match="not a device"):
                operator.operate("gridworld", "stopped")
    assert events()[:5] == ["reset", "step 6", "stop", "reset", "step 1"]


def test_an_operators_stop_does_not_wait_for_a_slow_step(at):
    with stepwire.make("motor", at=at, top=8) as env, Service.connect(at) as operator:
        env.reset()
        threading.Timer(0.2, operator.operate, ["motor", "stopped"]).start()
        assert env.step(8)[4]["interrupted"]
        (stepped, _), (stopped, _), (again, _) = timeline()[1:]
        assert stopped - stepped < 0.9 < again - stepped


def test_a_learner_waits_out_an_operators_stop_and_learns_nothing_from_it(at):
    with Service.connect(at) as operator:

        def meddle(training, step):
            if training.curve.steps == 50 and not len(step.interrupted):
                operator.operate("motor", "stopped")
                threading.Timer(0.5, operator.operate, ["motor", "released"]).start()

        run = train("motor", at=at, steps=100, watchers=[meddle])
    assert run.steps == len(steps_run()) == 100


@pytest.mark.parametrize("algorithm", ["q-learning", "prioritized-sweeping", "replay"])
def test_real_steps_are_recorded_and_a_new_run_learns_from_them(at, algorithm):
    settings = {"algorithm": algorithm, "alpha": 0.5, "epsilon": 1}
    first = train("motor", {"length": 40}, at=at, steps=400, **settings)
    with next((first.path / "recordings").iterdir()).open("ab") as file:
        file.write(b"\x30\x01")  # as a crash in the middle of a write leaves it
    second = train("motor", {"length": 40}, at=at, steps=1, recorded=[first.path], **settings)
    assert len(steps_run()) == 401
    assert second.policy.weights[7, 7] == pytest.approx(first.policy.weights[7, 7], abs=0.5)
    assert second.policy(7) == 7
    unrecorded = train("motor", at=at, steps=5, record=False)
    with pytest.raises(InvalidInputError, match="no recordings"):
        train("motor", at=at, recorded=[unrecorded])


def test_other_spaces_are_refused_and_named(at):
    grid = train("gridworld", steps=1000, out="grid")
    cause = r"observation spaces differ.*Discrete\(23\).*Discrete\(10\)"
    with pytest.raises(InvalidInputError, match=cause):
        train("motor", at=at, start_from=grid)
    with pytest.raises(InvalidInputError, match=cause):
        agent_service.evaluate(grid, env="motor", at=at)
    assert not events() and not Path("runs").exists()


def test_a_device_dials_in_through_cuts_and_serves_one_learner_after_another():
    dock = free_address()
    with Proxy(dock) as proxy, started("serve", motor.SERVED, "--dial", proxy.address):

        def cut(training, _):
            if training.curve.steps % 20 == 10:
                proxy.cut()

        run = train("motor", {"timeout": 30.0}, await_device=dock, steps=200, watchers=[cut])
        assert run.steps == len(steps_run()) == 200
        assert events().count("reset") == 1
        remote = train("gridworld", await_device=dock, steps=50_000, algorithm="q-learning")
        local = train("gridworld", steps=50_000, algorithm="q-learning")
        assert np.array_equal(remote.policy.weights, local.policy.weights)
        assert remote.score == local.score != {}
        error = command("train", "nope", "--await-device", dock, status=1).stderr
        assert "unknown environment 'nope'" in error


def test_a_fleet_of_devices_feeds_one_policy():
    with Server({"motor": Motor}, "127.0.0.1:0") as a, Server({"motor": Motor}, "127.0.0.1:0") as b:
        run = train("motor", {"period": 0.005}, at=[a.address, b.address], steps=400)
    assert (run.settings.copies, events().count("reset")) == (2, 2)
    assert len(list((run.path / "recordings").iterdir())) == 2
    assert run.policy(7) == 7


def test_recordings_are_kept_when_the_first_checkpoint_cannot_be_written(at, monkeypatch):
    def full(*_):
        raise StorageError("no space left")

    monkeypatch.setattr("agent_service.checkpoints.write", full)
    with pytest.raises(StorageError):
        train("motor", at=at, steps=5, out="run")
    assert next(Path("run/recordings").iterdir()).stat().st_size
