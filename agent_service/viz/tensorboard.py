"""Sends a run's figures to TensorBoard."""

import math
from pathlib import Path

from agent_service.core.step import Step
from agent_service.training.trainer import Trainer
from stepwire.core import plugins
from stepwire.core.arrays import Batch


class TensorBoard:
    """A callback that writes the learning curve and the run's metrics to a folder, as scalars."""

    def __init__(self, folder: str | Path) -> None:
        plugins.need("tensorboard", "tensorboard")
        from tensorboard.summary import Writer

        self._writer = Writer(str(folder))
        self._written: dict[str, float] = {}
        """The steps of each scalar's latest point."""

    def __call__(self, trainer: Trainer, step: Step[Batch]) -> None:
        curve = trainer.curve
        for point in curve.so_far()[-1:] if trainer.done() else curve.points[-1:]:
            self._write("exploring/mean_return", point.steps, point.mean_return)
            self._write("exploring/mean_reward", point.steps, point.mean_reward)
        for name, points in trainer.metrics.items():
            self._write(f"learner/{name}", points[-1][0], points[-1][2])

    def _write(self, tag: str, steps: float, value: float) -> None:
        if steps > self._written.get(tag, 0) and math.isfinite(value):
            self._written[tag] = steps
            self._writer.add_scalar(tag, value, int(steps))
            self._writer.flush()
