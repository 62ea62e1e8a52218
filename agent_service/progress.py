"""Shows a run's progress: a bar on a terminal, and plain lines in a log."""

import math
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from agent_service.report import describe_plan, quantity
from agent_service.step import Step
from agent_service.training import Training

_BAR_SECONDS, _LINE_SECONDS = 0.1, 5.0


class Display:
    """A watcher. It writes to standard error, which leaves standard output to the result."""

    def __init__(self, bar: bool = True) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bar = Progress(
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.description}"),
            TimeRemainingColumn(),
            console=self._console,
            auto_refresh=False,
            transient=True,
            disable=not (bar and self._console.is_terminal),
        )
        self._task = self._bar.add_task("")
        self._due: float | None = None

    def __call__(self, training: Training, step: Step) -> None:
        now, curve = time.monotonic(), training.curve
        if self._due is None:
            self._console.print(describe_plan(training.settings))
            if not self._bar.disable:
                self._bar.start()
        elif training.done():
            self._stop()
        elif now < self._due:
            return
        else:
            text = f"{quantity(curve.steps)} steps, {quantity(curve.steps / training.seconds)}/s"
            returns = (
                p.mean_return for p in reversed(curve.points) if math.isfinite(p.mean_return)
            )
            if (latest := next(returns, None)) is not None:
                text += f", return {latest:.4g}"
            if self._bar.disable:
                self._console.print(f"{curve.steps / training.settings.steps:4.0%}  {text}")
            self._bar.update(
                self._task,
                description=text,
                completed=curve.steps,
                total=training.settings.steps,
                refresh=True,
            )
        self._due = now + (_LINE_SECONDS if self._bar.disable else _BAR_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _stop(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
