"""Runs Stepwire's command line and the peers' scripts, each as a process of its own."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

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


def lake_peer(name: str, *widths: int) -> Facts:
    """A peer on FrozenLake, at the best of these numbers of copies."""
    trials = [median(lambda n=n: peer("frozenlake", name, n)[0]) for n in widths]
    return max(trials, key=lambda facts: facts["steps_per_second"])
