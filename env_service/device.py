"""The guard on a real device: its pace, its watchdog, and its operator's orders."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from env_service.world import Copies
from stepwire.arrays import Array, Batch
from stepwire.description import Description
from stepwire.outcome import ONLY_COPY, Info, Outcome, Overrides
from stepwire.process import log


@dataclass
class Orders:
    """What the operator wants of one device. Orders outlast sessions."""

    stopped: bool = False
    override: Batch | None = None
    holder: "GuardedCopy | None" = None

    def give(self, *, stopped: bool = False, override: Batch | None = None) -> None:
        self.stopped, self.override = stopped, override
        if stopped and (holder := self.holder):
            holder.halt("the operator stopped it")


class GuardedCopy(Copies):
    """A device is `moving` from a reset until it is halted, and runs no action in between.

    `halt` does not wait for a step to finish, so the device's `stop` may run beside its `step`.
    It then runs again after that step, which might have restarted the motors.
    """

    def __init__(self, inner: Copies, description: Description, orders: Orders) -> None:
        assert description.device
        self._inner, self.description, self._orders = inner, description, orders
        self._device = description.device
        self.moving = self._closed = False
        self.expires_at = math.inf
        """When the next command stops being fresh, by `time.monotonic`."""
        self._silent_at = math.inf
        self._next_tick = 0.0
        self._changed = threading.Condition()
        orders.holder = self
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def reset(self, seed: int | None, options: Info) -> Outcome:
        return self._command(lambda: self._inner.reset(seed, options), starts=True)

    def step(self, actions: Batch) -> Outcome:
        override = self._orders.override
        outcome = self._command(lambda: self._inner.step(override or actions), starts=False)
        if outcome.rewards is None:
            outcome.rewards = np.zeros(1)
        elif override and not outcome.overrides:
            outcome.overrides = Overrides(ONLY_COPY, override)
        if outcome.endings and self._device.manual_reset:
            self.halt("its episode ended")
        return outcome

    def render(self) -> Array | str:
        return self._inner.render()

    def halt(self, cause: str, *, always: bool = False) -> None:
        with self._changed:
            was_moving, self.moving, self._silent_at = self.moving, False, math.inf
            if was_moving or always:
                log.info("stopping the device: %s", cause)
                try:
                    self._inner.stop()
                except Exception:
                    log.exception("the device's stop() failed")

    def close(self) -> None:
        with self._changed:
            self.halt("its session closed", always=True)
            self._closed, self._orders.holder = True, None
            self._changed.notify()
        self._inner.close()

    def _command(self, run: Callable[[], Outcome], *, starts: bool) -> Outcome:
        with self._changed:
            arrived = time.monotonic()
            if arrived > min(self.expires_at, self._silent_at):
                self.halt("a command came too late")
            if arrived > self.expires_at or self._orders.stopped or not (starts or self.moving):
                return self.description.interruption()
            self.moving, self._silent_at = True, math.inf
        time.sleep(max(self._next_tick - arrived, 0))
        if not self.moving:
            return self.description.interruption()
        period = self._device.control_period
        self._next_tick = max(self._next_tick, arrived) + period
        outcome = run()
        with self._changed:
            if not self.moving:
                self.halt("it was stopped during a command", always=True)
                return self.description.interruption()
            # The wait for this command's tick counts as silence; a slow command does not.
            now = time.monotonic()
            self._silent_at = now + self._device.command_timeout - min(now - arrived, period)
            self._changed.notify()
        return outcome

    def _watch(self) -> None:
        with self._changed:
            while not self._closed:
                left = self._silent_at - time.monotonic()
                if left > 0:
                    self._changed.wait(min(left, threading.TIMEOUT_MAX))
                else:
                    self.halt("commands ceased")
