"""Runs Stepwire's command line and the peers' scripts, each as a process of its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from stepwire.core.arrays import Floats
from tests.processes import serving

ROOT = Path(__file__).parent.parent
STEPWIRE = Path(sys.executable).with_name("stepwire")
REPEATS = 3

# A child inherits its parent's peak memory, so each command is started from a small process.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak, file=sys.stderr)
"""

Facts = dict[str, Any]
Table = Iterator[Sequence[object]]
"""A header, and then rows."""


def measure(*command: object) -> tuple[str, Facts]:
    """A command's output, its wall time, and the peak memory of its largest process."""
    watched = [sys.executable, "-S", "-c", _WATCHER, *map(str, command)]
    done = subprocess.run(watched, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    wall, kilobytes = map(float, done.stderr.split()[-2:])
    return done.stdout, {"wall": wall, "megabytes": kilobytes / 1024}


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


def best_peer(script: str, argument: str, *widths: int) -> Facts:
    """A script in peers/, at the best of these numbers of copies."""
    trials = [median(lambda n=n: peer(script, argument, n)[0]) for n in widths]
    return max(trials, key=lambda facts: facts["steps_per_second"])


def timed(work: Callable[[], object], seconds: float = 1.5) -> Floats:
    """How long each of many calls takes, after a few to warm up."""
    for _ in range(20):
        work()
    times = [time.perf_counter()]
    while times[-1] < times[0] + seconds:
        work()
        times.append(time.perf_counter())
    return np.diff(times)


def wire(kind: str) -> Floats:
    """The peer gets the allocator settings that Stepwire gives itself."""
    with patch.dict(
        os.environ, MALLOC_MMAP_THRESHOLD_=str(16 << 20), MALLOC_TRIM_THRESHOLD_=str(64 << 20)
    ):
        return np.array(peer("wire", kind)[0]["seconds"])


def in_turns(rounds: int = 5, /, **trials: Callable[[], Any]) -> dict[str, Floats]:
    """Each trial's results, joined. They take turns, to share any drift in the machine's speed."""
    results = [[trial() for trial in trials.values()] for _ in range(rounds)]
    return {
        name: np.hstack(column)
        for name, column in zip(trials, zip(*results, strict=True), strict=True)
    }


def serving_ours(*names: str, **keywords: Any) -> Any:
    """A service with these classes of benchmarks/envs.py."""
    return serving(*(f"{name}=benchmarks.envs:{name}" for name in names), cwd=ROOT, **keywords)


def microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.0f}"
