"""Real devices: the watchdog, expiry, the operator, recordings and dialling in."""

import queue
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest

import agent_service
import stepwire
from agent_service.runs.storage import StorageError
from env_service import Server
from stepwire.cli.operate import operate
from stepwire.client.replicas import Endpoint, Replicas
from stepwire.client.service import Service
from stepwire.errors import (
    DeadlineError,
    EnvironmentFailedError,
    InvalidInputError,
    LimitError,
    NotReadyError,
)
from stepwire.v1 import environment_pb2 as pb
from stepwire.v1.environment_pb2_grpc import EnvironmentServiceStub
from tests import motor
from tests.helpers import train
from tests.motor import Motor, events, timeline
from tests.processes import free_address, serving, started, stepwire_json, strike, wait_until
from tests.processes import stepwire as command
from tests.proxy import Proxy

MARGIN = 0.4  # seconds, for a busy machine


@pytest.fixture
def at(stepwire_serve):
    return stepwire_serve(
        {"motor": Motor, "faulty": motor.Faulty, "aborting": motor.Aborting, "masked": motor.Masked}
    )


@contextmanager
def raw_session(at, name, **options):
    """A client that sends no heartbeats, once reset. It gives its call, and a way to step."""
    requests, numbers = queue.SimpleQueue(), iter(range(1, 99))

    def send(**command):
        requests.put(pb.SessionRequest(session_id="a" * 16, sequence=next(numbers), **command))

    def step(action):
        send(step={"actions": [{"type": pb.DATA_TYPE_UINT8, "data": bytes([action])}]})

    with grpc.insecure_channel(at) as channel:
        call = EnvironmentServiceStub(channel).Session(iter(requests.get, None))
        entries = {key: {"number": value} for key, value in options.items()}
        send(open={"environment": {"name": name, "options": {"entries": entries}}, "copies": 1})
        send(reset={})
        next(call), next(call)
        yield call, step
        requests.put(None)


def control(at, name="motor", order=""):
    with Service.connect(at) as operator:
        return pb.Control.Name(operator.operate(name, order).control).removeprefix("CONTROL_")


def steps_run():
    return [int(event.split()[1]) for event in events() if event.startswith("step")]


def test_it_stops_when_commands_cease_and_waits_for_a_reset(at):
    with stepwire.make("motor", at=at) as env:
        env.reset()
        env.step(1)
        wait_until(lambda: "stop" in events())
        (stepped, _), (stopped, _) = timeline()[-2:]
        assert 0.4 < stopped - stepped < 0.5 + MARGIN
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


@pytest.mark.slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_it_stops_within_its_timeout_when_the_learner_is_killed_or_frozen(at, fault):
    flags = "--set", "period=0.02", "--steps", 10**6, "--algorithm", "q-learning"
    with started("train", "motor", "--at", at, *flags) as learner:
        wait_until(lambda: len(steps_run()) > 20)
        assert "stop" not in events()  # not even while the learner compiled
        strike(learner, fault)
        signalled = time.monotonic()
        wait_until(lambda: "stop" in events())
        assert timeline()[-1][0] - signalled < 0.5 + MARGIN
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


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGTERM,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (signal.SIGINT, signal.SIGHUP)),
    ],
)
def test_it_stops_when_its_service_is_told_to_end(number):
    with (
        serving(motor.SERVED) as process,
        Service.connect(process.address, reconnect_timeout=0) as service,
    ):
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


@pytest.mark.slow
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


def test_only_release_lifts_a_stop(at):
    with stepwire.make("motor", at=at) as env, Service.connect(at) as operator:
        env.reset()
        operator.operate("motor", "stopped")
        with pytest.raises(NotReadyError, match="only release"):
            operator.operate("motor", "overridden", 1)
        assert control(at) == "STOPPED" and env.step(1)[4]["interrupted"]
    assert not steps_run()


def test_a_stop_is_kept_by_name_and_address_and_a_shutdown_sets_none():
    devices, address = {"motor": Motor, "other": Motor}, free_address()
    for before, order in (
        ("RELEASED", ""),
        ("RELEASED", "stopped"),
        ("STOPPED", ""),
        ("STOPPED", "released"),
        ("RELEASED", ""),
    ):
        with Server(devices, address), Server(devices, "127.0.0.1:0") as elsewhere:
            assert control(address) == before
            assert control(address, "other") == control(elsewhere.address) == "RELEASED"
            control(address, order=order)


