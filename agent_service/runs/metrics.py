"""Figures that are noted as a run goes on, such as a loss or the score of the moment."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent_service.runs.learning_curve import POINTS
from agent_service.runs.storage import reading, replacing
from stepwire.core.arrays import Floats
from stepwire.core.csv_files import write_csv

FILE = "metrics.csv"


class Series(NamedTuple):
    steps: Floats
    seconds: Floats
    values: Floats


class Metrics(defaultdict[str, list[tuple[float, ...]]]):
    """By name: at most `POINTS` of (steps, seconds, value)."""

    def __init__(self) -> None:
        super().__init__(list)

    def add(self, name: str, steps: int, seconds: float, value: float) -> None:
        if len(self[name]) >= POINTS:
            del self[name][::2]
        self[name].append((steps, seconds, value))

    def series(self) -> dict[str, Series]:
        return {name: Series(*np.transpose(points)) for name, points in self.items()}

    def save(self, run: Path) -> None:
        rows = [(name, *point) for name, points in list(self.items()) for point in points]
        if rows:
            with replacing(run / FILE) as partial:
                write_csv(partial, ["name", "steps", "seconds", "value"], rows)

    @classmethod
    def read(cls, run: Path, until: float = np.inf) -> "Metrics":
        """Those from up to `until` steps."""
        metrics = cls()
        with reading(run / FILE):
            lines = (run / FILE).read_text().splitlines() if (run / FILE).exists() else []
            for name, steps, seconds, value in csv.reader(lines[1:]):
                if int(steps) <= until:
                    metrics.add(name, int(steps), float(seconds), float(value))
        return metrics
