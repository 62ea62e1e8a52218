"""The guard on a real device: the state machine that decides when it may move.

docs/connect.md has its table. The guard's lock is never held across a call to the device or the
disk, and each `stop()` has a thread of its own, so nothing can delay a stop.
"""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial

from env_service.base import BatchedEnv
from env_service.runtime.failures import cause_of
from env_service.runtime.stop_record import StopRecord
from stepwire.core.arrays import Batch
from stepwire.core.description import Description
from stepwire.core.process import log
from stepwire.errors import LimitError, NotReadyError

STOP_SECONDS = 2.0
"""A `stop()` that has not returned by then has failed."""
MAX_STOP_CALLS = 4
"""How many `stop()` calls may run at once. Each one that hangs holds a thread."""
_WATCH_SECONDS, _POLL_SECONDS = 0.1, 0.001


class State(Enum):
    """What a device is doing."""

    IDLE = "idle"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    STOPPED = "stopped by an operator"
    STOP_FAILED = "stop failed"


class Event(Enum):
    """What can change a device's state."""

    RESET = "reset"
    END = "end"
    INTERRUPT = "interrupt"
    STOP = "stop"
    RELEASE = "release"
    FAIL = "fail"
    RECOVER = "recover"


TRANSITIONS = {
    State.IDLE: {
        Event.RESET: State.RUNNING,
        Event.STOP: State.STOPPED,
        Event.FAIL: State.STOP_FAILED,
    },
    State.RUNNING: {
        Event.END: State.IDLE,
        Event.INTERRUPT: State.INTERRUPTED,
        Event.STOP: State.STOPPED,
    },
    State.INTERRUPTED: {
        Event.RESET: State.RUNNING,
        Event.END: State.IDLE,
        Event.STOP: State.STOPPED,
        Event.FAIL: State.STOP_FAILED,
    },
    State.STOPPED: {Event.RELEASE: State.IDLE, Event.FAIL: State.STOP_FAILED},
    State.STOP_FAILED: {Event.RECOVER: State.INTERRUPTED},
}
"""Any other event leaves the state as it is. Only a device that is RUNNING gets a command."""


class Clock:
    """Time and threads, which a test can simulate."""

    now = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)

    def spawn(self, work: Callable[[], None]) -> None:
        threading.Thread(target=work, name="guard", daemon=True).start()


@dataclass(frozen=True)
class Liveness:
    """How to tell that a session's client is alive while it waits for a command."""

    is_connected: Callable[[], bool]
    sends_heartbeats: bool


