"""Saves a run as it goes, and once more however it ends."""

import time
from contextlib import suppress

from agent_service.core.learner import DivergedError
from agent_service.core.policy import Policy
from agent_service.runs import checkpoints
from agent_service.runs.run import Run
from agent_service.runs.storage import StorageError
from agent_service.training.trainer import Trainer, points_of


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
        """A policy that is saved `instead` of the learner's state cannot be resumed."""
        run, arrays = self._run, self._trainer.checkpoint()
        checkpoints.write(run.path, instead.arrays if instead else arrays)
        points = points_of(arrays)
        run.steps, run.episodes = points[-1][:2] if points else (0, 0)
        run.seconds = float(arrays["books"][0])
        vars(run).pop("policy", None)
        run.save_curve(points)
        run.save_record()

    def save_after(self, error: BaseException) -> None:
        run = self._run
        run.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        run.error = str(error)
        last_good = error.last_good if isinstance(error, DivergedError) else None
        kept = "the last good weights are" if last_good else "what was learned is"
        try:
            self.save(last_good)
        except StorageError:
            kept = "the last good checkpoint, if any, is"
            with suppress(StorageError):
                run.save_record()
        if self._trainer.curve.steps:
            error.add_note(f"{kept} saved in {run.path}")
