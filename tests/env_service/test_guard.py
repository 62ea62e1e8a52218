"""The device guard under random histories, in simulated time."""

import math
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from env_service.base import BatchedEnv, EnvFactory
from env_service.runtime.guard import (
    MAX_STOP_CALLS,
    STOP_SECONDS,
    TRANSITIONS,
    Guard,
    Liveness,
    State,
)
from env_service.runtime.guarded_env import GuardedEnv
from env_service.runtime.stop_record import StopRecord
from stepwire.core.description import Description, Device
from stepwire.core.outcome import ONLY_COPY, TERMINATED, Endings, Outcome
from stepwire.errors import LimitError, NotReadyError
from tests.conftest import ROOT

TIMEOUT, TICK = 0.5, 0.125
THREADS = ThreadPoolExecutor(256)
BEHAVIOURS = st.sampled_from(["returns", "returns", "blocks", "raises"])
ACTIONS = st.integers(0, 2)


class Killed(BaseException):
    pass


class SimulatedClock:
    """One thread runs at a time, until it sleeps, so a history always plays out the same way."""

    def __init__(self):
        self.time, self.dead, self.errors = 0.0, False, []
        self._sleepers, self._back = [], threading.Lock()
        self._back.acquire()

    def now(self):
        return self.time

    def sleep(self, seconds):
        if not self.dead:
            (woken := threading.Lock()).acquire()
            self._sleepers.append((self.time + seconds, woken.release))
            self._back.release()
            woken.acquire()
        if self.dead:
            raise Killed

    def spawn(self, work):
        if not self.dead:
            self._sleepers.append((self.time, partial(THREADS.submit, self._run, work)))

    def settle(self):
        while due := next((each for each in self._sleepers if each[0] <= self.time), None):
            self._sleepers.remove(due)
            due[1]()
            assert self._back.acquire(timeout=20), "a thread waits for a lock that a sleeper holds"
        assert not self.errors

    def kill(self):
        self.dead, self.time = True, math.inf
        self.settle()

    def _run(self, work):
        try:
            with suppress(Killed):
                self.dead or work()
        except Exception as error:
            self.errors.append(error)
        self._back.release()


