"""Whole commands, from start to exit."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import ROOT, STEPWIRE, Facts, Table, measure, median
from tests.helpers import write_random_map


def run() -> Table:
    yield "command", "seconds", "peak MB"
    write_random_map(500, "500x500.txt")
    for command in (
        "--help",
        "train gridworld",
        "solve gridworld --set map=500x500.txt",
        "solve gridworld --set map=500x500.txt --set slip=0.2",
    ):
        costs = median(lambda command=command: measure(STEPWIRE, *command.split())[1], "wall")
        yield _row(f"`stepwire {command}`", costs)
    shutil.copy(ROOT / "examples" / "thermostat.py", ".")
    for env in "gridworld", "thermostat:Thermostat":  # with so few steps, only the start is left
        command = f"train {env} --steps 100 --episodes 0"
        costs = median(lambda command=command: measure(STEPWIRE, *command.split())[1], "wall")
        yield _row(f"`stepwire {command}`", costs)
    for steps in 10**9, 10**10:  # a run's memory must not grow with its length
        command = f"train gridworld --set layout=frozenlake8x8 --steps {steps}"
        yield _row(f"`stepwire {command}`", measure(STEPWIRE, *command.split())[1])
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(Path("empty").resolve())):
        costs = measure(STEPWIRE, "train", "gridworld")[1]
    yield _row("the first `train` ever, which compiles", costs)


def _row(label: str, costs: Facts) -> tuple[str, ...]:
    return label, f"{costs['wall']:.2f}", f"{costs['megabytes']:.0f}"
