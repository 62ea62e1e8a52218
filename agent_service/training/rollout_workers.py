"""Runs the loop on every replica, each in a thread, so that a stalled one holds up no other."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from queue import Empty, SimpleQueue
from threading import Thread
from typing import NamedTuple

from agent_service import loop
from agent_service.core import seeds
from agent_service.delayed_rewards import awaiting_rewards
from agent_service.sources.base import Opener, SessionSpec
from agent_service.training.trainer import Trainer
from stepwire.core.process import log
from stepwire.errors import NotFoundError, StepwireError

_TICK_SECONDS = 0.1
_POLL_SECONDS = 1.0  # between looks for new replicas, and between tries of a failed one
_GRACE_SECONDS = 1.0  # for the other replicas' last steps, once one has finished


class WorkerExit(NamedTuple):
    replica: str
    stepped: bool
    error: BaseException | None


class RolloutWorkers:
    """Each replica gets a worker, with a numbered slot that decides its sessions and their seeds.

    The run fails only when every replica has failed since the last step was learned. With
    `inline`, the one replica's worker runs on the caller's thread.
    """

    def __init__(
        self, trainer: Trainer, find: Callable[[], dict[str, Opener]], inline: bool = False
    ) -> None:
        self._trainer, self._find, self._inline = trainer, find, inline
        self._replicas = find()
        self._first_workers = min(max(len(self._replicas), 1), trainer.settings.sessions)
        self._slots: dict[str, int] = {}
        self._failed_at: dict[str, int] = {}
        self._exits = SimpleQueue[WorkerExit]()

    def run(self, tick: Callable[[], None]) -> str:
        """Learn until done, and name a replica that was there at the end."""
        trainer, poll_at = self._trainer, 0.0

        def tick_and_see() -> bool:
            tick()
            return trainer.done()

        self._done = tick_and_see if self._inline else trainer.done
        try:
            while True:
                if time.monotonic() >= poll_at and not trainer.done():
                    self._start_workers()
                    poll_at = time.monotonic() + _POLL_SECONDS
                with suppress(Empty):
                    report = self._exits.get(timeout=_TICK_SECONDS)
                    del self._slots[report.replica]
                    if not report.error:
                        return report.replica
                    self._handle_failure(report, report.error)
                if trainer.done() and not self._slots:
                    return ""
                tick()
        finally:
            trainer.stop.set()
            self._wait_for_the_rest()

    def _start_workers(self) -> None:
        self._replicas = self._find()
        for name in sorted(self._replicas.keys() - self._slots.keys()):
            slot = self._slots[name] = next(k for k in count() if k not in self._slots.values())
            arguments = name, self._replicas[name], self._sessions_of(slot)
            if self._inline:
                self._run_worker(*arguments)
            else:
                Thread(target=self._run_worker, args=arguments, name=name, daemon=True).start()

    def _sessions_of(self, slot: int) -> list[SessionSpec]:
        settings, steps = self._trainer.settings, self._trainer.curve.steps
        round_, first = divmod(slot, self._first_workers)
        specs = []
        for index in range(first, settings.sessions, self._first_workers):
            number = round_ * settings.sessions + index
            copies = len(range(index, settings.copies, settings.sessions))
            seed = seeds.session(settings.seed, number, steps)
            specs.append(SessionSpec(number, copies, seed, steps))
        return specs

    def _run_worker(self, name: str, opener: Opener, specs: Sequence[SessionSpec]) -> None:
        trainer, error = self._trainer, None
        before = trainer.curve.steps
        try:
            with ExitStack() as stack:
                envs = [opener(spec, stack) for spec in specs]
                if self._failed_at.pop(name, None) is not None:
                    log.info("%s is back", name)
                agent = awaiting_rewards(trainer, trainer.problem.description.reward_window)
                loop.run(envs, agent, self._done)
        except BaseException as caught:
            error = caught
            for spec in specs:
                trainer.end_session(spec.number)
        self._exits.put(WorkerExit(name, trainer.curve.steps > before, error))

    def _handle_failure(self, report: WorkerExit, error: BaseException) -> None:
        if self._trainer.failure or not isinstance(error, StepwireError):
            raise self._trainer.failure or error
        if isinstance(error, NotFoundError) and report.stepped:
            log.warning("%s: %s; starting afresh", report.replica, error)
            return self._start_workers()
        steps, known = self._trainer.curve.steps, report.replica in self._failed_at
        self._failed_at[report.replica] = steps
        others = self._find().keys() | self._slots.keys()
        if all(self._failed_at.get(name) == steps for name in others) and not self._trainer.done():
            raise error
        if not known:
            log.warning("going on without %s: %s", report.replica, error)
        return None

    def _wait_for_the_rest(self) -> None:
        device = self._trainer.problem.description.device
        deadline = time.monotonic() + _GRACE_SECONDS + (device.command_timeout if device else 0)
        with suppress(Empty):
            for _ in self._slots:
                self._exits.get(timeout=max(deadline - time.monotonic(), 0))
