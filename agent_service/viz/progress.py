"""Shows a run's progress: a bar on a terminal, and plain lines in a log or a notebook."""

import math
import sys
import time
from collections.abc import Sequence
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from agent_service.config.settings import ResolvedSettings
from agent_service.core.step import Step
from agent_service.training.trainer import Trainer
from agent_service.viz.report import describe_settings, quantity
from stepwire.core.arrays import Batch
from stepwire.core.terminal import escape_output, printable, unescaped

_BAR_SECONDS, _LINE_SECONDS = 0.1, 5.0

Curve = Sequence[Sequence[float]]


class Display:
    """A callback. It writes to standard error, which leaves standard output to the result."""

    def __init__(self, bar: bool = True) -> None:
        stderr = unescaped(sys.stderr)
        self._console = Console(
            file=stderr, markup=False, highlight=False, soft_wrap=True, force_jupyter=False
        )
        status, hidden = TextColumn("{task.description}"), not (bar and self._console.is_terminal)
        columns = BarColumn(), TaskProgressColumn(), status, TimeRemainingColumn()
        self._bar = Progress(
            *columns, console=self._console, auto_refresh=False, transient=True, disable=hidden
        )
        self._task = self._bar.add_task("")
        self._due: float | None = None

    def __call__(self, trainer: Trainer, step: Step[Batch]) -> None:
        if self._due is None or trainer.done() or time.monotonic() >= self._due:
            self.show(trainer.settings, trainer.curve.steps, trainer.seconds, trainer.curve.points)

    def show(self, settings: ResolvedSettings, steps: int, seconds: float, curve: Curve) -> None:
        now = time.monotonic()
        if self._due is None:
            self._console.print(printable(describe_settings(settings)))
            if not self._bar.disable:
                self._bar.start()
                escape_output()  # the bar has put streams of its own in place, until it stops
        elif steps >= settings.steps:
            self.close()
        elif now < self._due or not seconds:
            return
        else:
            text = f"{quantity(steps)} steps, {quantity(steps / seconds)}/s"
            returns = (point[2] for point in reversed(curve) if math.isfinite(point[2]))
            if (latest := next(returns, None)) is not None:
                text += f", return {latest:.4g}"
            if self._bar.disable:
                left = timedelta(seconds=round((settings.steps - steps) * seconds / max(steps, 1)))
                self._console.print(f"{steps / settings.steps:4.0%}  {text}, {left} left")
            self._bar.update(
                self._task, description=text, completed=steps, total=settings.steps, refresh=True
            )
        self._due = now + (_LINE_SECONDS if self._bar.disable else _BAR_SECONDS)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
