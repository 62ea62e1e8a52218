"""Saves a run as it goes, and once more however it ends."""

import time
from contextlib import suppress
from pathlib import Path

from agent_service.core.learner import DivergedError
from agent_service.core.policy import Policy
from agent_service.runs import checkpoints, experience
from agent_service.runs.metrics import Metrics
from agent_service.runs.run import Run
from agent_service.runs.storage import StorageError
from agent_service.training.trainer import Trainer, points_of
from stepwire.core.arrays import Array
from stepwire.errors import NotReadyError


def write_checkpoint(
    run: Path, trainer: Trainer, instead: Policy | None = None
) -> dict[str, Array]:
    """A policy that is saved `instead` of the learner's state cannot be resumed."""
    arrays = trainer.checkpoint()
    if rings := trainer.learner.experience():
        experience.save(run, rings, arrays["replay"].tolist())
    checkpoints.write(run, instead.arrays if instead else arrays)
    return arrays


def load_checkpoint(run: Path, trainer: Trainer) -> None:
    with checkpoints.opened(run) as arrays:
        if "books" not in arrays:
            raise NotReadyError(f"{run} holds only a policy; start a new run --from it")
        if rings := trainer.learner.experience():
            experience.load(run, rings, arrays["replay"].tolist())
        trainer.load_checkpoint(arrays)
    trainer.metrics = Metrics.read(run, until=trainer.curve.steps)


class Checkpointer:
    """Checkpoints come every second or, if they are costly, every three, or as the disk allows."""

    def __init__(self, run: Run, trainer: Trainer) -> None:
        self._run, self._trainer, self._due = run, trainer, time.monotonic() + 1

    def save_if_due(self) -> None:
        if (start := time.monotonic()) >= self._due and not self._trainer.done():
            if self._trainer.curve.steps > self._run.steps:
                self.save()
            cost = time.monotonic() - start
            self._due = time.monotonic() + max(1, min(50 * cost, 3), 3 * cost)

    def save(self, instead: Policy | None = None) -> None:
        run, arrays = self._run, write_checkpoint(self._run.path, self._trainer, instead)
        points = points_of(arrays)
        run.steps, run.episodes = points[-1][:2] if points else (0, 0)
        run.seconds = float(arrays["books"][0])
        vars(run).pop("policy", None)
        run.save_curve(points)
        self._trainer.metrics.save(run.path)
        run.save_record()

    def save_after(self, error: BaseException) -> None:
        run = self._run
        run.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        run.error = str(error)
        last_good = (
            (self._trainer.best or error.last_good) if isinstance(error, DivergedError) else None
        )
        kept = "the last good weights are" if last_good else "what was learned is"
        try:
            self.save(last_good)
        except StorageError:
            kept = "the last good checkpoint, if any, is"
            with suppress(StorageError):
                run.save_record()
        if self._trainer.curve.steps:
            error.add_note(f"{kept} saved in {run.path}")