@pytest.mark.soak
def test_a_stop_outlasts_a_kill_even_if_the_device_then_only_dials():
    dial_in = free_address()
    with serving(motor.SERVED, "--dial", dial_in) as process:
        control(process.address, order="stopped")
    with serving(motor.SERVED, listen=process.address), Service.connect(process.address) as service:
        assert service.open("motor", {}, 1).reset().endings.reasons == [4]
    endpoint = Endpoint(await_device=dial_in)
    with started("serve", motor.SERVED, "--dial", dial_in), Replicas(endpoint) as replicas:
        assert replicas.first().open("motor", {}, 1).reset().endings.reasons == [4]
    assert not events()


def test_where_a_stop_cannot_be_kept_a_device_starts_stopped(stepwire_serve, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("STEPWIRE_STATE_DIR", "file/state")
    at = stepwire_serve({"motor": Motor})
    assert (control(at), control(at, order="released")) == ("STOPPED", "RELEASED")


def test_a_stop_that_may_not_outlast_a_restart_is_reported(at):
    control(at)
    Path(".state/stopped").rmdir()
    Path(".state/stopped").touch()
    with pytest.raises(EnvironmentFailedError, match="a stop cannot be kept"):
        operate("motor", "stop", at=at)
    assert control(at) == "STOPPED"


@pytest.mark.parametrize("dials", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_a_slow_step_with_a_live_learner_is_not_silence(at, dials):
    with ExitStack() as stack:
        service = stack.enter_context(Service.connect(at))
        if dials:
            replicas = stack.enter_context(
                Replicas(Endpoint(await_device=(dial_in := free_address())))
            )
            stack.enter_context(started("serve", "faulty=tests.motor:Faulty", "--dial", dial_in))
            service = replicas.first()
        with service.open("faulty", {"pause": 1.0}, 1) as session:
            session.reset()
            session.send([np.array([1], np.uint8)])
            assert not session.get().endings and events() == ["reset", "step 1"]


def test_a_client_with_no_heartbeats_has_slow_steps_until_it_disconnects(at):
    with raw_session(at, "faulty", pause=1.0, timeout=0.2) as (call, step):
        step(1)
        assert not next(call).outcome.HasField("endings")
        step(2)
        wait_until(lambda: "step 2" in events())
    wait_until(lambda: "stop" in events())
    assert events()[2:4] == ["step 2", "stop"]
    assert timeline()[3][0] - timeline()[2][0] < 0.2 + MARGIN
    wait_until(lambda: "close" in events())


@pytest.mark.parametrize("loss", ["timeout", "stall"])
def test_it_stops_when_its_learner_is_lost_during_a_step(at, loss):
    with Proxy(at) as proxy, Service.connect(proxy.address, reconnect_timeout=0) as service:
        session = service.open(
            "faulty", {"pause": 1.5}, 1, timeout=0.3 if loss == "timeout" else 60
        )
        session.reset()
        session.send([np.array([1], np.uint8)])
        wait_until(steps_run)
        if loss == "timeout":
            with pytest.raises(DeadlineError):
                session.get()
        else:
            proxy.stall()
        lost = time.monotonic()
        wait_until(lambda: "stop" in events())
        assert timeline()[2][0] - lost < 0.5 + MARGIN
        proxy.flow()
        session.close()


@pytest.mark.soak
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_step_that_never_returns_delays_neither_the_stop_nor_the_exit(fault):
    flags = "--set", "pause=600", "--algorithm", "q-learning"
    with (
        serving("faulty=tests.motor:Faulty") as service,
        started("train", "faulty", "--at", service.address, *flags) as learner,
    ):
        wait_until(steps_run)
        time.sleep(1)
        assert "stop" not in events()
        strike(learner, fault)
        signalled = time.monotonic()
        wait_until(lambda: "stop" in events())
        assert timeline()[-1][0] - signalled < 0.5 + MARGIN
        service.terminate()
        assert service.wait(20) == 0


def test_a_stop_that_raises_is_reported_and_retried(at):
    with (
        stepwire.make("faulty", at=at, raises=5, timeout=60.0) as env,
        Service.connect(at) as operator,
    ):
        env.reset()
        with pytest.raises(EnvironmentFailedError, match="OSError: serial write timed out"):
            operate("faulty", "stop", at=at)
        wait_until(lambda: not operator.operate("faulty").failure)
        assert events() == ["reset", "stop"] and control(at, "faulty") == "STOPPED"
        operate("faulty", "stop", at=at)
        assert events() == ["reset", "stop", "stop"]


@pytest.mark.soak
def test_a_device_that_will_not_stop_is_kept_open_until_it_does(at):
    stepwire.make("faulty", at=at, raises=30).close()
    with pytest.raises(LimitError, match="serial write timed out"):
        stepwire.make("faulty", at=at)
    wait_until(lambda: Path("motor.log").read_text().split()[-3::2] == ["stop", "close"])


@pytest.mark.soak
def test_every_device_stops_whatever_another_does():
    with (
        serving("faulty=tests.motor:Faulty", motor.SERVED) as process,
        Service.connect(process.address, reconnect_timeout=0) as service,
    ):
        service.open("faulty", {"hangs": True, "timeout": 60.0}, 1).reset()
        service.open("motor", {"timeout": 60.0}, 1).reset()
        process.terminate()
        signalled = time.monotonic()
        assert process.wait(20) == 1
        assert "faulty may be moving: stop() has not returned" in process.log()
    assert next(when for when, what in timeline() if what == "stop") - signalled < MARGIN


def test_no_automatic_reset_follows_an_operators_stop(at):
    with stepwire.make("aborting", at=at) as env, ThreadPoolExecutor(1) as learner:
        env.reset()
        step = learner.submit(env.step, 1)
        wait_until(steps_run)
        control(at, "aborting", "stopped")
        assert step.result()[4]["interrupted"]
        assert events() == ["reset", "step 1", "stop", "stop"]


def test_an_episode_that_ends_restarts_in_the_same_step(at):
    with Service.connect(at) as service, service.open("motor", {"length": 1}, 1) as session:
        session.reset()
        session.send([np.array([4], np.uint8)])
        outcome = session.get()
        assert (outcome.observations[0][0], outcome.endings.observations[0][0]) == (0, 4)
        assert events() == ["reset", "step 4", "reset"]


def test_the_state_that_an_episode_ended_on_can_be_drawn(stepwire_serve):
    class Drawn(Motor):
        def __init__(self, render_mode=None):
            super().__init__(length=1)
            self.metadata["render_modes"] = ["ansi"]

        def render(self):
            return f"age {self.age}"

    at = stepwire_serve({"drawn": Drawn})
    with (
        Service.connect(at) as service,
        service.open("drawn", {}, 1, render_mode="ansi") as session,
    ):
        session.reset()
        session.send([np.array([4], np.uint8)])
        session.get()
        assert (session.render(final=True), session.render()) == ("age 1", "age 0")


def test_a_masked_action_is_refused_from_any_client(at):
    with stepwire.make("masked", at=at) as env:
        env.reset()
        with pytest.raises(InvalidInputError, match="mask forbids the action 3"):
            env.step(3)
        env.step(1)
    with raw_session(at, "masked") as (call, step):
        step(5)
        with pytest.raises(grpc.RpcError, match="mask forbids the action 5"):
            next(call)
        assert call.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert steps_run() == [1]


def test_neither_clamping_nor_an_override_runs_a_masked_action(at):
    with stepwire.make("masked", at=at, top=5) as env, Service.connect(at) as operator:
        env.reset()
        assert env.step(7)[4]["applied_action"] == 4
        operator.operate("masked", "overridden", 3)
        assert env.step(1)[4]["interrupted"]
        assert events() == ["reset", "step 4", "stop"]


def test_a_learner_waits_out_an_operators_stop_and_learns_nothing_from_it(at):
    with Service.connect(at) as operator:

        def stop_once(trainer, step):
            if trainer.curve.steps == 50 and not len(step.interrupted):
                operator.operate("motor", "stopped")
                threading.Timer(0.5, operator.operate, ["motor", "released"]).start()

        run = train("motor", at=at, steps=100, callbacks=[stop_once])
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


@pytest.mark.slow
def test_a_device_dials_in_through_cuts_and_serves_one_learner_after_another():
    dial_in = free_address()
    with Proxy(dial_in) as proxy, started("serve", motor.SERVED, "--dial", proxy.address):

        def cut(trainer, _):
            if trainer.curve.steps % 20 == 10:
                proxy.cut()

        run = train("motor", {"timeout": 30.0}, await_device=dial_in, steps=200, callbacks=[cut])
        assert run.steps == len(steps_run()) == 200
        assert events().count("reset") == 1
        remote = train("gridworld", await_device=dial_in, steps=50_000, algorithm="q-learning")
        local = train("gridworld", steps=50_000, algorithm="q-learning")
        assert np.array_equal(remote.policy.weights, local.policy.weights)
        assert remote.score == local.score != {}
        error = command("train", "nope", "--await-device", dial_in, status=1).stderr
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

    monkeypatch.setattr("agent_service.runs.checkpoints.write", full)
    with pytest.raises(StorageError):
        train("motor", at=at, steps=5, out="run")
    assert next(Path("run/recordings").iterdir()).stat().st_size
