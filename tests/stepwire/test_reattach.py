"""Broken connections, lost sessions and dead peers."""

import signal
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

import stepwire
from env_service import Server
from stepwire.client.service import Service
from stepwire.errors import DeadlineError, LimitError, NotFoundError, UnreachableError
from tests import custom
from tests.helpers import train
from tests.processes import serving, strike, wait_until
from tests.proxy import Proxy


@pytest.mark.parametrize(
    "cuts",
    [20, pytest.param(200, marks=pytest.mark.slow), pytest.param(1000, marks=pytest.mark.soak)],
)
def test_cuts_lose_no_action_and_double_none(address, cuts):
    random, steps, total = np.random.default_rng(0), 0, 0
    with Proxy(address) as proxy, stepwire.make("Counter", at=proxy.address) as env:
        env.reset()
        proxy.cut_within = 1500
        proxy.cut()
        while proxy.cuts < cuts:
            action = int(random.integers(9))
            steps, total = steps + 1, total + action
            assert env.step(action)[0].tolist() == [steps, total]


@pytest.mark.parametrize(
    "cuts", [pytest.param(100, marks=pytest.mark.slow), pytest.param(1000, marks=pytest.mark.soak)]
)
def test_a_run_that_is_cut_ends_with_the_same_weights(address, cuts):
    settings = {"steps": 250 * cuts, "copies": 64, "algorithm": "q-learning"}
    with Proxy(address) as proxy:

        def start_cutting(*_):
            if not proxy.cut_within:
                proxy.cut_within = 3000
                proxy.cut()

        def stop_cutting(trainer, _):
            proxy.cut_within *= not trainer.done()

        cut = train(
            "gridworld", at=proxy.address, callbacks=[start_cutting, stop_cutting], **settings
        )
    assert proxy.cuts >= cuts
    assert np.array_equal(cut.policy.weights, train("gridworld", **settings).policy.weights)


def test_a_caller_is_told_that_its_session_is_gone_and_can_reset():
    with ExitStack() as stack:
        with Server({"Counter": custom.Counter}, "127.0.0.1:0") as first:
            env = stack.enter_context(stepwire.make("Counter", at=first.address))
            env.reset()
        stack.enter_context(Server({"Counter": custom.Counter}, first.address))
        with pytest.raises(NotFoundError, match="the session is gone"):
            env.step(1)
        env.reset()
        assert env.step(2)[0].tolist() == [1, 2]
        env.close()


@pytest.mark.parametrize("algorithm", ["q-lambda", "sarsa", "replay", "prioritized-sweeping"])
def test_a_learner_starts_afresh_and_learns_nothing_across_the_gap(algorithm):
    servers = [Server({"Ladder": custom.Ladder}, "127.0.0.1:0")]

    def restart(trainer, _):
        if trainer.curve.steps % 101 == 0:
            servers[-1].stop()
            servers.append(Server({"Ladder": custom.Ladder}, servers[0].address))

    settings = {"algorithm": algorithm, "copies": 1, "steps": 600, "gamma": 1, "alpha": 0.5}
    run = train("Ladder", at=servers[0].address, callbacks=[restart], **settings)
    servers[-1].stop()
    assert len(servers) == 6
    assert run.policy.weights[:4, 0] == pytest.approx([4, 3, 2, 1], abs=1e-6)


def test_a_step_past_its_deadline_is_named(address):
    with Service.connect(address) as service:
        session = service.open("Counter", {"pause": 2.0}, 1, timeout=0.3)
        session.reset()
        session.send([np.array([9], np.uint8)])
        with pytest.raises(DeadlineError, match=r"within 0\.3 s"):
            session.get()


@pytest.mark.slow
def test_sessions_whose_traffic_is_silently_dropped_are_freed():
    with Server(listen="127.0.0.1:0", max_sessions=4) as server, Proxy(server.address) as proxy:
        silent = Service.connect(proxy.address, reconnect_timeout=0.5)
        sessions = [silent.open("gridworld", {}, 1) for _ in range(4)]
        proxy.stall()
        with Service.connect(server.address) as service:
            with pytest.raises(LimitError, match="full"):
                service.open("gridworld", {}, 1)
            wait_until(lambda: not len(server.service.sessions), 40)
            service.open("gridworld", {}, 1).close()
        silent.close()
        for session in sessions:
            session.close()


@pytest.mark.slow
def test_keepalive_notices_a_frozen_service():
    with serving() as process, Service.connect(process.address, reconnect_timeout=0) as service:
        session = service.open("gridworld", {}, 1, timeout=120)
        strike(process, signal.SIGSTOP)
        start = time.monotonic()
        with pytest.raises(UnreachableError):
            session.reset()
        assert time.monotonic() - start < 50


def test_a_closed_session_leaves_no_thread(address):
    before = threading.active_count()
    for _ in range(20):
        with stepwire.make("gridworld", at=address) as env:
            env.reset()
    wait_until(lambda: threading.active_count() <= before, 10)
