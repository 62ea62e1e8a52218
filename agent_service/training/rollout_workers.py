"""Runs the loop on every replica, each in a thread, so that a stalled one holds up no other."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from queue import Empty, SimpleQueue
from typing import NamedTuple

from agent_service import loop
from agent_service.core import seeds
from agent_service.core.delayed_rewards import patient
from agent_service.training.trainer import Trainer
from stepwire.core.process import log
from stepwire.errors import NotFoundError, StepwireError

_TICK_SECONDS = 0.1
_LOOK_SECONDS = 1.0  # between looks for new replicas, and between tries of a failed one
_GRACE_SECONDS = 1.0  # for the other replicas' last steps, once one has finished


class Share(NamedTuple):
    """One session's part in a run."""

    number: int
    copies: int
    seed: int
    steps: int
    """How many the run has learned from already."""


Opener = Callable[[Share, ExitStack], loop.Environment]
"""Opens a session on one replica. The stack closes it."""


class Report(NamedTuple):
    replica: str
    stepped: bool
    error: BaseException | None


class RolloutWorkers:
    """A replica takes a seat, which is a few sessions. One that joins late gets as many too.

    The run fails only when every replica has failed since the last step was learned.
    """

    def __init__(self, trainer: Trainer, find: Callable[[], dict[str, Opener]]) -> None:
        self._trainer, self._find = trainer, find
        self._replicas = find()
        self._planned = min(max(len(self._replicas), 1), trainer.settings.sessions)
        self._seats: dict[str, int] = {}
        self._failed_at: dict[str, int] = {}
        self._reports = SimpleQueue[Report]()

    def work(self, tick: Callable[[], None]) -> str:
        """Learn until done, and name a replica that was there at the end."""
        trainer, look_at = self._trainer, 0.0
        try:
            while True:
                if time.monotonic() >= look_at and not trainer.done():
                    self._hire()
                    look_at = time.monotonic() + _LOOK_SECONDS
                with suppress(Empty):
                    report = self._reports.get(timeout=_TICK_SECONDS)
                    del self._seats[report.replica]
                    if not report.error:
                        return report.replica
                    self._weigh(report, report.error)
                if trainer.done() and not self._seats:
                    return ""
                tick()
        finally:
            trainer.stop.set()
            self._wait_for_the_rest()

    def _hire(self) -> None:
        self._replicas = self._find()
        for name in sorted(self._replicas.keys() - self._seats.keys()):
            seat = self._seats[name] = next(k for k in count() if k not in self._seats.values())
            arguments = name, self._replicas[name], self._shares(seat)
            threading.Thread(target=self._drive, args=arguments, name=name, daemon=True).start()

    def _shares(self, seat: int) -> list[Share]:
        settings, steps = self._trainer.settings, self._trainer.curve.steps
        lap, first = divmod(seat, self._planned)
        shares = []
        for planned in range(first, settings.sessions, self._planned):
            number = lap * settings.sessions + planned
            copies = len(range(planned, settings.copies, settings.sessions))
            shares.append(Share(number, copies, seeds.session(settings.seed, number, steps), steps))
        return shares

    def _drive(self, name: str, opener: Opener, shares: Sequence[Share]) -> None:
        trainer, error = self._trainer, None
        before = trainer.curve.steps
        try:
            with ExitStack() as stack:
                envs = [opener(share, stack) for share in shares]
                if self._failed_at.pop(name, None) is not None:
                    log.info("%s is back", name)
                agent = patient(trainer, trainer.problem.description.reward_window)
                loop.run(envs, agent, trainer.done)
        except BaseException as caught:
            error = caught
            for share in shares:
                trainer.forget(share.number)
        self._reports.put(Report(name, trainer.curve.steps > before, error))

    def _weigh(self, report: Report, error: BaseException) -> None:
        if self._trainer.failure or not isinstance(error, StepwireError):
            raise self._trainer.failure or error
        if isinstance(error, NotFoundError) and report.stepped:
            log.warning("%s: %s; starting afresh", report.replica, error)
            return self._hire()
        steps, known = self._trainer.curve.steps, report.replica in self._failed_at
        self._failed_at[report.replica] = steps
        others = self._find().keys() | self._seats.keys()
        if all(self._failed_at.get(name) == steps for name in others) and not self._trainer.done():
            raise error
        if not known:
            log.warning("going on without %s: %s", report.replica, error)
        return None

    def _wait_for_the_rest(self) -> None:
        device = self._trainer.problem.description.device
        deadline = time.monotonic() + _GRACE_SECONDS + (device.command_timeout if device else 0)
        with suppress(Empty):
            for _ in self._seats:
                self._reports.get(timeout=max(deadline - time.monotonic(), 0))