class Arm(EnvFactory, BatchedEnv):
    """Its motors are on from the start of a command, and again at its end, until a stop."""

    def __init__(self, history, period, by_hand):
        self.history, self.clock = history, history.clock
        space, device = spaces.Discrete(3), Device(period, TIMEOUT, by_hand)
        self.description = Description(space, space, device=device)
        self.action_bounds = np.array(0), np.array(1)
        self.does = dict.fromkeys(["reset", "step", "stop"], "returns")
        self.on = self.is_open = self.ends = self.stop_called = False
        self.mask = self.next_mask = None
        self.stops_running, self.unblocked = [], 0

    def open(self, *_):
        assert not self.is_open
        self.is_open = True
        return self

    def reset(self, *_):
        return self._move("reset")

    def step(self, actions):
        assert self.on, "a step ran with no reset since the last stop"
        assert actions[0][0] < 2 and (self.mask is None or self.mask[0, actions[0][0]])
        outcome = self._move("step")
        outcome.rewards = np.zeros(1)
        outcome.endings = Endings(ONLY_COPY, np.array([TERMINATED])) if self.ends else None
        return outcome

    def stop(self):
        if not self.is_open:
            self.clock.errors.append("stop() was called on a closed device")
        self.stop_called, self.last_stop = True, self.clock.time
        self.stops_running.append(began := self.clock.time)
        try:
            self._behave("stop")
        finally:
            self.stops_running.remove(began)
        self.on = False

    def close(self):
        if self.on:
            self.clock.errors.append("it was closed while it moved")
        self.is_open = False

    def _move(self, method):
        assert not (self.history.stopped or self.history.ending), f"{method} ran while stopped"
        assert not self.stops_running
        self.on, self.stop_called = True, False
        try:
            self._behave(method)
        finally:
            self.on, self.stop_called = True, False
        self.mask = self.next_mask
        return Outcome([np.zeros(1, np.uint8)], masks=self.mask)

    def _behave(self, method):
        does, unblocked = self.does[method], self.unblocked
        while does == "blocks" and self.unblocked == unblocked:
            self.clock.sleep(TICK)
        if does == "raises":
            raise OSError(f"{method} failed")


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        os.environ["STEPWIRE_STATE_DIR"] = self.folder.name
        self.stopped, self.clock = False, SimulatedClock()

    @initialize(
        period=st.sampled_from([0, TICK]),
        by_hand=st.booleans(),
        heartbeats=st.booleans(),
        does=BEHAVIOURS,
    )
    def start(self, period, by_hand, heartbeats, does):
        self.arm = Arm(self, period, by_hand)
        record = StopRecord("arm", ["127.0.0.1:50051"])
        self.guard = Guard("arm", self.arm.description, record, self.clock)
        self.env, self.busy, self.ending, self.heartbeats = None, False, False, heartbeats
        self.order("reset", 0, "returns", False, None)
        self.order("step", 0, does, False, None)

    def teardown(self):
        self.clock.kill()
        self.folder.cleanup()

    def do(self, work):
        self.clock.spawn(work)
        self.clock.settle()

    @precondition(lambda self: not self.busy)
    @rule(
        command=st.sampled_from(["reset", "step", "step", "close"]),
        action=ACTIONS,
        does=BEHAVIOURS,
        ends=st.booleans(),
        forbidden=st.none() | ACTIONS,
    )
    def order(self, command, action, does, ends, forbidden):
        """As a session gives them: one at a time, and closing after a failure."""
        self.connected, self.lost_at, self.busy = True, None, True
        self.arm.does[command], self.arm.ends = does, ends
        self.arm.next_mask = None if forbidden is None else np.arange(3)[None] != forbidden

        def run():
            with suppress(LimitError):
                client = Liveness(lambda: self.connected, self.heartbeats)
                self.env = self.env or GuardedEnv(self.arm, self.guard, client, False, "")
                try:
                    if command == "reset":
                        self.env.reset(None, {})
                    elif command == "step":
                        self.env.step([np.array([action], np.uint8)])
                    else:
                        raise OSError
                except OSError:
                    self.env = self.env.close()
            self.busy = False
            self.lost_at = self.clock.time if self.lost_at is None else self.lost_at

        self.do(run)

    @precondition(lambda self: self.busy and self.lost_at is None)
    @rule(frozen=st.booleans(), ticks=st.sampled_from([4, 0, 2]))
    def lose_the_learner(self, frozen, ticks):
        self.connected, self.lost_at = frozen and self.heartbeats, self.clock.time
        self.wait(ticks)

    @rule()
    def stop(self):
        waiting = self.arm.stops_running or not self.arm.is_open
        self.stopped, arm = True, self.arm

        self.do(self.guard.stop)
        assert waiting or arm.last_stop == self.clock.time

    @rule()
    def release(self):
        self.stopped = False
        self.do(self.guard.release)

    @rule(action=ACTIONS)
    def override(self, action):
        with suppress(NotReadyError):
            self.guard.set_override([np.array([action], np.uint8)])
            assert not self.stopped

    @rule(does=BEHAVIOURS)
    def change_stop(self, does):
        self.arm.does["stop"] = does

    @rule()
    def unblock(self):
        self.arm.unblocked += 1
        self.wait(1)

    @rule(ticks=st.sampled_from([1, 3, 5, 17]))
    def wait(self, ticks):
        for _ in range(ticks):
            alive = self.busy and self.lost_at is None
            running = self.guard.state is State.RUNNING
            if alive and self.heartbeats:
                self.guard.heartbeat()
            self.clock.time += TICK
            self.clock.settle()
            if alive and running and self.busy and self.arm.mask is None:
                assert self.guard.state is not State.INTERRUPTED, "a slow command was cut short"
            self.check()

    @rule(killed=st.booleans(), by_hand=st.booleans(), heartbeats=st.booleans(), does=BEHAVIOURS)
    def restart(self, killed, by_hand, heartbeats, does):
        if not killed:
            self.ending = True
            self.do(self.guard.shut_down)
            assert self.guard.state is not State.RUNNING
            self.unblock()
        self.clock.kill()
        self.clock = SimulatedClock()
        self.start(0, by_hand, heartbeats, does)
        assert (self.guard.state is State.STOPPED) == self.stopped

    @invariant()
    def check(self):
        arm, guard, now = self.arm, self.guard, self.clock.time
        lost = self.lost_at is not None and now >= self.lost_at + TIMEOUT
        assert guard.latched == self.stopped
        if arm.on and (lost or self.stopped or self.ending):
            assert arm.stop_called or arm.stops_running, "nothing is stopping it"
        if arm.on and guard.state is not State.RUNNING:
            assert guard.moving
            assert arm.stops_running or guard.failure == "stop() raised OSError: stop failed"
            if len(arm.stops_running) < MAX_STOP_CALLS:
                assert now - arm.last_stop <= STOP_SECONDS * bool(arm.stops_running) + TICK
        if arm.stops_running and now - arm.stops_running[0] > STOP_SECONDS:
            assert guard.failure


@pytest.mark.parametrize("histories", [60, pytest.param(10_000, marks=pytest.mark.soak)])
def test_nothing_moves_while_stopped_and_a_lost_learner_is_followed_by_a_stop(
    histories, monkeypatch
):
    monkeypatch.setattr("stepwire.core.process.log.disabled", True)
    monkeypatch.setattr("os.fsync", lambda _: None)
    options = settings(max_examples=histories, stateful_step_count=12)
    run_state_machine_as_test(History, settings=options)


def test_the_docs_hold_the_table():
    text = (ROOT / "docs" / "connect.md").read_text()
    for state, moves in TRANSITIONS.items():
        cell = "; ".join(f"{event.value} → {to.value}" for event, to in moves.items())
        assert any(x.startswith(f"| {state.value} |") and cell in x for x in text.splitlines())
