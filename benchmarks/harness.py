"""Runs Stepwire's command line and the peers' scripts, each as a process of its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
STEPWIRE = Path(sys.executable).with_name("stepwire")
REPEATS = 3

Facts = dict[str, Any]
Table = Iterator[Sequence[object]]
"""A header, and then rows."""


def measure(*command: object) -> tuple[str, Facts]:
    """A command's output, its wall time, and the peak memory of its largest process."""
    start = time.perf_counter()
    pipes: Facts = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        assert process.stdout and process.stderr
        output, errors = process.stdout.read(), process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{errors}")
    return output, {"wall": time.perf_counter() - start, "megabytes": usage.ru_maxrss / 1024}


def stepwire(arguments: str) -> Facts:
    output, costs = measure(STEPWIRE, *arguments.split(), "--json")
    return json.loads(output) | costs


def peer(script: str, *arguments: object, within: str = "common") -> list[Facts]:
    """The JSON lines that a script in peers/ prints, run in that virtual environment."""
    python = ROOT / ".peers" / within / "bin" / "python"
    output, costs = measure(python, ROOT / "benchmarks" / "peers" / f"{script}.py", *arguments)
    return [json.loads(line) | costs for line in output.splitlines() if line.startswith("{")]


def median(trial: Callable[[], Facts], key: str = "steps_per_second") -> Facts:
    """The middle one of a few trials. A first trial that had to compile is never that one."""
    return sorted((trial() for _ in range(REPEATS)), key=lambda facts: facts[key])[REPEATS // 2]


def lake_peer(name: str, *widths: int) -> Facts:
    """A peer on FrozenLake, at the best of these numbers of copies."""
    trials = [median(lambda n=n: peer("frozenlake", name, n)[0]) for n in widths]
    return max(trials, key=lambda facts: facts["steps_per_second"])