class Guard:
    """One device's safety state machine and watchdog. It outlasts the device's sessions."""

    _client: Liveness
    _timeout: float

    def __init__(
        self, name: str, description: Description, record: StopRecord, clock: Clock
    ) -> None:
        self.name, self.description, self.clock = name, description, clock
        self.latched = record.read()
        """Whether an operator's stop is in force, which it can also be in STOP_FAILED."""
        self.state = State.STOPPED if self.latched else State.IDLE
        self.override: Batch | None = None
        self.in_use = self._in_command = self._abandoned = self._shut_down = False
        self._device: BatchedEnv | None = None
        self._deadline = math.inf
        self._stops_wanted = self._stops_done = self._failures = 0
        self._stop_calls: list[float] = []
        """When each `stop()` that has not returned began."""
        self._failure, self._record = "", record
        self._lock, self._record_lock = threading.RLock(), threading.Lock()

    @property
    def moving(self) -> bool:
        return self.state is State.RUNNING or self._stopping

    @property
    def failure(self) -> str:
        with self._lock:
            return self._failure if self.state is State.STOP_FAILED else ""

    # The operator

    def stop(self) -> str:
        """Latch a stop. Returns why it failed, even if a retry has since succeeded, or ""."""
        with self._lock:
            self.latched, self.override, failures = True, None, self._failures
            self._halt(Event.STOP, "the operator stopped it")
        save_error = self._save_latch()
        self._await_stop()
        return self._failure if self._failures > failures else self.failure or save_error

    def release(self) -> None:
        with self._lock:
            self.latched, self.override = False, None
            self._transition(Event.RELEASE)
        self._save_latch()

    def set_override(self, action: Batch) -> None:
        with self._lock:
            if self.latched:
                raise NotReadyError(f"{self.name} is stopped, and only release lifts that")
            self.override = action

    # The service

    def check_free(self) -> None:
        if self.in_use:
            raise LimitError(f"{self.name} is in use: {self.failure or 'it has not closed yet'}")

    def shut_down(self) -> None:
        """Start to stop the device, for good. This is no operator's stop, so it is not saved."""
        with self._lock:
            self._shut_down = True
            self.interrupt("its service is ending")

    def await_stopped(self, deadline: float) -> None:
        """Wait for a `stop()` to succeed, through any retries."""
        while self._stopping and self.clock.now() < deadline:
            self.clock.sleep(_POLL_SECONDS)

    # The session

    def open(
        self, make: Callable[[], BatchedEnv], description: Description, client: Liveness
    ) -> BatchedEnv:
        assert description.device
        with self._lock:
            self.check_free()
            self.in_use, self._abandoned, self.description = True, False, description
            self._client, self._timeout = client, description.device.command_timeout
        try:
            self._device = device = make()
        except BaseException:
            self.in_use = False
            raise
        self.clock.spawn(partial(self._watch, device))
        return device

    def close(self) -> None:
        """A device that will not stop is left open, for the watchdog to stop and then close."""
        self._halt(Event.END, "its session closed")
        self.await_stopped(self.clock.now() + STOP_SECONDS)
        if not self._close_if_at_rest():
            self._abandoned = True

    def begin_command(self, expires_at: float, *, is_reset: bool) -> bool:
        """Whether the command may run. If so, `end_command` must follow."""
        arrived = self.clock.now()
        if arrived > min(expires_at, self._deadline):
            self.interrupt("a command came too late")
        self._await_stop()
        with self._lock:
            now = self.clock.now()
            if is_reset and now <= expires_at and not (self._stopping or self._shut_down):
                self._transition(Event.RESET)
            self._in_command, self._deadline = self.state is State.RUNNING, now + self._timeout
            return self._in_command

    def end_command(self, *, ran: bool, ends_episode: bool) -> bool:
        """Whether no stop came during the command. If one did, the device is stopped again."""
        with self._lock:
            if not self._client.sends_heartbeats:
                self.heartbeat()
            self._in_command, undisturbed = False, self.state is State.RUNNING
            if ran and not undisturbed:
                self._halt(Event.INTERRUPT, "a command outlasted its stop")
            elif ends_episode:
                self._halt(Event.END, "its episode ended")
        self._await_stop()
        return undisturbed

    def heartbeat(self) -> None:
        """Extend the deadline, but only during a command: between commands, the next is due."""
        with self._lock:
            if self._in_command and self._client.is_connected():
                self._deadline = self.clock.now() + self._timeout

    def interrupt(self, cause: str) -> None:
        with self._lock:
            if self.state is State.RUNNING:
                self._halt(Event.INTERRUPT, cause)

    # The watchdog, and stopping

    @property
    def _stopping(self) -> bool:
        return self._stops_done < self._stops_wanted or bool(self._stop_calls)

    def _transition(self, event: Event) -> None:
        self.state = TRANSITIONS[self.state].get(event, self.state)

    def _watch(self, device: BatchedEnv) -> None:
        woke = self.clock.now()
        while self._device is device:
            with self._lock:
                last_woke, woke = woke, self.clock.now()
                # A step that holds the GIL keeps heartbeats from being heard.
                if not self._client.sends_heartbeats or woke - last_woke > self._timeout / 2:
                    self.heartbeat()
                if woke >= self._deadline:
                    self.interrupt("its client fell silent")
                self._call_stop()
                left = self._deadline - woke if self.state is State.RUNNING else math.inf
            if self._abandoned:
                self._close_if_at_rest()
            self.clock.sleep(min(left, self._timeout / 5, _WATCH_SECONDS))

    def _halt(self, event: Event, cause: str) -> None:
        with self._lock:
            self._transition(event)
            if self._device:
                self._stops_wanted += 1
                self._call_stop()
                self._log(log.info, "stopping %s: %s", self.name, cause)

    def _call_stop(self) -> None:
        """Call `stop()` if one is wanted, unless an earlier call may still return in time."""
        now, calls = self.clock.now(), self._stop_calls
        if calls and now - calls[-1] < STOP_SECONDS:
            return
        if calls:
            self._fail(f"stop() has not returned within {STOP_SECONDS:g} s")
        if self._device and self._stops_done < self._stops_wanted and len(calls) < MAX_STOP_CALLS:
            calls.append(now)
            self.clock.spawn(partial(self._run_stop, self._device, self._stops_wanted, now))

    def _run_stop(self, device: BatchedEnv, number: int, began: float) -> None:
        error = None
        try:
            device.stop()
        except BaseException as raised:
            error = raised
        with self._lock:
            if error:
                self._fail(f"stop() raised {cause_of(error)}", error)
            else:
                self._stops_done = max(self._stops_done, number)
            self._stop_calls.remove(began)
            if not self._stopping:
                self._transition(Event.RECOVER)
                if self.latched:
                    self._transition(Event.STOP)
            elif not error:  # after an error, the watchdog paces the retries
                self._call_stop()

    def _fail(self, cause: str, error: BaseException | None = None) -> None:
        if self.state is not State.STOP_FAILED:
            self._log(partial(log.error, exc_info=error), "%s may be moving: %s", self.name, cause)
        self._failure, self._failures = cause, self._failures + 1
        self._transition(Event.FAIL)

    def _await_stop(self) -> None:
        while self._stopping and self.state is not State.STOP_FAILED:
            self.clock.sleep(_POLL_SECONDS)

    def _close_if_at_rest(self) -> bool:
        with self._lock:
            if self._stopping or not (device := self._device):
                return False
            self._device = None
        try:
            device.close()
        except Exception:
            log.exception("%s failed while closing", self.name)
        self.in_use = False
        return True

    def _save_latch(self) -> str:
        with self._record_lock:
            return self._record.write(self.latched)

    def _log(self, write: Callable[..., None], *message: str) -> None:
        """Log from another thread, since a log on a full pipe blocks."""
        self.clock.spawn(partial(write, *message))
