"""A real device as a batch of one: its control period, action bounds and autoreset."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from env_service.base import BatchedEnv, EnvFactory
from env_service.runtime.guard import Guard, Liveness, State
from stepwire.core.arrays import Array, Batch, Flags
from stepwire.core.outcome import ONLY_COPY, Info, Outcome, Overrides


class GuardedEnv(BatchedEnv):
    """A device that runs a command only if its guard allows, and else reports an interruption."""

    def __init__(
        self, factory: EnvFactory, guard: Guard, client: Liveness, with_info: bool, render_mode: str
    ) -> None:
        assert factory.description.device
        self._description, self._device = factory.description, factory.description.device
        self._bounds, self._guard, self._renders = factory.action_bounds, guard, bool(render_mode)
        self.expires_at = math.inf
        """When the next command becomes too old to run, by the guard's clock."""
        self.masks: Flags | None = None
        """The action masks of the last outcome."""
        self._next_tick = 0.0
        self._final_frame: Array | str | None = None
        make = partial(factory.open, 1, with_info, render_mode)
        self._inner = guard.open(make, factory.description, client)

    def reset(self, seed: int | None, options: Info) -> Outcome:
        return self._command(partial(self._inner.reset, seed, options), is_reset=True)

    def step(self, actions: Batch) -> Outcome:
        outcome = self._command(partial(self._step, actions), is_reset=False)
        if outcome.rewards is None:
            outcome.rewards = np.zeros(1)
        return outcome

    def render(self) -> Array | str:
        return self._inner.render()

    def render_final(self) -> Array | str:
        return self._inner.render_final() if self._final_frame is None else self._final_frame

    def close(self) -> None:
        self._guard.close()

    def _command(self, run: Callable[[], Outcome | None], *, is_reset: bool) -> Outcome:
        guard, outcome, self._final_frame = self._guard, None, None
        if guard.begin_command(self.expires_at, is_reset=is_reset):
            now = guard.clock.now()
            if self._next_tick > now:
                guard.clock.sleep(self._next_tick - now)
            self._next_tick = max(self._next_tick, now) + self._device.control_period
            outcome = run() if guard.state is State.RUNNING else None
            ended = bool(outcome and outcome.endings and self._device.manual_reset)
            if not guard.end_command(ran=outcome is not None, ends_episode=ended):
                outcome = None
        outcome = outcome or self._description.interruption()
        self.masks = None if outcome.masks is None else outcome.masks.copy()
        return outcome

    def _step(self, sent: Batch) -> Outcome | None:
        actions = self._clamped(self._guard.override or sent)
        if self.masks is not None and not self._description.masking.allows(self.masks, actions)[0]:
            self._guard.interrupt("its mask forbids the action that would have run")
            return None
        outcome = self._inner.step(actions)
        if actions is not sent:
            outcome.overrides = Overrides(ONLY_COPY, actions)
        if outcome.endings and not self._device.manual_reset:
            if self._renders:
                frame = self._inner.render_final()
                self._final_frame = frame if isinstance(frame, str) else frame.copy()
            if self._guard.state is State.RUNNING:
                first = self._inner.reset(None, {})
                outcome.observations, outcome.masks = first.observations, first.masks
                outcome.infos = first.infos
        return outcome

    def _clamped(self, actions: Batch) -> Batch:
        """The nearest action within the bounds: if there is one, that the mask allows."""
        if not self._bounds:
            return actions
        layout, (low, high) = self._description.actions, self._bounds
        wanted = layout.unpack(actions)
        if ((nearest := wanted.clip(low, high)) == wanted).all():
            return actions
        if self.masks is not None:  # so the space is Discrete
            allowed = np.flatnonzero(self.masks) + layout.leaves[0].low
            if len(allowed := allowed[(low <= allowed) & (allowed <= high)]):
                nearest = allowed[abs(allowed - nearest).argmin()]
        return layout.pack(nearest)
